"""Where a trained micro-cluster goes once its own rows have stopped.

While its class is seen on the trained ground, it goes home. Otherwise rows that come in cycles
would drag each one aside, and leave holes. If one micro-cluster has led the class off that ground,
the others go with it for as long as it has rows. Left behind, they would give their name to the
next class to appear there.
"""

import numpy as np

from firstsight.algorithms.adaptive.constants import OVERDUE
from firstsight.algorithms.adaptive.following import is_overdue, squared_gap
from firstsight.numeric.distance import place
from firstsight.numeric.kernel import Floats, Indices, Points, Records, inlined, kernel

_LEADING, _QUIET = 0.8, 0.1  # Shares of a class's traffic.
_TAKEN_ALONG = 2  # A value of `has_left`.


@kernel
def regroup(
    rows: Records, centres: Floats, lanes: Points, velocities: Points, homes: Floats,
    reaches: Points, totals: Floats, position: int,
) -> bool:  # fmt: skip
    """Returns whether any micro-cluster has moved."""
    leaders, in_place = _whereabouts(rows, centres, homes, reaches, totals, position)
    moved = False
    for k in range(len(homes)):
        cluster = rows[k]
        label = cluster["label"]
        leader = leaders[label]
        is_led = leader >= 0 and rows[leader]["part"] == cluster["part"] > 0
        is_led = is_led and cluster["traffic"] < _QUIET * totals[label]
        is_back = in_place[label] > _QUIET * totals[label] and is_overdue(cluster, totals, position)
        if is_led or is_back or cluster["has_left"] == _TAKEN_ALONG:
            source, at = (centres, leader) if is_led else (homes, k)
            changes = 0
            for f in range(centres.shape[1]):
                changes += centres[k, f] != source[at, f]
            if changes:
                for f in range(centres.shape[1]):
                    centres[k, f], velocities[k, f] = source[at, f], 0
                place(lanes, k, centres[k])
                cluster["has_left"], moved = _TAKEN_ALONG * is_led, True
    return moved


@inlined
def _whereabouts(
    rows: Records, centres: Floats, homes: Floats, reaches: Points, totals: Floats, position: int
) -> tuple[Indices, Floats]:
    """For each label, its leader or -1, and its traffic in place less that which has left.

    Only micro-clusters that are still getting rows count.
    """
    leaders, in_place = np.full(len(totals), -1), np.zeros(len(totals))
    for j in range(len(rows)):
        label, traffic = rows[j]["label"], rows[j]["traffic"]
        if (position - rows[j]["last_seen"]) * traffic >= OVERDUE:
            continue
        in_place[label] += -traffic if rows[j]["has_left"] else traffic
        if rows[j]["has_left"] and traffic > _LEADING * totals[label]:
            leaders[label] = j
            for k in range(len(homes)):
                if rows[k]["label"] == label and squared_gap(centres[j], homes[k]) < reaches[k]:
                    leaders[label] = -1
                    break
    return leaders, in_place
