"""What a detector can do: settings, rows and frames in, and decisions and events out."""

import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import wraps
from os import PathLike
from typing import Any, ClassVar, Concatenate, Self, cast

import msgspec
import numpy as np

from firstsight import storage
from firstsight.engine import inheritance, inventory, migration, naming, sharing, snapshot, teaching
from firstsight.engine.engine import Engine
from firstsight.engine.executors import ThreadExecutor
from firstsight.engine.explanation import Describer, Explanation
from firstsight.engine.protocol import Teachable, TrainingSet
from firstsight.engine.result import Result
from firstsight.engine.settings import Settings
from firstsight.engine.space import Space
from firstsight.engine.state import State
from firstsight.errors import InputError, not_trained
from firstsight.events import Event
from firstsight.label_types import (
    LabelType,
    check_discrete,
    column,
    flattened,
    label_type_of,
    typed,
)
from firstsight.labels import class_names, one_each
from firstsight.limits import MAX_CLASSES
from firstsight.names import History
from firstsight.numeric.kernel import Floats, Indices, Records
from firstsight.report import TrainingReport
from firstsight.schema import Schema, in_range

ONE_CLASS = "normal"  # The class of rows that came with no labels.


def locked[AnyModel: Model[Any], **Arguments, Returned](
    method: Callable[Concatenate[AnyModel, Arguments], Returned],
) -> Callable[Concatenate[AnyModel, Arguments], Returned]:
    """Let one thread at a time use a detector."""

    @wraps(method)
    def guarded(self: AnyModel, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with self._lock:
            return method(self, *args, **kwargs)

    return guarded


class Model[SettingsType: Settings]:
    """An engine, the settings that it is trained with, and a lock around both.

    The methods that end in `_encoded` take rows as `schema.encode` gives them, and know classes by
    their text alone.
    """

    name: ClassVar[str]
    algorithm_type: ClassVar[Any]  # An `Algorithm`, whose constructor takes the settings.
    settings_type: type[SettingsType]
    unknown_label: object = None  # If set, what `predict` gives a row that has no class.

    def __init__(self, executor: Executor | None, settings: dict[str, Any]) -> None:
        self.settings_type.check_names(settings)
        self.executor = executor
        self._given = settings
        self._lock = threading.RLock()
        self._engine: Engine | None = None
        self._label_type: LabelType = "str"
        self._report: TrainingReport | None = None

    def __repr__(self) -> str:
        defaults = msgspec.structs.asdict(self.settings_type())
        shown = {name: repr(value) for name, value in self._given.items()}
        changed = [f"{k}={v}" for k, v in shown.items() if v != repr(defaults.get(k))]
        return f"{type(self).__name__}({', '.join(changed)})"

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise not_trained()
        return self._engine

    # Training.

    def check_settings(self) -> SettingsType:
        return self.settings_type.parse(self._given)

    @locked
    def fit(self, X: Any, y: Iterable[object] | None = None, schema: Schema | None = None) -> Self:
        """Learn the classes of an array's or a frame's rows. Without `y`, they are all `normal`.

        With a `schema`, `X` is rows that it has encoded.
        """
        settings = self.check_settings()
        is_coded = schema is None
        if schema is None:
            schema = Schema.infer(X)
            X = schema.check(schema.code(X))
        elif not (isinstance(X, np.ndarray) and X.shape[1:] == (schema.width,) and in_range(X)):
            raise InputError("with a schema, fit takes the rows as `schema.encode` gives them")
        given = one_each([ONE_CLASS] * len(X) if y is None else flattened(y))
        training = _training_set(X, class_names(given), schema, is_coded)
        label_type = label_type_of(given[training.rows])
        if label_type == "float":
            check_discrete(training.classes, len(training.rows))
        algorithm = self.algorithm_type(settings)
        fitted = algorithm.fit(training, np.random.default_rng(settings.seed))
        self._engine = Engine.start(algorithm, settings, training, fitted)
        self._label_type, self._report = label_type, fitted.report
        return self

    @property
    def training_report(self) -> TrainingReport | None:
        """What `fit` measured on held-out rows. It is not saved, and not every detector has one."""
        return self._report

    @locked
    def inherit(self, old: Model[Any]) -> list[str]:
        """Take over an older model's named patterns and taught rows. Returns notes on them."""
        old = copy.deepcopy(old)
        old.settle()
        notes = inheritance.inherit(self.engine, old.engine)
        self.engine.reviewed()
        return notes

    # Deciding.

    @locked
    def predict(self, X: Any) -> Records:
        """The label of each row, by the model as it stands. This changes nothing."""
        engine = self.engine
        codes = engine.judge(engine.space.schema.encode(X)).codes
        return self._typed(engine.state.codebook.legend.labels, codes)

    def process(self, X: Any) -> Result:
        """Decide each row in turn, learning as it goes."""
        result = self.process_encoded(self.engine.space.schema.encode(X))
        result.convert = self._typed
        return result

    def process_encoded(self, X: Floats, sources: Indices | None = None) -> Result:
        """Events cite `sources`: each row's partition, offset, and index in its message or -1."""
        with self._lock:
            engine = self.engine
            engine.executor = self.executor or _THREADS
            return engine.process(X, sources)

    def explain(self, X: Any) -> list[Explanation]:
        """For each row, its label, the nearest one, and the features in which it differs."""
        return self.explain_encoded(self.schema.encode(X))

    @locked
    def explain_encoded(self, X: Floats) -> list[Explanation]:
        describer, columns = Describer(self.state, self.space), self.engine.judge(X)
        return list(map(describer.row, X, *(values.tolist() for values in columns), strict=True))

    def _typed(self, labels: Records, codes: Indices) -> Records:
        """`labels[codes]`, in the type that `fit` was given."""
        if self.unknown_label is None and self._label_type == "str":
            return labels[codes]
        return column([typed(a, self._label_type, self.unknown_label) for a in labels], codes)

    # Teaching.

    @property
    def takes_labels(self) -> bool:
        return hasattr(self.algorithm_type, "learn")

    @locked
    def teach_encoded(self, X: Floats, labels: Sequence[str]) -> list[Event]:
        """Teach rows their true classes. A later label for an equal row replaces the earlier."""
        teaching.teach(self.engine, self._teachable(), X, labels)
        return self.engine.reviewed()

    def ask(self, n: int = 1) -> list[int]:
        """The positions, from 0, of up to `n` past rows that it most wants labelled."""
        positions: list[int] = self.questions(n).positions.tolist()
        return positions

    @locked
    def questions(self, n: int) -> teaching.Rows:
        """As `ask`, with where each row came from. This changes nothing."""
        return teaching.ask(self.engine, self._teachable(), n)

    def _teachable(self) -> Teachable[Any]:
        if not self.takes_labels:
            raise InputError(
                f"{self.name} does not learn from the labels of rows, as its paper does not; "
                "name its patterns instead, or use the default detector"
            )
        return cast(Teachable[Any], self.engine.algorithm)

    # Patterns.

    @property
    def patterns(self) -> inventory.Patterns:
        """The patterns that it holds, oldest first."""
        with self._lock:
            return inventory.describe_patterns(self.engine)

    @locked
    def label(self, pattern: str, name: object, revision: int | None = None) -> list[Event]:
        """Name a pattern, or fold it into a class. A later name corrects it; None takes it back."""
        naming.label(self.engine, pattern, name, revision)
        return self.engine.reviewed()

    @locked
    def merge(self, pattern: str, into: str, revision: int | None = None) -> list[Event]:
        """Make two patterns one, under the older name."""
        naming.merge(self.engine, pattern, into, revision)
        return self.engine.reviewed()

    @locked
    def unmerge(self, pattern: str, revision: int | None = None) -> list[Event]:
        """Give a merged pattern its name back. The detector will not merge the two again."""
        naming.unmerge(self.engine, pattern, revision)
        return self.engine.reviewed()

    # Shards.

    @locked
    def serve(
        self,
        shard: int = 0,
        shards: int = 1,
        epoch: int = 0,
        generation: int = 0,
        used: History | None = None,
    ) -> list[Event]:
        """Become one shard of a deployment, in which no name or event id of `used` is reused."""
        sharing.serve(self.engine, shard, shards, epoch, generation, used or History())
        return self.engine.reviewed()

    @locked
    def adopt(self, event: Event) -> list[Event]:
        """Learn from an event of a shard that started from the same model.

        Give it its own events too, in their place among the others'. A class may have drifted by
        the time that news of it comes, and they tell where it was found.
        """
        sharing.adopt(self.engine, event)
        return self.engine.reviewed()

    @locked
    def absorb(self, other: Model[Any]) -> list[Event]:
        """Take in all that another shard has learned, to replace it."""
        sharing.absorb(self.engine, other.engine)
        return self.engine.reviewed()

    @locked
    def settle(self) -> None:
        """Finish the discovery in flight and drop the kept rows, to start on another stream."""
        sharing.settle(self.engine)

    # What it holds.

    @property
    def settings(self) -> SettingsType:
        return cast(SettingsType, self._engine.settings) if self._engine else self.check_settings()

    @property
    def state(self) -> State[Any]:
        return self.engine.state

    @property
    def space(self) -> Space:
        return self.engine.space

    @property
    def schema(self) -> Schema:
        return self.engine.space.schema

    @property
    def classes(self) -> list[str]:
        """The trained classes, as text."""
        return self.state.codebook.classes

    @property
    def position(self) -> int:
        """The number of rows seen."""
        return self.state.clock.position

    @property
    def seconds_waited(self) -> float:
        """How long classification has waited for discovery."""
        return self.engine.seconds_waited

    @locked
    def census(self) -> inventory.Census:
        return inventory.census(self.engine)

    @property
    def busy(self) -> bool:
        """Whether discovery is running, so that saving or naming would wait for it."""
        job = self.engine.job
        return job is not None and not job.future.done()

    @locked
    def upcoming(self) -> list[Event]:
        """The events of a discovery that has yet to take effect. Waits for it if it is running."""
        findings = self.engine.pending()
        return list(findings.outcome.events) if findings else []

    @property
    def serial(self) -> int:
        """The highest number in any pattern's name so far, those of `upcoming` included."""
        findings = None if self.busy else self.engine.pending()
        return max(self.state.names.serial, findings.outcome.serial if findings else 0)

    # Saving.

    @locked
    def to_bytes(self) -> bytes:
        return snapshot.pack(self.engine, self.name, self._label_type)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with all that it has learned. `firstsight.load` reads it."""
        with storage.replacing(path) as draft:
            draft.write_bytes(self.to_bytes())

    def restore(self, saved: migration.Saved) -> Self:
        settings = self.settings_type.parse(saved.header.settings)
        algorithm = self.algorithm_type(settings)
        arrays = (
            algorithm.upgrade(saved.header.clock, saved.arrays) if saved.is_old else saved.arrays
        )
        self._engine = snapshot.unpack(algorithm, settings, saved.header, arrays)
        self._label_type = saved.header.label_type
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Threads cannot be copied, so a copy takes the model as it would be saved."""
        with self._lock:
            saved = self.to_bytes() if self._engine else None
            return vars(self) | {"_engine": saved, "_lock": None, "executor": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        if saved := state["_engine"]:
            self.restore(migration.read(saved))


_THREADS = ThreadExecutor()


def _training_set(X: Floats, labels: list[str], schema: Schema, is_coded: bool) -> TrainingSet:
    """The rows that have a label. If `X` is coded, its categories are expanded here."""
    if len(labels) != len(X):
        raise InputError(f"there are {len(X):,} rows but {len(labels):,} labels")
    classes = sorted(set(labels) - {""})
    if not 0 < len(classes) <= MAX_CLASSES:
        raise InputError(f"training has {len(classes):,} classes; expected 1 to {MAX_CLASSES:,}")
    code_of = {name: code for code, name in enumerate(["", *classes])}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels))
    rows = np.flatnonzero(codes)
    if is_coded:
        rows = rows[schema.training_rows([labels[row] for row in rows.tolist()])]
    X = X if len(rows) == len(X) else X[rows]
    return TrainingSet(schema.expand(X) if is_coded else X, codes[rows], rows, classes, schema)
