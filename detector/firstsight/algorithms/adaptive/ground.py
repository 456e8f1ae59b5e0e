"""New ground: where recent rows are dense and the training rows were not."""

from typing import NamedTuple

import numpy as np

from firstsight.algorithms.adaptive import following
from firstsight.algorithms.adaptive.communities import communities
from firstsight.algorithms.adaptive.constants import EXCESS
from firstsight.algorithms.adaptive.graph import View, is_left_behind
from firstsight.algorithms.adaptive.records import State
from firstsight.engine import NO_LABEL
from firstsight.numeric.kernel import Floats, Indices, Mask, Records


class Ground(NamedTuple):
    """The nodes on new ground, oldest first, as the model now sees them."""

    members: Indices  # Their numbers in the graph.
    nodes: Records
    community: Indices
    owners: Indices  # The nearest micro-cluster.
    distances: Floats
    labels: Indices  # What that micro-cluster calls the node, or `NO_LABEL` beyond its reach.
    names: Indices  # The same, but only well within the reach of one that the stream has made.
    shortfalls: Floats  # The training rows that old ground would have around it, and it lacks.
    is_typical: Mask  # Nearer to a trained micro-cluster than most held-out rows were.
    is_far: Mask


def survey(state: State, view: View) -> tuple[Ground, Indices]:
    """Returns the new ground, and the nodes that drift has left behind."""
    own, table, limits, nodes = state.own, state.clusters, state.own.thresholds, view.graph.records
    community = communities(*view.edges, len(nodes)).astype(np.int64)
    members, crowding = _crowded(state, nodes, community)
    owners, distances = table.nearest(view.points.take(members, 0))
    ratios, is_trained = np.square(distances / table["radius"][owners]), owners < len(own.homes)
    labels = state.codebook.concepts[table["label"][owners]] * (ratios <= limits.reach)
    names = labels * (~is_trained & (ratios**2 <= limits.doubt * limits.reach))
    weights, is_stale = _after_drift(state, view, members, distances, labels != NO_LABEL)
    expected = weights / np.maximum(crowding[labels], 1)
    sizes = np.maximum(np.bincount(community), 1)
    present = (np.bincount(community, nodes["trained"]) / sizes)[community[members]]

    # A class's core is never new. Nor are the rows of a pattern on the move: it follows them by
    # itself, and must not be mixed up with what it passes.
    is_class = table["label"][owners] <= state.codebook.trained
    is_followed = following.is_moving(state)[owners] & (labels != NO_LABEL)
    new = np.flatnonzero(~is_stale & ~np.where(is_class, ratios <= limits.inside, is_followed))
    crowded = Ground(
        members, nodes.take(members), community[members], owners, distances, labels, names,
        expected - EXCESS * present, is_trained & (ratios <= limits.doubt), ratios > limits.far,
    )  # fmt: skip
    return Ground._make(column.take(new) for column in crowded), members[is_stale]


def _crowded(state: State, nodes: Records, community: Indices) -> tuple[Indices, Floats]:
    """The recent nodes in communities that have far more recent rows than training explains.

    It also returns, for each label, how many recent rows one training row explains. That is more
    than usual for a class that floods the stream. As it is a geometric mean over the class's
    training rows, a new class on one side of it hardly raises it.
    """
    first, codes = len(state.own.anchors), len(state.codebook.labels)
    trained, recent = (np.bincount(community, nodes[column]) for column in ("trained", "weight"))
    reference, counts = community[:first], nodes["trained"][:first]
    classes = state.clusters["label"][state.own.anchors]

    usual = (recent.sum() + 1e-9) / (trained.sum() + 1e-9)
    excesses = np.maximum(recent[reference] / trained[reference] / usual, 1)
    logs = np.bincount(classes, counts * np.log(excesses), codes)
    crowding = usual * np.exp(logs / (np.bincount(classes, counts, codes) + 1e-9))
    explained = np.bincount(reference, counts * crowding[classes], len(recent))
    return first + np.flatnonzero((recent >= EXCESS * explained)[community[first:]]), crowding


def _after_drift(
    state: State, view: View, members: Indices, distances: Floats, is_reached: Mask
) -> tuple[Floats, Mask]:
    """What nodes weigh now, and which of them the model has left behind for good.

    The rows in a drifting class's track were dense only while it was nearer to them. So their
    weight falls about as a Gaussian's density has fallen there since.
    """
    nodes, variance = view.graph.records.take(members), state.own.thresholds.deviation_squared
    scores = state.memory.scores[view.rows[members]]
    recession = np.maximum(distances**2 - scores**2, 0) * is_reached / (2 * variance)
    earlier = np.maximum(nodes["weight"] - nodes["fresh"], 0)
    is_stale = is_left_behind(state, distances, scores) & (nodes["fresh"] == 0)
    return nodes["weight"] - earlier * (1 - 1 / (1 + recession) ** 2), is_stale
