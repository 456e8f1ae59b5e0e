"""The ensemble's answer for each row."""

import numpy as np

from firstsight.algorithms.ensembles.trees import leaf_code, roots_of
from firstsight.algorithms.hyperspheres import nearest_holder
from firstsight.engine import NO_LABEL
from firstsight.numeric.distance import measure_one, scratch
from firstsight.numeric.kernel import Floats, Indices, Points, Records, kernel


@kernel
def classify(
    X: Points, rows: Records, lanes: Points, nodes: Indices, splits: Floats, labels: int,
    by_class: bool, position: int, budget: int, learn: bool,
    codes: Indices, scores: Floats, thresholds: Floats,
) -> int:  # fmt: skip
    """A voter is a member, or with `by_class` all the pseudopoints of one class."""
    voters, count = np.zeros(len(rows), np.int64), 1
    for j in range(len(rows)):
        if rows[j]["member"]:
            voters[j] = rows[j]["label"] if by_class else rows[j]["member"]
            count = max(count, voters[j] + 1)
    knows = np.zeros((1 if by_class else count, labels), np.bool_)
    for j in range(0 if by_class else len(rows)):
        knows[voters[j], rows[j]["label"]] = True
    roots, squared = roots_of(nodes, count), scratch(lanes)
    nearest, votes = np.empty(count, np.int64), np.empty(count, np.int64)
    inside = np.empty(count, np.bool_)

    for i in range(len(X)):
        measure_one(X, i, lanes, len(rows), squared)
        best = _survey(squared, rows, voters, nearest, inside)
        if best < 0:
            best = nearest_holder(squared, rows)
            is_held = squared[0, best] <= rows[best]["radius"] ** 2
            codes[i] = rows[best]["label"] if is_held else NO_LABEL
        elif by_class:
            codes[i] = _nearest_class(squared, nearest, inside)
        else:
            for member in range(1, count):
                if nearest[member] >= 0 and roots[member] >= 0:
                    votes[member] = leaf_code(X, i, nodes, splits, roots[member])
                elif nearest[member] >= 0:
                    votes[member] = rows[nearest[member]]["label"]
            codes[i] = _majority(squared, nearest, inside, votes, knows)
        scores[i], thresholds[i] = np.sqrt(np.float64(squared[0, best])), rows[best]["radius"]
        if codes[i] == NO_LABEL:
            budget -= 1
            if not budget:
                return i + 1
        elif learn:
            rows[best]["last_seen"] = position + i
    return len(X)


@kernel
def _survey(
    squared: Points, rows: Records, voters: Indices, nearest: Indices, inside: np.ndarray
) -> int:
    """Find each voter's nearest pseudopoint, and whether any of its own holds the row.

    Returns the nearest pseudopoint that holds the row, or -1 for an outlier.
    """
    holder = -1
    for voter in range(len(nearest)):
        nearest[voter], inside[voter] = -1, False
    for j in range(len(rows)):
        voter = voters[j]
        if not voter:
            continue
        if nearest[voter] < 0 or squared[0, j] < squared[0, nearest[voter]]:
            nearest[voter] = j
        if squared[0, j] <= rows[j]["radius"] ** 2:
            inside[voter] = True
            if holder < 0 or squared[0, j] < squared[0, holder]:
                holder = j
    return holder


@kernel
def _nearest_class(squared: Points, nearest: Indices, inside: np.ndarray) -> int:
    """CLAM: of the classes that hold the row, the one with the nearest pseudopoint."""
    winner, least = 0, np.inf
    for code in range(len(nearest)):
        if inside[code] and squared[0, nearest[code]] < least:
            winner, least = code, squared[0, nearest[code]]
    return winner


@kernel
def _majority(
    squared: Points, nearest: Indices, inside: np.ndarray, votes: Indices, knows: np.ndarray
) -> int:
    """ECSMiner: the commonest vote. A tie goes to the member with the nearest pseudopoint.

    A member abstains on an outlier of its own that another takes for a class it never saw.
    """
    for member in range(len(nearest)):
        for other in range(len(nearest)):
            if not inside[member] and inside[other] and not knows[member, votes[other]]:
                nearest[member] = -1
    winner, most, least = 0, 0, np.inf
    for member in range(len(nearest)):
        if nearest[member] >= 0:
            tally, gap = 0, squared[0, nearest[member]]
            for other in range(len(nearest)):
                tally += nearest[other] >= 0 and votes[other] == votes[member]
            if tally > most or (tally == most and gap < least):
                winner, most, least = votes[member], tally, gap
    return winner
