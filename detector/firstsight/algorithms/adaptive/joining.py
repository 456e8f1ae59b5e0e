"""Joining communities by how well they are linked, when they began and what they are called."""

import numpy as np

from firstsight.algorithms.adaptive.constants import LINKED, LOYALTY, SURELY_LINKED
from firstsight.numeric.kernel import Floats, Indices, kernel


@kernel
def join(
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
                bar = min(LINKED * (1 + _lateness(sizes, ages, a, b) ** 3), SURELY_LINKED)
                if named[a] and named[b]:
                    apart = min(bar * LOYALTY**2, SURELY_LINKED)
                    bar = bar / LOYALTY if named[a] == named[b] else apart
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
