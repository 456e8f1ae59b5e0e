"""Joining the communities on new ground into groups, each of which should be one label's."""

from typing import NamedTuple

import numpy as np

from firstsight.algorithms.adaptive.communities import Edges, contract
from firstsight.algorithms.adaptive.constants import LINKED, LOYALTY, NEIGHBOURS
from firstsight.algorithms.adaptive.graph import View
from firstsight.algorithms.adaptive.ground import Ground
from firstsight.engine import NO_LABEL
from firstsight.numeric.kernel import Floats, Indices, kernel
from firstsight.numeric.kmeans import renumber

_ALWAYS = 0.06  # This share of links joins two communities, whatever speaks against it.


class Group(NamedTuple):
    members: Indices  # Indices into the ground, oldest first.
    name: int  # The name that a quarter of its rows have, or `NO_LABEL`.
    others: list[int]  # The other names of which it holds most rows.
    evidence: float  # That training did not miss it by chance, in standard deviations or so.


def find(view: View, ground: Ground, least: int) -> list[Group]:
    """The groups that have `least` rows. Those with the most rows of their name come first."""
    nodes = ground.nodes
    if nodes["count"].sum() < least:
        return []
    community, is_named = renumber(ground.community), np.bincount(ground.names) > 0
    is_named[NO_LABEL] = True
    names, columns = np.flatnonzero(is_named), (np.cumsum(is_named) - 1)[ground.names]
    count = int(community.max()) + 2  # All the old ground is one more community.
    of_node = np.full(len(view.points), count - 1)
    of_node[ground.members] = community
    tally = np.bincount(community * len(names) + columns, nodes["weight"], count * len(names))
    votes = np.asarray(tally, np.float64).reshape(count, -1)
    sources, targets, weights = contract(*view.edges, of_node)
    ages = nodes["seen"].max() + 1 - nodes["mean"]
    sums = (np.bincount(community, values).astype(np.float64) for values in (None, ages))
    group, named = _join(sources, targets, weights, votes, *sums)
    group_of = group[community]
    evidence = _evidence(ground, group_of, Edges(sources, targets, weights), count)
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


def _evidence(ground: Ground, group_of: Indices, edges: Edges, count: int) -> Floats:
    """The training rows that each group lacks, against its size and its links to the outside.

    Communities that lack them by chance are as well linked to the outside as within. A node's near
    copies count as links within.
    """
    copies = np.bincount(group_of, np.maximum(ground.nodes["weight"] - 1, 0), count)
    is_within = edges.sources == edges.targets
    within = copies + np.bincount(edges.sources, 2 * edges.weights * is_within, count)
    outward = sum(np.bincount(ends, edges.weights * ~is_within, count) for ends in edges[:2])
    cohesion = np.maximum(within - outward, 0) / (within + outward + 1e-30)
    shortfalls = np.bincount(group_of, ground.shortfalls, count)
    # Half of a class's own rows are typical of it, however many of them come.
    shortfalls *= (
        np.bincount(group_of, ground.nodes["weight"] * (1 - 3 * ground.is_typical), count) > 0
    )
    return np.asarray(
        cohesion * shortfalls / np.sqrt(np.bincount(group_of, None, count) + NEIGHBOURS)
    )


@kernel
def _join(
    sources: Indices, targets: Indices, weights: Floats, votes: Floats, sizes: Floats, ages: Floats
) -> tuple[Indices, Indices]:
    """Join the best linked pair of communities, again and again. The last one joins none.

    A pair needs more links if one of the two began later, or if they have different names. `sizes`
    counts their nodes, and `ages` sums the ages of those. All the arguments are changed to describe
    the groups. Returns each community's group, and the column of `votes` that names each group.
    """
    count = len(votes)
    group, named = np.zeros(count, np.int64), np.zeros(count, np.int64)
    volumes = np.zeros(count)
    for at in range(count):
        group[at], named[at] = at, _name(votes[at])
    for e in range(len(weights)):
        volumes[sources[e]] += weights[e]
        volumes[targets[e]] += weights[e]

    while True:
        best, most = -1, 0.0
        for e in range(len(weights)):
            a, b = sources[e], targets[e]
            if a < b < count - 1 and weights[e] > most * min(volumes[a], volumes[b]):
                bar = min(LINKED * (1 + _lateness(sizes, ages, a, b) ** 3), _ALWAYS)
                if named[a] and named[b]:
                    bar = bar / LOYALTY if named[a] == named[b] else min(bar * LOYALTY**2, _ALWAYS)
                if weights[e] > bar * min(volumes[a], volumes[b]):
                    best, most = e, weights[e] / min(volumes[a], volumes[b])
        if best < 0:
            return group, named
        a, b = sources[best], targets[best]
        for column in range(votes.shape[1]):
            votes[a, column], votes[b, column] = votes[a, column] + votes[b, column], 0
        sizes[a], ages[a] = sizes[a] + sizes[b], ages[a] + ages[b]
        volumes[a], named[a] = volumes[a] + volumes[b], _name(votes[a])
        for at in range(count):
            group[at] = a if group[at] == b else group[at]
        _absorb(sources, targets, weights, a, b, count)


@kernel
def _absorb(
    sources: Indices, targets: Indices, weights: Floats, a: int, b: int, count: int
) -> None:
    """Give `a` the edges of `b`. Where both had one to the same end, the second is left empty."""
    edge_to = np.zeros(count, np.int64)  # From 1.
    for e in range(len(weights)):
        low, high = sources[e], targets[e]
        if (low == a) | (low == b) | (high == a) | (high == b):
            other = low if (high == a) | (high == b) else high
            other = a if other == b else other
            sources[e], targets[e] = min(a, other), max(a, other)
            if edge_to[other]:
                weights[edge_to[other] - 1] += weights[e]
                weights[e] = 0
            else:
                edge_to[other] = e + 1


@kernel
def _name(votes: Floats) -> int:
    """The commonest name, if a quarter of the rows have it. The first column is for no name."""
    best, total = 0, votes[0]
    for at in range(1, len(votes)):
        best = at if best == 0 or votes[at] > votes[best] else best
        total += votes[at]
    return best if 4 * votes[best] >= total > 0 else 0


@kernel
def _lateness(sizes: Floats, ages: Floats, a: int, b: int) -> float:
    """How far apart two communities' mean ages are, in standard errors of evenly spread ages.

    The parts of one class begin together, so this tells a second class from a part of the first.
    """
    size, gap = sizes[a] + sizes[b], ages[a] / sizes[a] - ages[b] / sizes[b]
    variance = ((ages[a] + ages[b]) / size) ** 2 / 3
    return float(abs(gap) / np.sqrt(variance * size / (sizes[a] * sizes[b])))
