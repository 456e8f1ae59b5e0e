"""The online phase of CluStream (Aggarwal et al., 2003), as the MINAS paper's appendix runs it."""

import numpy as np

from firstsight.algorithms.minas.spheres import absorb
from firstsight.numeric.distance import measure_one, place, scratch, smallest, to_lanes
from firstsight.numeric.kernel import Floats, Indices, Points, inlined, kernel
from firstsight.numeric.kmeans import kmeans, moments, renumber

BOUNDARY = 2.0  # A micro-cluster absorbs what lies within this many times its spread.
STARTERS = 10  # The first micro-clusters come from k-means on this many points for each.


def clustream(X: Points, k: int, rng: np.random.Generator) -> Indices:
    """Each point's micro-cluster, of at most `k`, after one pass in order.

    A point joins its nearest micro-cluster if it is within the boundary. Otherwise the closest
    two are merged to make room, and it starts one of its own.
    """
    if k == 1:
        return np.zeros(len(X), np.int64)
    first = kmeans(X[: STARTERS * k], k, rng)
    counts, centres, squares = np.zeros(k), np.zeros((k, X.shape[1])), np.zeros(k)
    size = int(first.max()) + 1
    counts[:size], centres[:size], squares[:size] = moments(X[: len(first)], first)
    group = np.concatenate([first, np.empty(len(X) - len(first), np.int64)])
    _one_pass(X, len(first), group, counts, centres, squares, size)
    return renumber(group)


@kernel
def _one_pass(
    X: Points,
    start: int,
    group: Indices,
    counts: Floats,
    centres: Floats,
    squares: Floats,
    size: int,
) -> None:
    """Fill in `group[start:]`, going on from `size` micro-clusters that hold the points before."""
    k = len(counts)
    lanes, as_points = to_lanes(centres), centres.astype(np.float32)
    out = scratch(lanes)
    bits = out.view(np.int32)

    # A slot is used again after a merge, so points remember a serial number instead.
    serials, minted = np.arange(k), k
    merged_into = np.arange(k + len(X))

    # See `_closest_pair`.
    gaps, neighbours = np.zeros((1, k), np.float32), np.arange(k)
    moved, measured = np.zeros(k, np.int64), np.full(k, -1)

    for i in range(start, len(X)):
        measure_one(X, i, lanes, size, out)
        slot = smallest(bits, 0, size)
        squared = np.float64(out[0, slot])
        boundary = BOUNDARY**2 * squares[slot] / counts[slot]
        if counts[slot] == 1:  # It has no spread yet, and reaches to its nearest neighbour.
            boundary = out[0, _neighbour(as_points, slot, lanes, size, out)]
        if squared <= boundary:
            squares[slot] += squared * counts[slot] / (counts[slot] + 1)
        elif size < k:
            slot, size = size, size + 1
        else:
            kept, slot = _closest_pair(as_points, lanes, out, gaps, neighbours, moved, measured, i)
            _merge(counts, centres, squares, kept, slot)
            _publish(centres, kept, as_points, lanes)
            gaps[0, kept], moved[kept] = 0, i + 1
            merged_into[serials[slot]] = serials[kept]
            serials[slot], minted = minted, minted + 1
        absorb(centres, slot, counts[slot], X, i)
        counts[slot] += 1
        group[i] = serials[slot]
        if squared:  # A duplicate leaves the centre where it is.
            _publish(centres, slot, as_points, lanes)
            gaps[0, slot], moved[slot] = 0, i + 1

    for i in range(len(X)):
        while merged_into[group[i]] != group[i]:
            merged_into[group[i]] = merged_into[merged_into[group[i]]]
            group[i] = merged_into[group[i]]


@inlined
def _publish(centres: Floats, slot: int, as_points: Points, lanes: Points) -> None:
    """Copy a centre to the two forms between which distances are measured."""
    place(lanes, slot, centres[slot])
    for feature in range(centres.shape[1]):
        as_points[slot, feature] = centres[slot, feature]


@kernel
def _neighbour(as_points: Points, slot: int, lanes: Points, size: int, out: Points) -> int:
    """The micro-cluster nearest to another. Leaves the squared distances in `out`."""
    measure_one(as_points, slot, lanes, size, out)
    out[0, slot] = np.inf
    return smallest(out.view(np.int32), 0, size)


@kernel
def _closest_pair(
    as_points: Points,
    lanes: Points,
    out: Points,
    gaps: Points,
    neighbours: Indices,
    moved: Indices,
    measured: Indices,
    now: int,
) -> tuple[int, int]:
    """The closest two micro-clusters, without measuring every pair.

    Each remembers its nearest neighbour and their gap from when it was last `measured`, and its
    gap drops to 0 when it has `moved`. Of the closest two, the one measured later saw the other
    where it is now. So the least gap is the true one, once neither of its ends has moved since.
    """
    k, bits = len(neighbours), gaps.view(np.int32)
    while True:
        a = smallest(bits, 0, k)
        b = neighbours[a]
        if measured[a] >= max(moved[a], moved[b]):
            return min(a, b), max(a, b)
        neighbours[a] = _neighbour(as_points, a, lanes, k, out)
        gaps[0, a], measured[a] = out[0, neighbours[a]], now


@inlined
def _merge(counts: Floats, centres: Floats, squares: Floats, kept: int, emptied: int) -> None:
    """Pool two micro-clusters by Chan's formula."""
    share = counts[emptied] / (counts[kept] + counts[emptied])
    between = 0.0
    for feature in range(centres.shape[1]):
        gap = centres[emptied, feature] - centres[kept, feature]
        between += gap * gap
        centres[kept, feature] += gap * share
        centres[emptied, feature] = 0
    squares[kept] += squares[emptied] + between * counts[kept] * share
    counts[kept] += counts[emptied]
    counts[emptied] = squares[emptied] = 0
