"""Time series, in which each row lies close to one of the few before it.

Such rows are not independent. Training must then hold out whole stretches, and a class that
wanders off its trained ground for a while is no evidence of a new one.
"""

import numpy as np

from firstsight.algorithms.adaptive.constants import RECENT, UNKNOWN_RATE
from firstsight.numeric.distance import WIDTH, measure_one, place, smallest
from firstsight.numeric.kernel import Indices, Points, inlined, kernel
from firstsight.numeric.kmeans import members_of

_SMOOTH = 1.6  # In a series, long steps, squared, are this many times shorter than by chance.
_RECENT_SHARE = 2 / 3  # In a series, this share of the steps are from the last `WIDTH / 2` rows.
_FEWEST = 400  # Fewer rows do not show whether they are a series.
_EXCURSION = 2 * RECENT  # After this many rows with no typical one, a class no longer wanders.


def is_series(points: Points, classes: Indices, rng: np.random.Generator) -> bool:
    """Whether rows take shorter steps than they do once each class is shuffled.

    A step is from the nearest of the last `WIDTH` rows, so several sources may take turns.
    """
    if len(points) < _FEWEST:
        return False
    shuffled = np.empty_like(points)
    for own in members_of(classes):
        shuffled[own] = points[rng.permutation(own)]
    # Rows that are only sorted, or that drift, fail the first test, and short runs the second.
    is_recent = bool(np.mean(_steps(points)[1] <= WIDTH / 2) > _RECENT_SHARE)
    return is_recent and _SMOOTH * longest_step(points) < longest_step(shuffled)


def longest_step(points: Points) -> float:
    """The squared length that a step of a series keeps under."""
    return 2 * float(np.quantile(_steps(points)[0], 1 - UNKNOWN_RATE))


@inlined
def wanders(
    X: Points, i: int, position: int, is_typical: bool, step: float, trail: Points, until: Indices,
    squares: Points,
) -> bool:  # fmt: skip
    """Whether steps lead to a row from a typical row of a trained class. It joins the `trail`.

    `until` has, for each row of the trail, the position up to which that holds of its followers.
    """
    measure_one(X, i, trail, WIDTH, squares)
    before, slot = smallest(squares.view(np.int32), 0, WIDTH), position % WIDTH
    inherited = until[before] if squares[0, before] <= step else 0
    until[slot] = position + _EXCURSION if is_typical else inherited
    place(trail, slot, X[i])
    return bool(position < inherited)


@kernel
def _steps(X: Points) -> tuple[Points, Indices]:
    """Each row's squared distance to the nearest of the last `WIDTH`, and how far back that is."""
    trail, squares = np.zeros((1, X.shape[1], WIDTH), np.float32), np.empty((1, WIDTH), np.float32)
    steps, lags = np.empty(len(X), np.float32), np.empty(len(X), np.int64)
    for i in range(len(X)):
        measure_one(X, i, trail, WIDTH, squares)
        before = smallest(squares.view(np.int32), 0, WIDTH)
        steps[i], lags[i] = squares[0, before], (i - 1 - before) % WIDTH + 1
        place(trail, i % WIDTH, X[i])
    return steps[WIDTH:], lags[WIDTH:]
