"""Learning from the true classes of rows, and choosing the rows to ask about."""

import numpy as np

from firstsight.algorithms.adaptive.classifier import choose, limits_of
from firstsight.algorithms.adaptive.constants import FOUND_SUPPORT, TRAINED_SUPPORT
from firstsight.algorithms.adaptive.records import LAYOUT, State
from firstsight.engine import NO_LABEL, Clusters, Lesson
from firstsight.numeric.distance import measure_one, pairwise, scratch, to_lanes
from firstsight.numeric.kernel import Floats, Indices, Mask, Points, Records, kernel

CANDIDATES = 400  # Questions are about the newest rows of the short-term memory.

_STALE = 1000  # At this age, a row is half as worth asking about.

# A name that rows gave has a revision below 0, so that any name from a person overrides it.
_FIRST_REVISION = -1_000_000_000


def learn(state: State, lesson: Lesson) -> None:
    """Each row votes on the micro-clusters near it, and becomes one if they are still wrong."""
    for at, (code, previous) in enumerate(
        zip(lesson.codes.tolist(), lesson.previous.tolist(), strict=True)
    ):
        table, codebook, point = state.clusters, state.codebook, lesson.points[at : at + 1]
        _mark_taught(point, state.memory.points, state.memory.scores)
        concepts = codebook.concepts
        retracted = concepts[previous] if concepts[previous] != concepts[code] else NO_LABEL
        best, weights = _weigh(
            point, table.rows, table.lanes, state.own.measures, concepts, retracted
        )
        if best < 0:
            _add(state, point, code)
            continue
        label = int(table["label"][best])
        if not codebook.known[label]:
            _name(state, label, code)
        if codebook.concepts[label] == codebook.concepts[code]:
            table["support"][:] = np.minimum(table["support"] + weights, TRAINED_SUPPORT)
            continue
        table["support"][:] -= weights * (1 if retracted == NO_LABEL else 2)
        if table["support"][best] >= 0:
            _add(state, point, code)
        _relabel(state, label, code)


def _add(state: State, point: Points, code: int) -> None:
    radius = np.sqrt(state.own.thresholds.variance)
    centre = point.astype(np.float64)
    state.add(Clusters.build(LAYOUT, centre, label=code, count=1, radius=radius, support=1))


def _relabel(state: State, label: int, code: int) -> None:
    """Give a class to the micro-clusters that were outvoted. Most of a pattern renames it."""
    table, codebook = state.clusters, state.codebook
    outvoted: Mask = table["support"] < 0
    if not outvoted.any():
        return
    table["support"][outvoted] = np.maximum(-table["support"][outvoted], FOUND_SUPPORT)
    pattern = codebook.legend.origins[label]
    inside = codebook.legend.origins[table["label"]] == pattern
    answer = state.names.answers.get(pattern)
    if answer and answer.revision < 0 and 2 * np.count_nonzero(outvoted & inside) > inside.sum():
        table["label"][inside & ~outvoted] = codebook.code(answer.label)
        _name(state, label, code)
        outvoted &= ~inside
    table["label"][outvoted] = code


def _name(state: State, label: int, code: int) -> None:
    pattern = state.codebook.legend.origins[label]
    answer = state.names.answers.get(pattern)
    revision = answer.revision + 1 if answer else _FIRST_REVISION
    if revision < 0:
        state.emit("labelled", pattern, label=state.codebook.labels[code], revision=revision)


@kernel
def _weigh(
    X: Points, rows: Records, lanes: Points, measures: Floats, concepts: Indices, retracted: int
) -> tuple[int, Floats]:
    """The micro-cluster that answers for a row, or -1, and the row's vote on each of its label's.

    A row whose earlier label is `retracted` votes where that label went instead.
    """
    reaches, handicaps = limits_of(rows, measures)
    squares, weights = scratch(lanes), np.zeros(len(rows))
    measure_one(X, 0, lanes, len(rows), squares)
    best = choose(squares[0], reaches, handicaps, scratch(lanes).view(np.int32))
    if retracted != NO_LABEL:
        nearest = np.inf
        for j in range(len(rows)):
            if concepts[rows[j]["label"]] == retracted and squares[0, j] <= min(
                nearest, reaches[j]
            ):
                best, nearest = j, squares[0, j]
    if squares[0, best] > reaches[best]:
        return -1, weights
    variance = rows[best]["radius"] ** 2
    for j in range(len(rows)):
        if concepts[rows[j]["label"]] == concepts[rows[best]["label"]]:
            weights[j] = min((squares[0, best] + variance) / (squares[0, j] + variance), 1) ** 2
    return best, weights


@kernel
def _mark_taught(X: Points, kept: Points, scores: Floats) -> None:
    """A negative score takes a row of the short-term memory out of questions and of the graph."""
    for i in range(len(kept)):
        f = 0
        while f < X.shape[1] and kept[i, f] == X[0, f]:
            f += 1
        if f == X.shape[1]:
            scores[i] = -np.inf


def ask(state: State, count: int) -> Indices:
    """The rows whose labels would settle the most, each in another place than those before it."""
    memory, table, limits = state.memory, state.clusters, state.own.thresholds
    rows = np.flatnonzero(memory.scores >= 0)[-max(CANDIDATES, 2 * count) :]
    if not len(rows):
        return rows
    points = memory.points[rows]
    owners, distances = table.nearest(points)
    ratios, labels = np.square(distances / table["radius"][owners]), table["label"][owners]
    support = np.where(ratios > limits.reach, FOUND_SUPPORT, table["support"][owners])
    support[(ratios <= limits.reach) & ~state.codebook.known[labels]] = 0
    ages = state.clock.position - memory.positions[rows]
    doubts = 1 / (support + FOUND_SUPPORT) ** 2 / (1 + ages / _STALE)
    squares = pairwise(points, to_lanes(points), len(points))
    return rows[_spread(squares, doubts, limits.variance, min(count, len(rows)))]


@kernel
def _spread(squares: Points, doubts: Floats, variance: float, count: int) -> Indices:
    """Choose rows in turn, each the one that is nearest to the most doubt that is left."""
    size = len(doubts)
    chosen, left = np.empty(count, np.int64), doubts.astype(np.float32)
    values, scale = np.empty(size, np.float32), np.float32(2 * variance)
    due = 0
    for turn in range(count):
        if turn >= due:  # Later choices each change the sums less.
            due = turn + 1 + turn // 8
            for i in range(size):
                values[i] = 0
            for j in range(size):
                for i in range(size):
                    closeness = scale / (scale + squares[j, i])
                    values[i] += left[j] * closeness**4
        best, most = 0, -1.0
        for i in range(size):
            value = values[i] * left[i] ** 0.5 if doubts[i] >= 0 else -1.0
            if value > most:
                best, most = i, value
        chosen[turn], doubts[best] = best, -1
        for i in range(size):
            left[i] *= 1 - (scale / (scale + squares[best, i])) ** 2
    return chosen
