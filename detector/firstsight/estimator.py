"""Detectors as scikit-learn estimators and River classifiers, without importing either.

Importing scikit-learn takes longer than most commands do, so its conventions are met by hand.
"""

import inspect
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Self

import msgspec
import numpy as np

from firstsight.engine import Settings, teaching
from firstsight.label_types import column, typed
from firstsight.labels import class_names
from firstsight.model import Model, locked
from firstsight.numeric.kernel import Floats, Records

WARM_UP_ROWS = 200  # An untrained detector trains on the first this many that `learn_one` gets.


class Detector[SettingsType: Settings](Model[SettingsType]):
    """Classifies a stream, and discovers patterns among the rows that it cannot explain.

    Settings are keyword arguments, whose values are checked by `fit`. `executor` runs discovery.
    If `unknown_label` is given, rows that have no class get it in place of `unknown` or a pattern's
    name. With `-1`, whole-number labels stay a column of numbers, as scikit-learn's metrics need.
    """

    _supervised = True  # River asks.

    def __init__(
        self, *, executor: Executor | None = None, unknown_label: object = None, **settings: Any
    ) -> None:
        super().__init__(executor, settings)
        self.unknown_label = unknown_label
        self._waiting: list[tuple[Mapping[Any, Any], object]] = []
        if river := sys.modules.get("river.base"):
            river.Classifier.register(Detector)

    def __init_subclass__(cls) -> None:
        """Show the settings in `help` and in a notebook's completions."""
        super().__init_subclass__()
        if hasattr(cls, "settings_type"):
            keyword = inspect.Parameter.KEYWORD_ONLY
            defaults = cls().get_params().items()
            parameters = [inspect.Parameter(name, keyword, default=v) for name, v in defaults]
            cls.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]

    # scikit-learn.

    @locked
    def partial_fit(self, X: Any, y: Iterable[object], classes: object = None) -> Self:
        """Teach rows their true classes, at any time. The stream's position stays.

        An untrained detector is trained on them. `classes` is not needed, as new ones are welcome.
        """
        if self._engine is None:
            return self.fit(X, y)
        teaching.teach(self.engine, self._teachable(), self.schema.encode(X), class_names(y))
        self.engine.review()  # Its events come out with those of the next rows.
        return self

    @locked
    def score_samples(self, X: Any) -> Floats:
        """How well the model explains each row, from -1 to 1. An `unknown` row is below 0."""
        _, scores, thresholds = self.engine.judge(self.schema.encode(X))
        with np.errstate(invalid="ignore"):
            margins = (scores - thresholds) / (np.abs(scores) + np.abs(thresholds))
        margins = np.where(np.isinf(scores), 1, np.nan_to_num(margins))
        return -margins if self.engine.algorithm.scores_are_distances else margins

    def score(self, X: Any, y: Iterable[object], sample_weight: Any = None) -> float:
        """The share of rows that get their true class. `unknown` is a miss."""
        with self._lock:
            codes = self.engine.judge(self.schema.encode(X)).codes
            given = self.state.codebook.legend.labels[codes]
        return float(np.average(given == np.array(class_names(y), object), weights=sample_weight))

    @property
    def classes_(self) -> Records:
        """The trained classes and those that people have taught or named, in order."""
        codebook = self.state.codebook
        names = set(codebook.legend.labels[codebook.known]) - {""}
        values = [typed(name, self._label_type) for name in names]
        values.sort(key=lambda value: (isinstance(value, str), value))
        return column(values, np.arange(len(values)))

    @property
    def n_features_in_(self) -> int:
        return len(self.schema.features)

    @property
    def feature_names_in_(self) -> Records:
        if not self.schema.named:
            raise AttributeError("this detector was trained on rows without names")
        return np.array(self.schema.names, dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting as it stands: given, or else the preset's, or else the default."""
        kind, preset = self.settings_type, self._given.get("preset")
        values = msgspec.structs.asdict(kind())
        if kind.presets:
            values |= {"preset": None, **kind.presets.get(str(preset), {})}
        return values | self._given | self._options()

    def set_params(self, **params: Any) -> Self:
        """Change settings for the next `fit`."""
        options = {name: params.pop(name) for name in self._options() if name in params}
        self.settings_type.check_names(params)
        vars(self).update(options, _given=self._given | params)
        return self

    def _options(self) -> dict[str, Any]:
        return {"executor": self.executor, "unknown_label": self.unknown_label}

    def __sklearn_clone__(self) -> Self:
        """Only the given settings are copied, so that a clone can still change its preset."""
        return type(self)(**self._given, **self._options())

    def __sklearn_is_fitted__(self) -> bool:
        return self._engine is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(string=True),
        )

    # River.

    def predict_one(self, x: Mapping[Any, Any]) -> object:
        """The label of one row, or None while the detector is untrained. This changes nothing."""
        return self.predict(_table([x])).tolist()[0] if self._engine else None

    @locked
    def learn_one(self, x: Mapping[Any, Any], y: object = None) -> None:
        """Take one row into the stream, and learn its label too if this detector takes labels."""
        if self._engine is None:
            self._waiting.append((dict(x), y))
            if len(self._waiting) >= WARM_UP_ROWS:
                (rows, labels), self._waiting = zip(*self._waiting, strict=True), []
                self.fit(_table(rows), labels if any(class_names(labels)) else None)
            return
        self.process(row := _table([x]))
        if y is not None and self.takes_labels:
            self.partial_fit(row, [y])


def _table(rows: Iterable[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}
