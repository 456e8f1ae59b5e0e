"""Whether a group on new ground belongs to a label that the model has already."""

import numpy as np

from firstsight.algorithms.adaptive.constants import JUMP, MARGIN, OVERDUE
from firstsight.algorithms.adaptive.records import AdaptiveSettings, State
from firstsight.engine import NO_LABEL, Clusters
from firstsight.numeric.distance import pairwise, to_lanes
from firstsight.numeric.kernel import Mask, Points


def label_of(
    state: State, settings: AdaptiveSettings, table: Clusters, candidates: Mask, points: Points,
    since: float,
) -> int:  # fmt: skip
    """The label that rows belong to, among those of the `candidates` in `table`, or `NO_LABEL`.

    They must be near it, and much nearer to it than to any trained class besides. They may be twice
    as far from a class that has been absent `since` a position. That is how drift looks: old ground
    empties as new ground fills, whereas a new class comes on top of the old ones. It does not hold
    for a lone class, as any flood could then pass for it.
    """
    limits, codebook = state.own.thresholds, state.codebook
    squares = np.where(candidates, pairwise(points, table.lanes, len(table)), np.inf)
    labels = codebook.concepts[table["label"]]
    # A class that has drifted may jump back, as when a worn part is replaced.
    left = np.flatnonzero(table["has_left"][: len(state.own.homes)])
    absent = [code for code in set(labels[left].tolist()) if _is_absent(state, code, since)]
    if absent:
        left = left[np.isin(labels[left], absent)]
        homes = pairwise(points, to_lanes(state.own.homes[left]), len(left))
        squares, labels = np.hstack([squares, homes]), np.append(labels, labels[left])

    label = int(np.bincount(labels[squares.argmin(axis=1)]).argmax())
    if label <= codebook.trained and not settings.follow_drift:
        return NO_LABEL
    gaps = squares[:, labels == label].min(axis=1)
    rivals = squares[:, (labels != label) & (labels <= codebook.trained)].min(1, initial=np.inf)
    is_in_place = label <= codebook.trained and not _is_absent(state, label, since)
    radii = JUMP / 2 if is_in_place or np.isinf(rivals).any() else JUMP
    is_near = gaps - limits.variance < radii**2 * limits.spread / settings.sensitivity
    is_own = 2 * np.count_nonzero(is_near & (MARGIN**2 * gaps < rivals)) > len(points)
    return label if is_own else NO_LABEL


def _is_absent(state: State, label: int, since: float) -> bool:
    """Whether a class has had no typical row since a position, and some are overdue."""
    table = state.clusters
    is_own = table["label"] == label
    since = min(since, state.clock.position - OVERDUE / (table["peak"][is_own].sum() + 1e-9))
    return not (table["last_typical"][is_own] >= since).any()
