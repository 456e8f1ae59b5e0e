"""What people do to patterns. Each action is checked first, and changes nothing if it is refused.

An action's `revision` orders it among all shards' actions. With none, it follows all so far.
"""

from collections.abc import Iterable

import numpy as np

from firstsight.engine.engine import Engine
from firstsight.engine.teaching import class_codes
from firstsight.events import EventType
from firstsight.labels import check_length, class_name
from firstsight.names import MINTED, Names, rank


def label(engine: Engine, pattern: str, answer: object, revision: int | None) -> None:
    """Give a class to a pattern, or to one micro-cluster. No answer takes a pattern's back."""
    state, names, name = engine.state, _names(engine), class_name(answer)
    check_length(name)
    if pattern.startswith("MC-") and MINTED.fullmatch(pattern):
        _label_cluster(engine, pattern, name)
        return
    revision = _latest(names) if revision is None else revision
    if pattern in names.answers and names.answers[pattern].revision > revision:
        return
    for member in names.check_label(pattern, name):
        state.emit("labelled", member, label=name or None, revision=revision)


def merge(engine: Engine, pattern: str, into: str, revision: int | None) -> None:
    names = _names(engine)
    if revision is None or not names.has_applied(pattern, revision):
        _link(engine, "merged", names.check_merge(pattern, into), revision)


def unmerge(engine: Engine, pattern: str, revision: int | None) -> None:
    names = _names(engine)
    if revision is None or not names.has_applied(pattern, revision):
        _link(engine, "unmerged", names.check_unmerge(pattern), revision)


def _link(
    engine: Engine, type: EventType, pairs: Iterable[tuple[str, str]], revision: int | None
) -> None:
    revision = _latest(engine.state.names) if revision is None else revision
    for pattern, into in pairs:
        engine.state.emit(type, pattern, into=into, revision=revision)


def _label_cluster(engine: Engine, cluster: str, name: str) -> None:
    state, (cluster_id, shard) = engine.state, rank(cluster)
    if shard != state.clock.shard:
        return
    state.names.check_label(cluster, name)
    for table in (state.clusters, state.sleepers):
        for row in np.flatnonzero(table["id"] == cluster_id):
            before = state.codebook.labels[table["label"][row]]
            table["label"][row] = class_codes(state, [name])[0]
            state.emit("labelled", before, cluster=cluster, label=name)


def _names(engine: Engine) -> Names:
    """The names, with those of a discovery that is published but has yet to take effect."""
    if findings := engine.pending():
        for event in findings.outcome.events:
            engine.state.record(event)
    return engine.state.names


def _latest(names: Names) -> int:
    links = (link.revision for each in names.links.values() for link in each.values())
    return max([0, *links, *(answer.revision for answer in names.answers.values())])
