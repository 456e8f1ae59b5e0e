"""Whether a group on new ground belongs to a label that the model has already."""

import numpy as np

from firstsight.algorithms.adaptive.constants import INSIDE, JUMP, MARGIN, OVERDUE
from firstsight.algorithms.adaptive.records import AdaptiveSettings, State
from firstsight.engine import NO_LABEL, Clusters
from firstsight.numeric.distance import nearest, pairwise, to_lanes
from firstsight.numeric.kernel import Indices, Mask, Points


def label_of(
    state: State, settings: AdaptiveSettings, table: Clusters, candidates: Mask, points: Points,
    since: float,
) -> int:  # fmt: skip
    """The label that rows belong to, among those of the `candidates` in `table`, or `NO_LABEL`.

    They must be close to it. A trained class must also have been absent `since` a position. That is
    how drift looks: old ground empties as new ground fills, whereas a new class comes on top of the
    old ones.
    """
    codebook = state.codebook
    squares = np.where(candidates, pairwise(points, table.lanes, len(table)), np.inf)
    labels = codebook.concepts[table["label"]]
    # A class that has drifted may jump back, as when a worn part is replaced.
    if len(left := np.flatnonzero(table["has_left"][: len(state.own.homes)])):
        homes = pairwise(points, to_lanes(state.own.homes[left]), len(left))
        squares, labels = np.hstack([squares, homes]), np.append(labels, labels[left])

    # A class that is absent has a claim even if a pattern, perhaps of its own rows, is nearer.
    for among in (np.arange(len(labels)), np.flatnonzero(labels <= codebook.trained)):
        if not len(among):  # Labelled rows have given all the trained ground to other classes.
            break
        closest = among[squares[:, among].argmin(axis=1)]
        label = int(np.bincount(labels[closest]).argmax())
        if not _is_close(state, settings, squares, labels, label):
            continue
        if label > codebook.trained:
            return label
        witnesses = state.clusters["label"] == label
        if np.mean(closest >= len(table)) > 0.5:  # It has come home, unless it is still away.
            witnesses &= _is_away(state, label)
        if settings.follow_drift and _are_idle(state, witnesses, since):
            return label
    return NO_LABEL


def _is_close(
    state: State, settings: AdaptiveSettings, squares: Points, labels: Indices, label: int
) -> bool:
    """Whether most rows are near a label, and much nearer to it than to any other trained class."""
    limits, is_rival = state.own.thresholds, (labels != label) & (labels <= state.codebook.trained)
    gaps = squares[:, labels == label].min(axis=1)
    rivals = squares[:, is_rival].min(axis=1, initial=np.inf)
    # With no other class to measure against, any flood nearby could pass for the only one.
    radii = JUMP if np.isfinite(rivals).all() else INSIDE
    is_near = gaps - limits.variance < radii**2 * limits.spread / settings.sensitivity
    return bool(np.mean(is_near & (MARGIN**2 * gaps < rivals)) > 0.5)


def _is_away(state: State, label: int) -> Mask:
    """Which micro-clusters are out of reach of all the ground that a class was trained on."""
    table, homes = state.clusters, state.own.homes
    homes = homes[table["label"][: len(homes)] == label]
    squares = nearest(table.centres.astype(np.float32), to_lanes(homes), len(homes))[1]
    return np.asarray(squares > state.own.thresholds.reach * table["radius"] ** 2)


def _are_idle(state: State, which: Mask, since: float) -> bool:
    """Whether micro-clusters have had no typical row since a position, and some are overdue."""
    table = state.clusters
    since = min(since, state.clock.position - OVERDUE / (table["peak"][which].sum() + 1e-9))
    return not (table["last_typical"][which] >= since).any()
