"""Finding the training rows that are likely mistakes, so that training can leave them out."""

import numpy as np

from firstsight.algorithms.adaptive.constants import GLITCH, NEIGHBOURS
from firstsight.algorithms.adaptive.neighbours import neighbours
from firstsight.algorithms.adaptive.scaling import LearnedScaling, usual_range
from firstsight.numeric.kernel import Floats, Indices, Points
from firstsight.numeric.kmeans import members_of

_BLOCK = 4096


def glitches(X: Floats, y: Indices, sample: Indices, scaling: LearnedScaling) -> Indices:
    """For each row, the column that holds a glitch, or -1."""
    columns, (low, high) = np.full(len(X), -1), usual_range(X[sample])
    typical = np.array([np.median(X[sample[own]], axis=0) for own in members_of(y[sample])])
    typical, fence = scaling.ranges(typical), np.where(high > low, GLITCH, np.inf)
    for start in range(0, len(X), _BLOCK):
        part = slice(start, start + _BLOCK)
        excess = np.abs(scaling.ranges(X[part]) - typical[y[part]]) - fence
        columns[part] = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1), -1)
    return columns


def likely_classes(X: Floats, y: Indices, sample: Indices, scaling: LearnedScaling) -> Indices:
    """Each row's class, or another where its neighbours agree that its label is wrong.

    This is the rule of edited nearest neighbours. A row that lies apart from its neighbours keeps
    its label, as it may be all that training has of a rare class.
    """
    likely, sample = y.copy(), sample[:_BLOCK]
    if len(sample) <= 2 * NEIGHBOURS or not y.any():
        return likely
    others: Points = scaling.apply(X[sample])
    theirs = neighbours(others, others, NEIGHBOURS + 1)[1][:, -1]
    for start in range(0, len(X), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(X)))
        nearest, squares = neighbours(scaling.apply(X[rows]), others, NEIGHBOURS + 1)
        votes = y[sample[nearest]]
        commonest = np.sort(votes, axis=1)[:, NEIGHBOURS // 2]  # True of any class with a majority.
        outvoted = (votes == commonest[:, np.newaxis]).sum(axis=1) >= NEIGHBOURS - 1
        among = squares[:, 1] <= 2 * theirs[nearest[:, 1:]].max(axis=1)
        likely[rows] = np.where(outvoted & among, commonest, y[rows])
    return likely
