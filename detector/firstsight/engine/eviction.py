"""Keeping a model under its caps, and reporting the labels that sleep, return or are forgotten."""

from typing import Any

import numpy as np

from firstsight.engine.protocol import Schedule
from firstsight.engine.state import State
from firstsight.names import kind_of, minted, rank
from firstsight.numeric.kernel import Indices, Mask


def evict(state: State[Any], schedule: Schedule) -> None:
    """Past the caps, the micro-clusters longest unused go to sleep, and then are forgotten."""
    if np.count_nonzero(~_is_trained(state, state.clusters["id"])) > schedule.max_clusters:
        stalest = _stalest(state, "clusters", schedule.max_clusters)
        state.sleep(np.isin(state.clusters["id"], stalest))
    if len(state.sleepers) > schedule.max_sleepers:
        state.remove(_stalest(state, "sleepers", schedule.max_sleepers))


def _stalest(state: State[Any], table: str, cap: int) -> Indices:
    """The ids of a table's micro-clusters beyond its cap.

    A class must be recognised however long it was away. So what training made is spared, and so
    is the freshest micro-cluster of every class and named pattern. Neither counts towards the cap.
    """
    rows = getattr(state, table).rows
    rows = rows[np.argsort(-rows["last_seen"], kind="stable")]
    freshest = np.unique(rows["label"], return_index=True)[1]
    spared = _is_trained(state, rows["id"])
    spared[freshest] |= state.codebook.known[rows["label"][freshest]]
    ids: Indices = rows["id"][~spared][cap:]
    return ids


def _is_trained(state: State[Any], ids: Indices) -> Mask:
    return (ids > 0) & (ids <= state.clock.trained_clusters)


def in_use(state: State[Any], schedule: Schedule) -> Mask:
    """Which of `state.clusters` count as awake."""
    if schedule.asleep_after is None:
        return np.ones(len(state.clusters), np.bool_)
    return np.asarray(state.clusters["last_seen"] >= state.clock.position - schedule.asleep_after)


def report_activity(state: State[Any], schedule: Schedule) -> None:
    """Emit `slept`, `recurred` and `forgotten`. Merged patterns count as one."""
    codebook, origins = state.codebook, state.codebook.legend.origins

    def count(codes: Indices) -> Indices:
        return np.bincount(codes, minlength=len(origins))

    held = count(state.clusters["label"]) + count(state.sleepers["label"]) > 0
    awake = set(origins[count(state.clusters["label"][in_use(state, schedule)]) > 0])
    present, was_asleep = set(origins[held]), set(codebook.asleep)
    if (asleep := present - awake) != was_asleep:
        codebook.asleep = _by_age(asleep)
        for name in _by_age(was_asleep & awake):
            state.emit("recurred", name)
        for name in _by_age(asleep - was_asleep):
            if kind_of(name) == "pattern":
                state.emit("slept", name)

    unused = [c for c in np.flatnonzero(~held).tolist() if kind_of(codebook.labels[c]) == "pattern"]
    for name in _by_age(set(origins[unused]) - present):
        if kind_of(name) == "pattern":
            state.emit("forgotten", name)
            if state.names.state_of(name) == "forgotten":
                state.names.drop(name)
    for code in unused:
        codebook.release(code)
    if len(state.names.asked) > len(state.clusters) + len(state.sleepers):
        _drop_questions(state)


def _drop_questions(state: State[Any]) -> None:
    """Keep only those about micro-clusters that this shard still holds."""
    held = {minted("MC", id, state.clock.shard) for id in state.everything()["id"].tolist()}
    state.names.asked = {name: done for name, done in state.names.asked.items() if name in held}


def _by_age(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: (rank(name), name))
