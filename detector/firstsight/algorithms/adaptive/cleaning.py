"""Finding the training rows that are likely mistakes, so that training can leave them out."""

import numpy as np

from firstsight.algorithms.adaptive.constants import GLITCH, HEAVY_TAIL, NEIGHBOURS
from firstsight.algorithms.adaptive.neighbours import neighbours
from firstsight.algorithms.adaptive.scaling import LearnedScaling, usual_range
from firstsight.numeric.kernel import Floats, Indices, Points
from firstsight.numeric.kmeans import members_of

_BLOCK = 4096


def glitches(X: Floats, y: Indices, sample: Indices, scaling: LearnedScaling) -> Indices:
    """For each row, the column that holds a glitch, or -1."""
    columns, (low, high) = np.full(len(X), -1), usual_range(X[sample])
    typical = np.array([np.median(X[sample[own]], axis=0) for own in members_of(y[sample])])
    # In a column that is nearly constant, the few other values say little of its range.
    typical, fence = scaling.ranges(typical), GLITCH * np.where(high > low, 1, HEAVY_TAIL)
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
    # The sample favours small classes, and so the wrong labels that fell to them.
    weights = np.bincount(y) / np.maximum(np.bincount(y[sample], minlength=y.max() + 1), 1)
    theirs = neighbours(others, others, NEIGHBOURS + 1)[1][:, -1]
    for start in range(0, len(X), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(X)))
        nearest, squares = neighbours(scaling.apply(X[rows]), others, NEIGHBOURS + 1)
        votes = y[sample[nearest]]
        commonest = np.take_along_axis(votes, _majority(votes, weights[votes]), axis=1)
        share = np.average(votes == commonest, axis=1, weights=weights[votes])
        outvoted = (share > 0.8) & ((votes == y[rows, np.newaxis]).sum(axis=1) <= 2)
        among = squares[:, 1] <= 2 * theirs[nearest[:, 1:]].max(axis=1)
        likely[rows] = np.where(outvoted & among, commonest[:, 0], y[rows])
    return likely


def _majority(votes: Indices, weights: Floats) -> Indices:
    """The place of each row's weighted median vote, which is for any class with a majority."""
    order = votes.argsort(axis=1)
    sums = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    return np.take_along_axis(order, (2 * sums < sums[:, -1:]).sum(axis=1, keepdims=True), axis=1)
