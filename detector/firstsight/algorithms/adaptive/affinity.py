"""Whether a group on new ground belongs to a label that the model has already."""

import numpy as np

from firstsight.algorithms.adaptive.constants import INSIDE, JUMP, MARGIN, OVERDUE
from firstsight.algorithms.adaptive.records import AdaptiveSettings, State
from firstsight.engine import NO_LABEL, Clusters
from firstsight.numeric.distance import pairwise, to_lanes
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
        label = int(np.bincount(labels[among][squares[:, among].argmin(axis=1)]).argmax())
        if _is_close(state, settings, squares, labels, label) and (
            label > codebook.trained or (settings.follow_drift and _is_absent(state, label, since))
        ):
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
    return 2 * np.count_nonzero(is_near & (MARGIN**2 * gaps < rivals)) > len(squares)


def _is_absent(state: State, label: int, since: float) -> bool:
    """Whether a class has had no typical row since a position, and some are overdue."""
    table = state.clusters
    is_own = table["label"] == label
    since = min(since, state.clock.position - OVERDUE / (table["peak"][is_own].sum() + 1e-9))
    return not (table["last_typical"][is_own] >= since).any()
