"""Lists of nearest neighbours, which are kept up to date as points come and go."""

import numpy as np

from firstsight.algorithms.adaptive.constants import NEIGHBOURS
from firstsight.numeric.distance import measure_many, to_lanes
from firstsight.numeric.kernel import Indices, Points, inlined, kernel

NONE = -1  # Fills a list that has too few neighbours, at an infinite distance.

_TILE = 16  # Rows that are measured at once.
_COLUMNS = 64  # A row of distances is scanned this many at a time.
_FARTHEST = np.finfo(np.float32).max.view(np.int32)


@kernel
def neighbours(X: Points, others: Points, k: int) -> tuple[Indices, Points]:
    """Each row's nearest others, up to 16 and nearest first, and their squared distances."""
    lanes, (nearest, squares) = to_lanes(others), blank(len(X), k)
    tile, limits, found = _room(len(others))
    for i in range(len(X)):
        slot = i % _TILE
        if slot == 0:
            measure_many(X, i, min(i + _TILE, len(X)), lanes, len(others), tile)
        for j in range(len(others), len(limits)):
            tile[slot, j] = np.inf
        for at in range(_shortlist(tile[slot], limits, k, found)):
            _offer(nearest, squares, i, found[at], tile[slot, found[at]])
    return nearest, squares


@kernel
def extend(X: Points, first: int, nearest: Indices, squares: Points, within: float) -> Indices:
    """Add the points from `first` on to the lists, in turn. Returns the node of every point.

    A point within the squared distance `within` of a node joins that node, and is in no list. So a
    burst of near copies is one node, whose neighbours are other rows.
    """
    lanes, nodes, k = to_lanes(X), np.arange(len(X)), nearest.shape[1]
    tile, worst, found = _room(len(X))
    for j in range(first):
        worst[j] = squares[j, k - 1]
    for i in range(first, len(X)):
        slot, stop = (i - first) % _TILE, min(i + _TILE, len(X))
        if slot == 0:
            measure_many(X, i, stop, lanes, stop, tile)
        row = tile[slot, first:]
        for j in range(len(row)):
            row[j] = row[j] if first + j < i and nodes[first + j] == first + j else np.inf
        count = _shortlist(tile[slot], worst, k, found)
        for at in range(count):
            _offer(nearest, squares, i, found[at], tile[slot, found[at]])
        if squares[i, 0] <= within:
            nodes[i] = nearest[i, 0]
            continue
        for at in range(count):
            _offer(nearest, squares, found[at], i, tile[slot, found[at]])
            worst[found[at]] = squares[found[at], k - 1]
        worst[i] = squares[i, k - 1]
    return nodes


@kernel
def select(nearest: Indices, squares: Points, kept: Indices, spare: int) -> tuple[Indices, Points]:
    """The lists of the nodes that are `kept`, numbered anew, and then `spare` empty lists.

    A neighbour that has gone leaves a place for the nearest of the points to come.
    """
    numbers = np.full(len(nearest) + 1, NONE)
    for at in range(len(kept)):
        numbers[kept[at]] = at
    new_nearest, new_squares = blank(len(kept) + spare, nearest.shape[1])
    for at in range(len(kept)):
        count = 0
        for rank in range(nearest.shape[1]):
            other = numbers[nearest[kept[at], rank]]
            if other != NONE:
                new_nearest[at, count], new_squares[at, count] = other, squares[kept[at], rank]
                count += 1
    return new_nearest, new_squares


@kernel
def blank(nodes: int, k: int = NEIGHBOURS) -> tuple[Indices, Points]:
    return np.full((nodes, k), NONE), np.full((nodes, k), np.inf, np.float32)


@inlined
def _room(size: int) -> tuple[Points, Points, Indices]:
    """A tile of distances to `size` points, a limit for each point, and a shortlist."""
    width = (size // _COLUMNS + 1) * _COLUMNS
    tile = np.empty((_TILE, width), np.float32)
    return tile, np.zeros(width, np.float32), np.empty(width, np.int64)


@kernel
def _shortlist(row: Points, limits: Points, k: int, found: Indices) -> int:
    """Find the `k` least distances, a few more, and those under their limits. Returns how many.

    With the row laid out in 16 columns, the `k`th of the columns' least distances is a close bound
    on the `k`th of all. Floats that are not negative sort as their bits do, and a minimum of
    integers vectorises.
    """
    bits, least = row.view(np.int32).reshape(-1, _COLUMNS), np.full(_COLUMNS, _FARTHEST)
    for line in range(len(bits)):
        for column in range(_COLUMNS):
            least[column] = min(least[column], bits[line, column])
    for column in range(16, _COLUMNS):
        least[column & 15] = min(least[column & 15], least[column])
    bound = _FARTHEST
    for column in range(16):
        rank = np.int32(0)
        for other in range(16):
            rank += np.int32(least[other] <= least[column])
        bound = min(bound, least[column] if rank >= k else _FARTHEST)

    flags, limit = np.empty(len(row), np.uint8), np.int32(bound).view(np.float32)
    for j in range(len(row)):
        flags[j] = (row[j] <= limit) | (row[j] < limits[j])
    words, count = flags.view(np.uint64), 0  # Eight flags at a time, as most are not set.
    for word in range(len(words)):
        if words[word]:
            for j in range(8 * word, 8 * word + 8):
                found[count] = j
                count += flags[j]
    return count


@kernel
def _offer(nearest: Indices, squares: Points, node: int, other: int, squared: float) -> None:
    """Put another point in its place in a node's list, if it is near enough. It never branches."""
    for rank in range(nearest.shape[1]):
        held, its_square = nearest[node, rank], squares[node, rank]
        is_nearer = squared < its_square
        nearest[node, rank], other = (other, held) if is_nearer else (held, other)
        squares[node, rank], squared = min(squared, its_square), max(squared, its_square)
