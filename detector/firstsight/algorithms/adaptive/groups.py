"""The groups of rows on new ground, each of which should be one label's."""

from typing import NamedTuple

import numpy as np

from firstsight.algorithms.adaptive.communities import Edges, contract
from firstsight.algorithms.adaptive.constants import NEIGHBOURS
from firstsight.algorithms.adaptive.graph import View
from firstsight.algorithms.adaptive.ground import Ground
from firstsight.algorithms.adaptive.joining import join
from firstsight.engine import NO_LABEL
from firstsight.numeric.kernel import Floats, Indices
from firstsight.numeric.kmeans import renumber


class Group(NamedTuple):
    members: Indices  # Indices into the ground, oldest first.
    name: int  # The name that a quarter of its rows have, or `NO_LABEL`.
    others: list[int]  # The other names of which it holds most rows.
    evidence: float  # That training did not miss it by chance, roughly in standard deviations.


def find(view: View, ground: Ground, least: int) -> list[Group]:
    """The groups that have `least` rows. Those with the most rows of their name come first."""
    nodes = ground.nodes
    if nodes["count"].sum() < least:
        return []
    community = renumber(ground.community)
    count = int(community.max()) + 2  # All the old ground is one more community.
    of_node = np.full(len(view.points), count - 1)
    of_node[ground.members] = community
    edges, (names, votes) = Edges(*contract(*view.edges, of_node)), _votes(ground, community, count)
    sizes = np.bincount(community).astype(np.float64)
    ages = np.bincount(community, nodes["seen"].max() + 1 - nodes["mean"]).astype(np.float64)

    group, named = join(*edges, votes, sizes, ages)
    group_of = group[community]
    evidence = _evidence(ground, group_of, edges, count)
    holds = (votes >= least) & (2 * votes > votes.sum(axis=0))
    holds[:, 0] = holds[np.arange(count), named] = False
    large = np.flatnonzero(np.bincount(group_of, nodes["count"]) >= least)
    large = large[np.argsort(-votes[large, named[large]] * (named[large] > 0), kind="stable")]
    order = np.argsort(group_of, kind="stable")
    bounds = [0, *np.cumsum(np.bincount(group_of)).tolist()]
    return [
        Group(order[bounds[at] : bounds[at + 1]], name, names[holds[at]].tolist(), evidence[at])
        for at, name in zip(large.tolist(), names[named[large]].tolist(), strict=True)
    ]


def _votes(ground: Ground, community: Indices, count: int) -> tuple[Indices, Floats]:
    """The names on the ground, `NO_LABEL` first, and each community's rows with each of them."""
    is_used = np.bincount(ground.names) > 0
    is_used[NO_LABEL] = True
    names, columns = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[ground.names]
    cells = community * len(names) + columns
    votes = np.bincount(cells, ground.nodes["weight"], count * len(names))
    return names, np.asarray(votes, np.float64).reshape(count, -1)


def _evidence(ground: Ground, group_of: Indices, edges: Edges, count: int) -> Floats:
    """The training rows that each group lacks, against its size and its links to the outside.

    Communities that lack them by chance are as well linked to the outside as within. A node's near
    copies count as links within.
    """
    weights, is_within = ground.nodes["weight"], edges.sources == edges.targets
    copies = np.bincount(group_of, np.maximum(weights - 1, 0), count)
    within = copies + np.bincount(edges.sources, 2 * edges.weights * is_within, count)
    outward = sum(np.bincount(ends, edges.weights * ~is_within, count) for ends in edges[:2])
    cohesion = np.maximum(within - outward, 0) / (within + outward + 1e-30)
    # Half of a class's own rows are typical of it, however many come. A group has under a third.
    is_unlike = np.bincount(group_of, weights * (1 - 3 * ground.is_typical), count) > 0
    shortfalls = np.bincount(group_of, ground.shortfalls, count) * is_unlike
    sizes = np.bincount(group_of, None, count)
    return np.asarray(cohesion * shortfalls / np.sqrt(sizes + NEIGHBOURS))
