"""Telling a class from noise, which also lies where training had no rows."""

from functools import cached_property

import numpy as np

from firstsight.algorithms.adaptive.constants import CONTRAST, WIDEST
from firstsight.algorithms.adaptive.covering import SMALLEST
from firstsight.algorithms.adaptive.graph import View
from firstsight.algorithms.adaptive.ground import Ground
from firstsight.algorithms.adaptive.records import SAMPLER, State
from firstsight.engine import NO_LABEL, Clusters
from firstsight.numeric.kernel import Floats, Indices, Mask

_APART = 1.25  # Rows are apart if they are `far`, to this power, by their own size.


class Noise:
    """Tests for rows on new ground. Each takes their indices in the ground."""

    def __init__(self, state: State, least: int, view: View, ground: Ground) -> None:
        self._state, self._least, self._view, self._ground = state, least, view, ground
        self._limits, self._counts = state.own.thresholds, ground.nodes["count"]
        # Twice a radius holds this many times the volume, so noise is tight only in few dimensions.
        self._volume = 2 ** min(self._limits.dimension, 30)

    def is_apart(self, members: Indices) -> bool:
        """Whether rows are far from the model even by their own size, as no heavy tail is."""
        ground, least = self._ground, max(self._least, self._counts[members].sum() / 2)
        members = members[ground.is_far[members]]
        if self._counts[members].sum() < least:
            return False
        variance = self._view.points[ground.members[members]].var(axis=0).sum()
        return bool(ground.distances[members].mean() ** 2 > self._limits.far**_APART * variance)

    def rates(self, members: Indices, cells: Indices) -> Floats:
        """Each cell's share of the stream: since it began or, if that is more, of late."""

        def surely(counts: np.ndarray) -> Floats:
            """Counts less two standard deviations, so that a few rows say little."""
            return np.asarray(np.maximum(np.sqrt(counts) - 1, 0.1) ** 2)

        nodes = self._ground.nodes[members]
        counts, fresh = (np.bincount(cells, nodes[column]) for column in ("count", "fresh"))
        ages = self._state.clock.position - nodes["position"]
        spans = 2 * np.bincount(cells, nodes["count"] * ages) / counts
        of_late = surely(fresh) / self._view.graph.records["fresh"].sum()
        return np.asarray(np.minimum(np.maximum(surely(counts) / spans, of_late), 1))

    def sound(
        self, members: Indices, cells: Indices, added: Clusters, kin: Clusters, is_new: bool
    ) -> Mask:
        """Which cells are more than noise. `kin` has the label's other micro-clusters.

        Noise gathers round any label, but at a far lower rate than the label's own rows, and no
        one cell holds much of it. Rows that are new to their label must also stand out as a whole.
        """
        rates = added["traffic"]
        busiest = max(rates.max(), kin["peak"].max(initial=0))
        elsewhere = self._state.own.sampler.view(SAMPLER)[0]["usual"] - rates.sum()
        if elsewhere > busiest and not self.is_apart(members):
            busiest = elsewhere
        is_dense: Mask = (1 + self._volume) * rates >= busiest
        if is_new and is_dense.any() and not self._stands_out(members[is_dense[cells]]):
            return np.zeros_like(is_dense)
        return is_dense & (added["count"] >= SMALLEST)

    @cached_property
    def _unknown(self) -> Floats:
        """The rows in each node of the graph that is out of reach, on new ground or not."""
        view, limits = self._view, self._limits
        is_unknown = self._state.memory.scores[view.rows] ** 2 > limits.reach * limits.variance
        is_unknown &= view.rows >= 0
        is_unknown[self._ground.members] = self._ground.labels == NO_LABEL
        return np.where(is_unknown, view.graph.records["count"], 0)

    def _stands_out(self, members: Indices) -> bool:
        """Whether rows are not too wide for a class, and denser than the unknowns around them."""
        ground, limits, counts = self._ground, self._limits, self._counts[members]
        points = self._view.points[ground.members[members]]
        centre = np.average(points, axis=0, weights=counts).astype(np.float32)
        variance = np.average(np.square(points - centre).sum(axis=1), weights=counts)
        if variance > WIDEST**2 * limits.class_variance:
            return False
        outside = self._unknown.copy()
        outside[ground.members[members]] = 0
        (nodes,) = outside.nonzero()
        squares = np.square(self._view.points[nodes] - centre).sum(axis=1)
        around = outside[nodes][squares < 4 * max(2 * variance, limits.variance)].sum()
        return bool(counts.sum() >= self._least + CONTRAST * around / (self._volume - 1))
