"""What a person needs in order to name a pattern: its rows, and how they differ from a class's."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
from firstsight.schema import Schema

from firstsight_worker.control.catalogue import Pattern
from firstsight_worker.control.fleet import Fleet
from firstsight_worker.control.originals import Original, other_fields

_TYPICAL, _COMPARED, _KEYS = 8, 3, 5
_FEW_FEATURES = 6  # With no more than this, all are shown, and not just those that differ.


class Example(msgspec.Struct):
    """A row as it was sent. `features` and `other` split it as the model reads it."""

    row: str
    time: datetime
    key: str | None
    message: dict[str, Any]
    features: dict[str, float | str]
    other: dict[str, Any]

    @classmethod
    def of(cls, original: Original, schema: Schema) -> Example:
        fields, time = original.fields(), datetime.fromtimestamp(original.time, UTC)
        features = {} if original.x is None else schema.describe(original.x)
        other = other_fields(fields, schema)
        return cls(str(original.place), time, original.key, fields, features, other)

    @property
    def texts(self) -> list[str]:
        """The other fields that hold a few words or more, the longest first."""
        words = {name: len(v.split()) for name, v in self.other.items() if isinstance(v, str)}
        return sorted((name for name in words if words[name] > 2), key=lambda name: -words[name])

    @property
    def text(self) -> str:
        return next((" ".join(self.other[name].split()) for name in self.texts), "")


class PatternSample(msgspec.Struct):
    """What the rows that founded a pattern, and its latest, have to show."""

    sampled: int = 0
    keys: dict[str, int] = {}  # The commonest in the sample, each with its rows.
    examples: list[Example] = []  # The most typical first.
    class_examples: list[Example] = []  # Of the nearest class.
    # For each telling feature, its values in the sample and in the nearest class's latest rows.
    values: dict[str, tuple[list[float | str], list[float | str]]] = {}


def sample_of(fleet: Fleet, pattern: Pattern) -> PatternSample:
    """Empty if the rows have aged out of the input topic."""
    recent = fleet.traffic.recent
    with fleet.catalogued() as catalogue:
        places = catalogue.founding_rows(pattern)
    latest = [row for name in pattern.members for row in recent.get(name, ())]
    places += [row.place for row in sorted(latest, key=lambda row: row.time)[-100:]]
    if not (ours := _usable(fleet.originals(places))):
        return PatternSample()
    nearest = recent.get(pattern.nearest_class or "", ())
    theirs = _usable(fleet.originals(row.place for row in nearest))
    schema = fleet.detector().schema
    names = [each.feature for each in pattern.features if each.feature in schema.names]
    if len(schema.names) <= _FEW_FEATURES:
        names = list(dict.fromkeys([*names, *schema.names]))
    described = [[schema.describe(each.x) for each in group] for group in (ours, theirs)]
    return PatternSample(
        len(ours),
        dict(Counter(each.key for each in ours if each.key is not None).most_common(_KEYS)),
        [Example.of(each, schema) for each in _most_typical(ours, _TYPICAL)],
        [Example.of(each, schema) for each in _most_typical(theirs, _COMPARED)],
        {n: ([r[n] for r in described[0]], [r[n] for r in described[1]]) for n in names},
    )


def _usable(originals: Sequence[Original]) -> list[Original]:
    return [each for each in originals if each.x is not None]


def _most_typical(originals: Sequence[Original], count: int) -> list[Original]:
    """Those nearest to the median of them all, with each feature measured by its spread."""
    if not originals:
        return []
    X = np.array([each.x for each in originals], float)
    gaps = np.abs(X - np.median(X, axis=0))
    distances = (gaps / np.maximum(gaps.mean(axis=0), 1e-300)).sum(axis=1)
    return [originals[at] for at in np.argsort(distances, kind="stable")[:count]]
