"""Covering rows with micro-clusters."""

import numpy as np

from firstsight.algorithms.adaptive.constants import CELL
from firstsight.algorithms.adaptive.records import LAYOUT
from firstsight.engine import Clusters
from firstsight.numeric.distance import nearest, to_lanes
from firstsight.numeric.kernel import Floats, Indices, Points, kernel
from firstsight.numeric.kmeans import kmeans, moments

SMALLEST = 3  # The fewest rows to a micro-cluster: on average in training, and each in discovery.

_PRIOR_ROWS = 30  # A micro-cluster's radius leans on the typical one as on this many rows.
_TIGHT = 1.5  # A cell is not divided once it has under this many times the typical variance.
_TRIMMED = 0.98  # Held-out distances are capped at this quantile, so that outliers have no say.
_PARSIMONY = 1.2  # At 1, splitting a Gaussian blob would almost break even.


def count_for(rows: Points, lots: Indices, most: int, rng: np.random.Generator) -> int:
    """How many micro-clusters describe held-out rows of one class most briefly.

    A row's description says which micro-cluster it is in, and where in it. So a round blob gets
    one micro-cluster, which follows drift best, and a shape gets as many as its rows can support.
    It holds out a third of the `lots` that the rows are in.
    """
    if most == 1:
        return 1
    held, fitted = rows[lots % 3 == 1], rows[lots % 3 != 1]
    lengths, k = {}, 1
    width = np.count_nonzero(np.ptp(rows, axis=0) > 1e-6)
    while k not in lengths:
        counts, centres, _ = moments(fitted, kmeans(fitted, k, rng))
        which, squares = nearest(held, to_lanes(centres), len(centres))
        variance = np.minimum(squares, np.quantile(squares, _TRIMMED)).mean(dtype=np.float64)
        which_length = -np.log(counts[which] / len(fitted)).mean()
        lengths[k] = width / 2 * np.log(variance + 1e-12) + _PARSIMONY * which_length
        k = min(most, max(k + 1, k * 3 // 2))
    return min(lengths, key=lengths.__getitem__)


def variances(rows: np.ndarray, squares: np.ndarray, typical: float) -> Floats:
    """Squared radii from sums of squared distances. Those of few rows lean on the typical one."""
    return np.asarray((squares + _PRIOR_ROWS * typical) / (rows + _PRIOR_ROWS))


def cells(points: Points, weights: Floats, variance: float) -> tuple[Indices, Clusters]:
    """Each point's cell, and the cells, which are about as tight as `variance` or else small."""
    cell_of, totals, centres, squares = _divide(points, weights, _TIGHT * variance)
    sizes = np.bincount(cell_of)
    radii = np.sqrt(variances(sizes - 1, squares * sizes / totals, variance))
    return cell_of, Clusters.build(LAYOUT, centres, count=totals, radius=radii)


@kernel
def _divide(
    points: Points, weights: Floats, tight: float
) -> tuple[Indices, Floats, Floats, Floats]:
    """Cut each cell in two until it is tight or small. Returns its weighted moments too."""
    size, width = points.shape
    cell_of, totals, squares = np.zeros(size, np.int64), np.zeros(size), np.zeros(size)
    centres, own = np.zeros((size, width)), np.zeros(size, np.int64)
    cell, count = 0, 1
    while cell < count:
        members, total, centre = 0, 0.0, np.zeros(width)
        for i in range(size):
            if cell_of[i] == cell:
                own[members], members, total = i, members + 1, total + weights[i]
                for f in range(width):
                    centre[f] += (points[i, f] - centre[f]) * (weights[i] / total)
        offsets, squared, farthest, most = np.zeros((members, width)), 0.0, members - 1, 0.0
        for at in range(members):
            length = 0.0
            for f in range(width):
                offsets[at, f] = points[own[at], f] - centre[f]
                length += offsets[at, f] ** 2
            squared += weights[own[at]] * length
            farthest, most = at if length > most else farthest, max(length, most)

        moved = 0
        if total >= 2 * CELL and squared > tight * (total - 1):
            along = _main_axis(offsets, weights, own, farthest)
            for at in range(members):
                moved += along[at] > 0
        if 0 < moved < members:
            for at in range(members):
                cell_of[own[at]] = count if along[at] > 0 else cell
            count += 1
        else:
            totals[cell], squares[cell] = total, squared
            for f in range(width):
                centres[cell, f] = centre[f]
            cell += 1
    return cell_of, totals[:count], centres[:count], squares[:count]


@kernel
def _main_axis(offsets: Floats, weights: Floats, own: Indices, start: int) -> Floats:
    """Where each offset lies along the direction of most variance, by power iteration.

    The origin is halfway between the means of the two sides, so a small lump is cut off whole.
    """
    size, width = offsets.shape
    along, middle = np.zeros(size), 0.0
    along[start] = 1
    for _ in range(3):
        axis, scale = np.zeros(width), 1e-300
        for at in range(size):
            scale += abs(along[at])
        for at in range(size):
            for f in range(width):
                axis[f] += weights[own[at]] * along[at] / scale * offsets[at, f]
        for at in range(size):
            along[at] = 0
            for f in range(width):
                along[at] += offsets[at, f] * axis[f]
    for _ in range(3):
        sums = np.zeros((2, 2))
        for at in range(size):
            sums[int(along[at] > middle), 0] += weights[own[at]] * along[at]
            sums[int(along[at] > middle), 1] += weights[own[at]]
        middle = (sums[0, 0] / sums[0, 1] + sums[1, 0] / sums[1, 1]) / 2
    for at in range(size):
        along[at] -= middle
    return along
