"""How micro-clusters follow their rows: each on its own, and each part of a class as a whole."""

import numpy as np

from firstsight.algorithms.adaptive.constants import OVERDUE, RECENT
from firstsight.algorithms.adaptive.records import THRESHOLDS, State
from firstsight.numeric.distance import place
from firstsight.numeric.kernel import Floats, Mask, Points, Records, inlined, kernel

AGEING = 64  # Rows between updates of the traffic.

_SIGNIFICANCE = 8.0  # How far a part's pull must exceed chance, in one dimension, to move it.
_LONG_AGO = 2**16  # Rows over which a peak of traffic fades.
_MOMENTUM = 0.15  # A velocity's gain, over the pace squared. Above 0.25 it would overshoot.
_FRICTION = 0.999  # The share of a velocity that is left after each row.
_LEAST_PULL = 32  # A part's pull is tested once it has the weight of this many rows.


def is_moving(state: State) -> Mask:
    """Which micro-clusters move by their radius within twice `RECENT` rows."""
    table, velocities = state.clusters, velocities_of(state)
    speeds = np.sqrt(np.square(velocities).sum(axis=1)) * table["traffic"]
    return np.asarray(2 * RECENT * speeds > table["radius"])


def velocities_of(state: State) -> Points:
    """A velocity for each micro-cluster, which is 0 for one that has just been added."""
    own, ids = state.own, state.clusters["id"]
    if len(ids) == len(own.ids) and ids[-1] == own.ids[-1]:
        return own.velocities
    places = np.minimum(own.ids.searchsorted(ids), len(own.ids) - 1)
    velocities = own.velocities[places]
    velocities[own.ids[places] != ids] = 0
    return velocities


@inlined
def follow(
    X: Points, i: int, cluster: Records, centre: Floats, velocities: Points, totals: Floats,
    pace: float, is_trained: bool,
) -> None:  # fmt: skip
    """An alpha-beta filter. With a velocity, a micro-cluster does not trail a class that drifts.

    It moves in so far as it carries its label's traffic. Otherwise a new class could drag away
    one corner of an old one, and noise could drag a class that has gone quiet.
    """
    traffic = cluster["traffic"] + 1 / RECENT
    vigour = min(1, 2 * traffic / (cluster["peak"] + 1e-9))
    pace *= traffic / (totals[cluster["label"]] + 1 / RECENT) * vigour**2
    momentum = _MOMENTUM * pace**2
    if not is_trained:
        pace = max(pace, 1 / cluster["count"])
    for f in range(X.shape[1]):
        gap = X[i, f] - centre[f]
        velocity = velocities[f] * _FRICTION + momentum * gap
        velocities[f] = velocity if abs(velocity) > 1e-20 else 0  # Subnormals are slow.
        centre[f] += pace * gap + velocity


@inlined
def pull(
    X: Points, i: int, cluster: Records, centre: Floats, pulls: Floats, totals: Floats
) -> None:
    """A micro-cluster pulls its part by its share in training, however many rows flood it."""
    part = cluster["part"]
    if 0 < part < len(pulls):
        weight = min(
            1, cluster["share"] * totals[cluster["label"]] / (2 * cluster["traffic"] + 1e-9)
        )
        for f in range(X.shape[1]):
            pulls[part, f] += weight * (X[i, f] - centre[f])
        pulls[part, -1] += weight


@kernel
def shift(
    rows: Records, centres: Floats, lanes: Points, homes: Floats, pulls: Floats, measures: Floats,
    totals: Floats, position: int,
) -> bool:  # fmt: skip
    """Move each part as a whole, if its rows pull one way far more than chance would.

    A micro-cluster whose own rows are overdue stays, since nothing says that they have moved.
    """
    thresholds, width, moved = measures.view(THRESHOLDS)[0], centres.shape[1], False
    chance = thresholds["variance"] * (1 + _SIGNIFICANCE / np.sqrt(thresholds["dimension"]))
    for part in range(1, len(pulls)):
        weight, strength = pulls[part, width], 0.0
        if weight < _LEAST_PULL:
            continue
        for f in range(width):
            strength += pulls[part, f] ** 2
        is_drift = strength > chance * weight
        if is_drift:
            moved = True
            for j in range(len(rows)):
                if rows[j]["part"] == part and not is_overdue(rows[j], totals, position):
                    for f in range(width):
                        centres[j, f] += pulls[part, f] / weight
                    place(lanes, j, centres[j])
                    if j < len(homes):
                        reach = thresholds["reach"] * rows[j]["radius"] ** 2
                        rows[j]["has_left"] = squared_gap(centres[j], homes[j]) > reach
        if is_drift or weight > RECENT:
            for f in range(width + 1):
                pulls[part, f] = 0
    return moved


@inlined
def is_overdue(cluster: Records, totals: Floats, position: int) -> bool:
    """Whether a micro-cluster has missed many rows, by its share of its class in training."""
    missed = (position - cluster["last_seen"]) * cluster["share"] * totals[cluster["label"]]
    return bool(missed >= OVERDUE)


@kernel
def age(rows: Records) -> None:
    """Bring each micro-cluster's traffic, and its peak, up to date."""
    for j in range(len(rows)):
        cluster = rows[j]
        cluster["traffic"] = max(
            cluster["traffic"] * (1 - AGEING / RECENT) + cluster["fresh"], 1e-30
        )
        cluster["peak"] = max(cluster["peak"] * (1 - AGEING / _LONG_AGO), cluster["traffic"])
        cluster["fresh"] = 0


@kernel
def traffic_by_label(rows: Records) -> Floats:
    labels = 0
    for j in range(len(rows)):
        labels = max(labels, rows[j]["label"] + 1)
    totals = np.zeros(labels)
    for j in range(len(rows)):
        totals[rows[j]["label"]] += rows[j]["traffic"]
    return totals


@inlined
def squared_gap(a: Floats, b: Floats) -> float:
    total = 0.0
    for f in range(len(a)):
        total += (a[f] - b[f]) ** 2
    return total
