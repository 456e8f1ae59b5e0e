"""Runs: rows that come on end and are much alike, such as the frames of one recording.

A run tells about as much as one independent row. Were all its rows counted, each held-out row would
have near copies in training, and each run in the stream would be dense enough to be a pattern.
"""

import numpy as np

from firstsight.numeric.distance import pairwise, to_lanes
from firstsight.numeric.kernel import Indices, Points, inlined
from firstsight.numeric.kmeans import members_of

_NEAR = 0.005  # A row's run is nearer to it than all but this share of the rows of other times.
_IN_RUNS = 0.8  # Rows come in runs if over this share of them do.
_FEWEST_RUNS = 10  # A run shows only in a class that has this many times its rows.
_GOLDEN = 2654435769  # 2**32 over the golden ratio.


def usual_length(points: Points, classes: Indices) -> int:
    """The length that two thirds of the rows' runs reach, or 1 if the rows come in no runs."""
    found = [_lengths(points[own]) for own in members_of(classes) if len(own) >= _FEWEST_RUNS]
    lengths = np.concatenate([[1], *found])
    return int(np.quantile(lengths, 1 / 3)) if np.mean(lengths > 1) > _IN_RUNS else 1


def thinned(drawn: Indices, classes: Indices, run: int) -> Indices:
    """The first of the `drawn` rows, until each class has about one for each of its runs."""
    room, is_kept = -(-np.bincount(classes) // run), np.zeros(len(drawn), np.bool_)
    for c, own in enumerate(members_of(classes[drawn])):
        is_kept[own[: room[c]]] = True
    return drawn[is_kept]


@inlined
def stands_for_run(position: int, run: int) -> bool:
    """True of one position in `run`. They are evenly spread, yet in step with no cycle."""
    return (position * _GOLDEN) % 2**32 * run < 2**32


def _lengths(points: Points) -> Indices:
    """The length of each row's run among the rows of one class, or 1 if it is in none.

    Its mates are the near rows that came about when it did. One must have come right next to it,
    and they must be few, or else the rows are only sorted, or drift. The length counts those that
    are much nearer still, since the others tell something of their own.
    """
    size, squares = len(points), pairwise(points, to_lanes(points), len(points))
    longest, rank = size // _FEWEST_RUNS, int(_NEAR * size)
    is_earlier = np.tri(size, k=-1 - longest, dtype=np.bool_)
    is_apart = is_earlier | is_earlier.T
    near = np.partition(np.where(is_apart, squares, np.inf), rank)[:, rank, None]
    is_mate = (squares < near) & ~is_apart
    is_joined = np.r_[is_mate.diagonal(1), False] | np.r_[False, is_mate.diagonal(-1)]
    is_in_run = is_joined & (np.count_nonzero(is_mate, axis=1) <= longest)
    copies = np.count_nonzero(is_mate & (squares < near / 2), axis=1)
    return np.where(is_in_run, np.maximum(copies, 2), 1)
