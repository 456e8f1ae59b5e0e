"""The rule that decides each row, and the loop that learns from it."""

import numpy as np

from firstsight.algorithms.adaptive.constants import RECENT
from firstsight.algorithms.adaptive.following import (
    AGEING,
    age,
    follow,
    pull,
    shift,
    squared_gap,
    traffic_by_label,
)
from firstsight.algorithms.adaptive.intake import keeps
from firstsight.algorithms.adaptive.records import SAMPLER, THRESHOLDS, Thresholds
from firstsight.algorithms.adaptive.regrouping import regroup
from firstsight.algorithms.adaptive.runs import stands_for_run
from firstsight.algorithms.adaptive.series import wanders
from firstsight.engine import NO_LABEL, PASSED_OVER, Clusters
from firstsight.numeric.distance import (
    WIDTH,
    Bits,
    measure_many,
    measure_one,
    place,
    scratch,
    smallest,
)
from firstsight.numeric.kernel import Floats, Indices, Points, Records, inlined, kernel

_TILE = 4
_WITHIN = np.int32(-(2**31))  # The sign bit, which puts a rank before all that lack it.
_ONE = int(np.float32(1).view(np.int32))
_LOG_PER_BIT = float(np.log(2)) / 2**23


def judge(points: Points, table: Clusters, thresholds: Thresholds) -> Indices:
    """The micro-cluster that would answer for each point."""
    return _judge(points, table.rows, table.lanes, np.array(thresholds, np.float64))


@kernel
def _judge(X: Points, rows: Records, lanes: Points, measures: Floats) -> Indices:
    reaches, handicaps = limits_of(rows, measures)
    squares, ranks, best = scratch(lanes), scratch(lanes).view(np.int32), np.empty(len(X), np.int64)
    for i in range(len(X)):
        measure_one(X, i, lanes, len(rows), squares)
        best[i] = choose(squares[0], reaches, handicaps, ranks)
    return best


@kernel
def classify(
    X: Points,
    rows: Records,
    centres: Floats,
    lanes: Points,
    velocities: Points,
    homes: Floats,
    pulls: Floats,
    measures: Floats,
    counters: Floats,
    trail: Points,
    until: Indices,
    position: int,
    learn: bool,
    follows: bool,
    batch: float,
    alarm: float,
    codes: Indices,
    scores: Floats,
    limits: Floats,
) -> int:
    """Label each point by the likeliest micro-cluster that reaches it. Returns how many it did.

    It stops early once `batch` rows are kept, or the surge of unknowns has come to `alarm`.
    """
    thresholds, sampler = measures.view(THRESHOLDS)[0], counters.view(SAMPLER)[0]
    size, trained, run = len(rows), len(homes), int(thresholds["run"])
    reaches, handicaps = limits_of(rows, measures)
    totals = traffic_by_label(rows)
    squares, block = scratch(lanes, _TILE), np.empty((1, WIDTH), np.float32)
    ranks = scratch(lanes).view(np.int32)
    first = last = slot = 0  # `squares` holds the distances from the points `first` to `last`.
    for i in range(len(X)):
        if i < last:
            slot = i - first
        elif i == 0 or not _repeats(X, i):
            first, last, slot = i, min(i + _TILE, len(X)), 0
            measure_many(X, first, last, lanes, size, squares)
        best = choose(squares[slot], reaches, handicaps, ranks)
        owner = _owner_of_ground(squares[slot], reaches, rows, trained, best)
        cluster, squared = rows[owner], np.float64(squares[slot, owner])
        is_reached = squared <= reaches[owner]
        codes[i] = cluster["label"] if is_reached else NO_LABEL
        scores[i], limits[i] = np.sqrt(squared), np.sqrt(np.float64(reaches[owner]))
        if not learn:
            continue

        ratio = squared / cluster["radius"] ** 2
        is_typical, is_far = ratio < thresholds["doubt"], ratio > thresholds["far"]
        is_evidence = is_counted = stands_for_run(position + i, run)
        if follows and thresholds["step"] > 0:
            is_home, step = is_typical and owner < trained, thresholds["step"]
            is_wandering = wanders(X, i, position + i, is_home, step, trail, until, block)
            is_evidence = is_counted and not is_wandering
        if (is_far or is_evidence) and keeps(sampler, is_reached, is_far, position + i):
            codes[i] = -codes[i]
            sampler["kept"] += 1
        elif not is_reached:
            codes[i] = PASSED_OVER
        if is_reached:
            cluster["last_seen"] = position + i
        if is_typical:
            cluster["last_typical"] = position + i
        if is_reached and owner == best:
            cluster["count"] += 1
            cluster["fresh"] += 1 / RECENT
            if follows or best >= trained:
                if is_counted:
                    pull(X, i, cluster, centres[best], pulls, totals)
                pace = thresholds["pace"]
                follow(X, i, cluster, centres[best], velocities[best], totals, pace, best < trained)
                place(lanes, best, centres[best])
                if best < trained:
                    cluster["has_left"] = squared_gap(centres[best], homes[best]) > reaches[best]
                # The distances that were measured ahead must be those to the new centre.
                for later in range(min(slot + 1, last - first - 1), last - first):
                    measure_one(X, first + later, lanes[best // WIDTH :], 1, block)
                    squares[later, best] = block[0, best % WIDTH]
        if (position + i + 1) % AGEING == 0:
            age(rows)
            moved = shift(rows, centres, lanes, homes, pulls, measures, totals, position + i)
            moved |= regroup(rows, centres, lanes, velocities, homes, reaches, totals, position + i)
            if moved:
                last = i + 1
                measure_many(X, i, last, lanes, size, squares)
                first, slot = i, 0
            reaches, handicaps = limits_of(rows, measures)
            totals = traffic_by_label(rows)
        if sampler["kept"] >= batch or sampler["surge"] >= alarm:
            return i + 1
    return len(X)


@kernel
def limits_of(rows: Records, measures: Floats) -> tuple[Points, Points]:
    """Each micro-cluster's squared reach, and what it concedes to busier ones.

    As in a mixture of Gaussians, the handicap is the logarithm of the prior. So a quiet
    micro-cluster takes few rows from a busy one, yet answers at once where it is alone.
    """
    thresholds = measures.view(THRESHOLDS)[0]
    scale = thresholds["variance"] / thresholds["dimension"] * _LOG_PER_BIT
    reaches, handicaps = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    for j in range(len(rows)):
        reaches[j] = thresholds["reach"] * rows[j]["radius"] ** 2
        # A float's bits are a logarithm in straight lines, which is the same on every machine.
        prior = np.float32(min(rows[j]["traffic"] + 1 / RECENT, 1))
        handicaps[j] = scale * (_ONE - prior.view(np.int32))
    return reaches, handicaps


@inlined
def choose(squares: Points, reaches: Points, handicaps: Points, ranks: Bits) -> int:
    """The nearest micro-cluster, after its handicap, of those that reach the point, or of all.

    `ranks` is room for the work.
    """
    for j in range(len(reaches)):
        rank = np.float32(squares[j] + handicaps[j]).view(np.int32)
        ranks[0, j] = rank | _WITHIN if squares[j] <= reaches[j] else rank
    return smallest(ranks, 0, len(reaches))


@inlined
def _repeats(X: Points, i: int) -> bool:
    differences = 0
    for f in range(X.shape[1]):
        differences += X[i, f] != X[i - 1, f]
    return differences == 0


@kernel
def _yield_to(squares: Points, reaches: Points, rows: Records, trained: int, best: int) -> int:
    owner = best
    for j in range(trained):
        if squares[j] <= reaches[j] and (owner == best or squares[j] < squares[owner]):
            has_left = False
            for sibling in range(trained):
                if rows[sibling]["label"] == rows[j]["label"] and rows[sibling]["has_left"]:
                    has_left = True
            if not has_left:
                owner = j
    return owner


@inlined
def _owner_of_ground(
    squares: Points, reaches: Points, rows: Records, trained: int, best: int
) -> int:
    """A class that has drifted yields a point to any class that is still where it was trained."""
    return _yield_to(squares, reaches, rows, trained, best) if rows[best]["has_left"] else best
