"""True labels for rows, and the rows that an algorithm would like labelled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from firstsight.engine.engine import Engine
from firstsight.engine.protocol import Lesson, Teachable
from firstsight.engine.state import State
from firstsight.errors import InputError
from firstsight.labels import check_length
from firstsight.limits import MAX_CLASSES
from firstsight.names import kind_of
from firstsight.numeric.kernel import Floats, Indices

MAX_TAUGHT_CLASSES = 10 * MAX_CLASSES


class Rows(NamedTuple):
    """Past rows of the stream."""

    positions: Indices
    sources: Indices  # A partition, an offset, and an index in the message or -1.


def teach(engine: Engine, algorithm: Teachable[Any], X: Floats, labels: Sequence[str]) -> None:
    """Teach encoded rows their classes. A row whose label is empty is passed over."""
    if len(labels) != len(X):
        raise InputError(f"there are {len(X):,} rows but {len(labels):,} labels")
    codes = class_codes(engine.state, labels)
    X, codes = X[codes > 0], codes[codes > 0]
    previous = engine.state.taught.add(X, codes)
    for start in range(0, len(X), engine.space.stride):
        part = slice(start, start + engine.space.stride)
        points = engine.space.scaling.apply(X[part])
        algorithm.learn(engine.state, Lesson(points, codes[part], previous[part]))


def ask(engine: Engine, algorithm: Teachable[Any], count: int) -> Rows:
    if count < 0:
        raise InputError(f"cannot ask about {count} rows")
    chosen, memory = algorithm.ask(engine.state, count), engine.state.memory
    return Rows(memory.positions[chosen], memory.sources[chosen])


def class_codes(state: State[Any], labels: Sequence[str]) -> Indices:
    """The code of each class, or 0 for an empty label. A new class gets one."""
    codebook, distinct = state.codebook, [name for name in dict.fromkeys(labels) if name]
    if new := set(distinct).difference(codebook.labels):
        classes = sum(kind_of(name) == "known" for name in codebook.labels if name)
        if classes + len(new) > MAX_TAUGHT_CLASSES:
            raise InputError(f"that would make over {MAX_TAUGHT_CLASSES:,} classes, the limit")
        check_length(max(new, key=len))
    codes = {name: codebook.code(name) for name in distinct} | {"": 0}
    return np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels))
