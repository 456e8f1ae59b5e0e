"""Micro-clusters whose radius reaches their farthest row, as in OLINDDA, ECSMiner and CLAM."""

from typing import Any

import numpy as np

from firstsight.engine import NO_LABEL, Clusters, Verdicts
from firstsight.numeric.distance import measure_one, pairwise, scratch
from firstsight.numeric.kernel import Floats, Indices, Points, Records, kernel
from firstsight.numeric.kmeans import moments

SMALLEST_RADIUS = 1e-6  # So that a micro-cluster of duplicates still holds its own rows.
_ROUNDING = 1 + 1e-5  # Keeps the farthest row inside, though distances are in single precision.


def summarise(
    layout: np.dtype[Any], points: Points, group: Indices, **columns: Any
) -> tuple[Clusters, Floats]:
    """A hypersphere for each group of points, and its points' mean distance to its centre."""
    counts, centres, _ = moments(points, group)
    distances = np.linalg.norm(points - centres.astype(np.float32)[group], axis=1)
    radii = np.zeros(len(counts))
    np.maximum.at(radii, group, distances)
    radii = np.maximum(radii * _ROUNDING, SMALLEST_RADIUS)
    table = Clusters.build(layout, centres, count=counts, radius=radii, **columns)
    return table, np.bincount(group, distances) / counts


def overlaps(some: Clusters, others: Clusters) -> Floats:
    """The distances between centres, and infinity where two hyperspheres do not overlap."""
    gaps = np.sqrt(pairwise(some.centres.astype(np.float32), others.lanes, len(others)))
    return np.where(gaps <= np.add.outer(some["radius"], others["radius"]), gaps, np.inf)


def classify(
    clusters: Clusters, points: Points, out: Verdicts, position: int, budget: int, learn: bool
) -> int:
    """Give each point the label of the nearest hypersphere that holds it."""
    return _classify(points, clusters.rows, clusters.lanes, position, budget, learn, *out)


@kernel
def _classify(
    X: Points, rows: Records, lanes: Points, position: int, budget: int, learn: bool,
    codes: Indices, scores: Floats, thresholds: Floats,
) -> int:  # fmt: skip
    squared = scratch(lanes)
    for i in range(len(X)):
        measure_one(X, i, lanes, len(rows), squared)
        best = nearest_holder(squared, rows)
        scores[i], thresholds[i] = np.sqrt(np.float64(squared[0, best])), rows[best]["radius"]
        if squared[0, best] <= rows[best]["radius"] ** 2:
            codes[i] = rows[best]["label"]
            if learn:
                rows[best]["last_seen"] = position + i
        else:
            codes[i] = NO_LABEL
            budget -= 1
            if not budget:
                return i + 1
    return len(X)


@kernel
def nearest_holder(squared: Points, rows: Records) -> int:
    """The nearest hypersphere that holds a point, or else the nearest of all."""
    nearest, holder = 0, -1
    for j in range(len(rows)):
        if squared[0, j] < squared[0, nearest]:
            nearest = j
        is_held = squared[0, j] <= rows[j]["radius"] ** 2
        if is_held and (holder < 0 or squared[0, j] < squared[0, holder]):
            holder = j
    return nearest if holder < 0 else holder
