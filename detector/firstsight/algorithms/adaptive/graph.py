"""The graph that links training rows and recent rows to their nearest neighbours.

The *reference* nodes stand for training rows, and come first. The rest are recent rows, oldest
first. A discovery adds only the rows that were kept since the last one.
"""

from typing import NamedTuple

import numpy as np

from firstsight.algorithms.adaptive import intake, neighbours
from firstsight.algorithms.adaptive.communities import Edges
from firstsight.algorithms.adaptive.constants import LONGEST, NEAR_COPY, REFERENCE_NODES
from firstsight.algorithms.adaptive.records import NODE, Graph, State
from firstsight.numeric.kernel import Floats, Indices, Mask, Points, Records, kernel
from firstsight.numeric.kmeans import moments


class View(NamedTuple):
    """The graph as one discovery sees it."""

    graph: Graph
    edges: Edges
    points: Points
    rows: Indices  # Each node's index in the short-term memory, or -1 in the reference.


def start(points: Points, variance: float) -> tuple[Indices, Graph]:
    """A graph of as many training rows as it has room for. Returns each node's row too."""
    node_of = neighbours.extend(points, 0, *neighbours.blank(len(points)), NEAR_COPY * variance)
    leaders = np.flatnonzero(node_of == np.arange(len(points)))
    taken = np.append(leaders, len(points))[: REFERENCE_NODES + 1]
    leaders, (nearest, squares) = taken[:-1], neighbours.blank(len(taken) - 1)
    neighbours.extend(points[leaders], 0, nearest, squares, -1.0)
    nodes = np.zeros(len(leaders), NODE)
    nodes["position"] = nodes["seen"] = -1
    nodes["trained"] = np.bincount(node_of[: taken[-1]])[leaders]
    return leaders, Graph(nodes.view(np.float64), nearest, squares)


def update(state: State, room: int) -> View:
    """Add the newly kept rows, in place of the nodes that have been longest without a row."""
    own, memory, limits = state.own, state.memory, state.own.thresholds
    old, first = own.graph, len(own.anchors)
    fresh = np.flatnonzero(memory.positions > old.records["seen"].max(initial=-1))
    owners, distances = state.clusters.nearest(memory.points[fresh])
    is_current = ~is_left_behind(state, distances, memory.scores[fresh])
    is_far = np.square(memory.scores[fresh] / state.clusters["radius"][owners]) > limits.far
    fresh, is_far = fresh[is_current], is_far[is_current]
    places = memory.find(old.records["position"].astype(np.int64))
    recent, spare = np.flatnonzero(places >= 0), max(room - len(fresh), 0)
    if len(recent) > spare:
        seen = old.records["seen"][recent]
        recent = recent[seen > np.partition(seen, -spare - 1)[-spare - 1]]
    kept = np.concatenate([np.arange(first), recent])
    rows = np.concatenate([places[kept], fresh])

    # The reference moves with its micro-clusters, so drift that they follow is not new ground.
    points = np.empty((len(rows), memory.points.shape[1]), np.float32)
    np.add(own.reference, _places(state)[own.anchors], points[:first])
    memory.points.take(rows[first:], 0, points[first:], "clip")
    nearest, squares = neighbours.select(old.nearest, old.squares, kept, len(fresh))
    node_of = neighbours.extend(points, len(kept), nearest, squares, NEAR_COPY * limits.variance)

    nodes = np.zeros(len(rows), NODE)
    old.records.take(kept, 0, nodes[: len(kept)], "clip")
    nodes["weight"] *= room / (room + len(fresh))
    nodes["fresh"], nodes["position"][len(kept) :] = 0, memory.positions[fresh]
    _count(nodes, node_of, np.where(is_far, intake.far_weight(own.sampler), 1))

    leaders = np.flatnonzero(nodes["count"] + nodes["trained"])
    nodes, (nearest, squares) = nodes.take(leaders), neighbours.select(nearest, squares, leaders, 0)
    edges = Edges(*_weigh(nearest, squares, nodes, LONGEST**2 * limits.reach * limits.variance))
    graph = Graph(nodes.view(np.float64), nearest, squares)
    return View(graph, edges, points.take(leaders, 0), rows[leaders])


def is_left_behind(state: State, distances: Floats, scores: Floats) -> Mask:
    """Whether the model has moved away from rows, given their distances now and when they came."""
    return np.asarray(distances - scores > np.sqrt(state.own.thresholds.deviation_squared / 2))


def _places(state: State) -> Points:
    """Where each trained micro-cluster's reference nodes are anchored.

    They move with its part of the class. They follow the micro-cluster itself only where that has
    strayed by over a radius, since micro-clusters also jostle while the class stays still.
    """
    homes = state.own.homes
    moves = (state.clusters.centres[: len(homes)] - homes).astype(np.float32)
    parts, radii = (state.clusters[column][: len(homes)].copy() for column in ("part", "radius"))
    shared = moments(moves, parts)[1].astype(np.float32)[parts]
    has_strayed = np.square(moves - shared).sum(axis=1) > radii**2
    shared[has_strayed] = moves[has_strayed]
    return np.asarray(homes.astype(np.float32) + shared)


@kernel
def _count(nodes: Records, node_of: Indices, weights: Floats) -> None:
    """Add the last rows, which have these weights, to their nodes."""
    for at in range(len(weights)):
        row = len(nodes) - len(weights) + at
        node = nodes[node_of[row]]
        node["seen"] = nodes[row]["position"]
        node["weight"] += weights[at]
        node["mean"] += (node["seen"] - node["mean"]) * weights[at] / node["weight"]
        node["count"] += 1
        node["fresh"] += 1


@kernel
def _weigh(
    nearest: Indices, squares: Points, nodes: Records, longest: float
) -> tuple[Indices, Indices, Floats]:
    """Link neighbours, by the Jaccard similarity of their lists.

    An edge weighs double if each end lists the other, and more if its ends stand for many rows.
    """
    size, k = nearest.shape
    masses, marks = np.zeros(size), np.zeros(size + 1, np.int64)
    for i in range(size):
        masses[i] = np.sqrt(np.sqrt(nodes[i]["weight"] + nodes[i]["trained"]))
    sources, targets = np.zeros(size * k, np.int64), np.zeros(size * k, np.int64)
    weights, count = np.zeros(size * k), 0
    for i in range(size):
        for rank in range(k):
            marks[np.uint64(nearest[i, rank] + 1)] = i + 1
        marks[neighbours.NONE + 1] = 0
        for rank in range(k):
            if squares[i, rank] < longest:
                j, others, mutual = np.uint64(nearest[i, rank]), 0, 0
                for theirs in range(k):
                    others += marks[np.uint64(nearest[j, theirs] + 1)] == i + 1
                    mutual += nearest[j, theirs] == i
                shared = others + mutual + 1
                sources[count], targets[count] = i, j
                similarity = shared / (2 * k + 2 - shared)
                weights[count] = similarity * (1 + mutual) * masses[i] * masses[j]
                count += (mutual == 0) | (i < nearest[i, rank])
    return sources[:count], targets[:count], weights[:count]
