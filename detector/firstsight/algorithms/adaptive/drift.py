"""Measuring how far each trained class has moved, and reporting it."""

import numpy as np

from firstsight.algorithms.adaptive.records import State
from firstsight.engine import Space
from firstsight.engine.explanation import Reference
from firstsight.numeric.distance import pairwise, to_lanes
from firstsight.numeric.kernel import Floats, Indices


def measure(state: State) -> Floats:
    """Each trained class's mean distance from where it was trained, over a class's radius."""
    limits, classes = state.own.thresholds, state.codebook.trained
    labels, traffic, centres, homes = _moves(state)
    lengths = np.linalg.norm(centres - homes, axis=1)
    total = np.bincount(labels, traffic, classes + 1)[1:] + 1e-300
    moved = np.bincount(labels, traffic * lengths, classes + 1)[1:] / total
    return np.asarray(moved / np.sqrt(limits.variance + limits.extent))


def report(state: State, space: Space) -> None:
    """Emit `drifted` when a class has moved by its radius, and again each time that doubles."""
    drift, reported = measure(state), state.own.reported
    reported[drift < 0.5] = 0
    for at in np.flatnonzero(drift >= np.maximum(1, 2 * reported)).tolist():
        reported[at] = drift[at]
        labels, traffic, centres, homes = _moves(state)
        own = labels == at + 1
        now, before = (np.average(p[own], axis=0, weights=traffic[own]) for p in (centres, homes))
        values = space.describe(now)
        features = Reference(state, space, at + 1, before).contrasts(now, values)
        state.emit("drifted", state.codebook.classes[at], centre=values, features=features)


def _moves(state: State) -> tuple[Indices, Floats, Floats, Floats]:
    """For each micro-cluster of a trained class: its label, its traffic, its centre and its home.

    The home of one that was added later is that of the nearest trained one of its class.
    """
    table, homes = state.clusters, state.own.homes
    labels = table["label"]
    later = len(homes) + np.flatnonzero(labels[len(homes) :] <= state.codebook.trained)
    squares = pairwise(table.centres[later].astype(np.float32), to_lanes(homes), len(homes))
    squares = np.where(np.equal.outer(labels[later], labels[: len(homes)]), squares, np.inf)
    has_home = np.isfinite(squares.min(axis=1))
    first = np.flatnonzero(labels[: len(homes)] <= state.codebook.trained)
    rows, origins = np.r_[first, later[has_home]], np.r_[first, squares.argmin(axis=1)[has_home]]
    return labels[rows], table["traffic"][rows] + 1e-30, table.centres[rows], homes[origins]
