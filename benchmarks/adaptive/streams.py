"""The streams that the tables are measured on, and how one run is scored."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from firstsight import Adaptive
from firstsight.columns import Text
from firstsight.schema import Feature, Schema
from firstsight_worker.formats.files import Chunk, Columns, read_stream, read_training
from firstsight_worker.offline.evaluation import Record, Teaching, run_stream
from scipy.signal import lfilter

SCORES = ("strict_f1", "plain_f1", "kept", "hidden", "named_f1", "patterns")

# Draws of one class around the origin, for `(rng, (rows, features))`.
SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Uniform": lambda rng, size: rng.uniform(-1.7, 1.7, size),
    "Correlated": lambda rng, size: rng.normal(size=size).cumsum(axis=1) / np.sqrt(size[1]),
    "Log-normal": lambda rng, size: rng.lognormal(0, 0.8, size),
    "Student's t, 4 degrees": lambda rng, size: rng.standard_t(4, size),
}


def _wander(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Each feature has a variance of 1, and forgets where it was in about 30 rows."""
    kept = np.exp(-1 / 30)
    shocks = rng.normal(0, np.sqrt(1 - kept**2), (size[0] + 300, size[1]))
    return lfilter([1], [1, -kept], shocks, axis=0)[300:]


def _cycle(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    phase = np.arange(size[0]) * 2 * np.pi / 1440
    waves = np.c_[np.sin(phase), np.cos(phase), np.sin(2 * phase)]
    return waves @ rng.normal(size=(3, size[1])) + rng.normal(0, 0.1, size)


def _switch(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    modes = rng.integers(5, size=size[0] // 100 + 1).repeat(100)[: size[0]]
    return rng.normal(0, 4, (5, size[1]))[modes] + rng.normal(size=size)


# Time series of one class.
SERIES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "Wandering": _wander,
    "Wandering, with noise": lambda rng, size: _wander(rng, size) + rng.normal(0, 0.5, size),
    "Four sources in turn": lambda rng, s: _wander(rng, (s[0] // 4, 4 * s[1])).reshape(s),
    "A cycle of 1,440 rows": _cycle,
    "Five modes, 100 rows at a time": _switch,
}


def in_runs(
    rng: np.random.Generator, size: tuple[int, int], length: int, classes: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes, of which each draw is measured about `length` times on end, with noise."""
    rows, features = size
    y = rng.integers(classes, size=rows)
    draws = np.eye(classes, features)[y] * (7 + np.sqrt(features)) + rng.normal(size=size)
    which = np.arange(rows).repeat(rng.integers(length // 2, length * 3 // 2 + 1, rows))[:rows]
    return draws[which] + rng.normal(0, 0.2, size), y[which]


class Stream(NamedTuple):
    schema: Schema
    train: np.ndarray
    classes: np.ndarray
    X: np.ndarray
    truth: np.ndarray

    def fit(self, seed: int) -> Adaptive:
        return Adaptive(seed=seed).fit(self.train, self.classes, self.schema)


def read(folder: Path) -> Stream:
    training = read_training(folder / "train.csv.gz", Columns())
    chunks = list(read_stream(folder / "stream.csv.gz", training.schema, Columns()))
    truth = np.array([label for chunk in chunks for label in chunk.labels or ()])
    X = np.concatenate([chunk.X for chunk in chunks])
    return Stream(training.schema, training.X, np.array(training.labels), X, truth)


def score(
    stream: Stream, seeds: int, teaching: Teaching | None = None, wrong: float = 0
) -> dict[str, float]:
    """The mean scores over the seeds. The share `wrong` of the taught labels is another class."""
    words, codes = np.unique(stream.truth, return_inverse=True)
    chunk, runs = Chunk(stream.X, Text(words.tolist(), codes), None, None), []
    for seed in range(seeds):
        model = stream.fit(seed)
        if wrong:
            _mislead(model, words[words != ""], wrong, np.random.default_rng(seed))
        record = Record(model, timeline=False, sample=False)
        run_stream([record], [chunk], teaching=teaching)
        runs.append(record.totals())
    return {key: fmean(run[key] or 0 for run in runs) for key in SCORES}


def _mislead(model: Any, classes: np.ndarray, share: float, rng: np.random.Generator) -> None:
    teach = model.teach_encoded

    def teach_badly(X: np.ndarray, labels: list[str], *rest: Any) -> Any:
        return teach(X, _mistyped(np.array(labels, object), classes, share, rng).tolist(), *rest)

    model.teach_encoded = teach_badly


def _mistyped(y: np.ndarray, classes: np.ndarray, share: float, rng: np.random.Generator) -> Any:
    y = y.copy()
    for row in np.flatnonzero((rng.random(len(y)) < share) & (y != "")):
        if len(others := classes[classes != y[row]]):
            y[row] = str(rng.choice(others))
    return y


def dirtied(stream: Stream) -> Iterator[tuple[str, Stream]]:
    """The stream with each kind of fault in its training set."""
    rng, (schema, train, y, X, _) = np.random.default_rng(0), stream
    yield "1% wrong labels", stream._replace(classes=_mistyped(y, np.unique(y), 0.01, rng))

    glitched, numbers = train.copy(), np.flatnonzero(np.isin(schema.columns, schema.names))
    columns = rng.choice(numbers, 5)
    glitched[rng.choice(len(y), 5), columns] = 99_999 * (1 + np.abs(train[:, columns]).max(axis=0))
    yield "5 glitched cells", stream._replace(train=glitched)

    # Each tiny class is two rows made of other rows' values, column by column.
    odd = train[rng.integers(len(y), size=3)]
    odd[:, numbers] = train[rng.integers(len(y), size=(3, len(numbers))), numbers]
    classes = np.r_[y, [f"tiny {at // 2}" for at in range(6)]]
    yield "3 tiny classes", stream._replace(train=np.r_[train, odd.repeat(2, 0)], classes=classes)

    wider = Schema((*schema.features, *(Feature(f"constant {at}") for at in range(4))))
    train, X = (np.c_[rows, np.ones((len(rows), 4))] for rows in (train, X))
    yield "4 constant columns", stream._replace(schema=wider, train=train, X=X)


def false_patterns(shape: str, features: int, rows: int, seed: int = 0) -> tuple[int, float]:
    """Patterns, and the share of unknowns, in rows drawn as the 2,000 of training were."""
    rng = np.random.default_rng([seed, features])
    centres = rng.normal(size=(3, features)) * 15 / np.sqrt(features)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        y = rng.integers(3, size=count)
        return centres[y] + SHAPES[shape](rng, (count, features)), y

    model, patterns, unknowns = Adaptive(seed=seed).fit(*draw(2000)), 0, 0
    for _ in range(rows // 10_000):
        result = model.process(draw(10_000)[0])
        patterns += sum(event.type == "new" for event in result.events)
        unknowns += int(np.count_nonzero(result.codes == 0))
    return patterns, unknowns / rows
