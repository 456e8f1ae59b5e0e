"""Samples in which rare classes count as much as common ones."""

import numpy as np

from firstsight.numeric.kernel import Indices


def balanced_draw(groups: Indices, size: int, rng: np.random.Generator) -> Indices:
    """Up to `size` indices, drawn at random: one of each group, then another of each, and so on."""
    shuffled = rng.permutation(len(groups))
    groups = groups[shuffled]
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return shuffled[np.argsort(ranks, kind="stable")[:size]]
