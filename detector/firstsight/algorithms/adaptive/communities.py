"""Weighted graphs, and their communities."""

from typing import NamedTuple

import numpy as np

from firstsight.numeric.kernel import Floats, Indices, kernel

_SWEEPS = 3  # More change little, and each costs as much as the first.


class Edges(NamedTuple):
    """Each pair of linked nodes, once."""

    sources: Indices
    targets: Indices
    weights: Floats


@kernel
def communities(sources: Indices, targets: Indices, weights: Floats, nodes: int) -> np.ndarray:
    """Each node's community of a few dozen, named by one of its nodes.

    This is the first level of the Louvain method: each node in turn moves to the community that
    gains most modularity.
    """
    ends, degrees, total = np.zeros(nodes + 1, np.uint32), np.zeros(nodes), 1e-30
    for e in range(len(weights)):
        for node in (sources[e], targets[e]):
            degrees[node] += weights[e]
            ends[node] += 1
            total += weights[e]
    for node in range(nodes):
        ends[node + 1] += ends[node]
    # Filling each node's list from its end leaves `ends` holding where each list starts.
    others, links = np.zeros(ends[nodes], np.uint32), np.zeros(ends[nodes])
    for e in range(len(weights)):
        for node, other in ((sources[e], targets[e]), (targets[e], sources[e])):
            ends[node] -= 1
            others[ends[node]], links[ends[node]] = other, weights[e]

    community, volumes, pull = np.zeros(nodes, np.uint32), np.zeros(nodes), np.zeros(nodes)
    for node in range(nodes):
        community[node], volumes[node] = node, degrees[node]
    for _ in range(_SWEEPS):
        for node in range(nodes):
            start, stop = np.uint64(ends[node]), np.uint64(ends[node + 1])
            for at in range(start, stop):
                pull[community[others[at]]] += links[at]
            best, chance = community[node], degrees[node] / total
            volumes[best] -= degrees[node]
            most = pull[best] - chance * volumes[best] + 1e-12
            for at in range(start, stop):
                candidate = community[others[at]]
                gain = pull[candidate] - chance * volumes[candidate]
                best, most, pull[candidate] = candidate if gain > most else best, max(gain, most), 0
            volumes[best] += degrees[node]
            community[node] = best
    return community


@kernel
def contract(
    sources: Indices, targets: Indices, weights: Floats, group: Indices
) -> tuple[Indices, Indices, Floats]:
    """The edges between groups of nodes. Those within a group become one edge to itself."""
    size = len(weights)
    lows, highs, sums = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size)
    # The edges that start at each group are chained, since it has few. Links count from 1.
    latest, earlier, count = np.zeros(len(group), np.int64), np.zeros(size, np.int64), 0
    for e in range(size):
        a, b = group[sources[e]], group[targets[e]]
        low, high = min(a, b), max(a, b)
        edge = latest[low] - 1
        while edge >= 0 and highs[edge] != high:
            edge = earlier[edge] - 1
        if edge < 0:
            edge, lows[count], highs[count], earlier[count] = count, low, high, latest[low]
            count += 1
            latest[low] = count
        sums[edge] += weights[e]
    return lows[:count], highs[:count], sums[:count]
