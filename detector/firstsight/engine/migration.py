"""Reading a saved model of any format, in the terms of the present one."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from firstsight import storage
from firstsight.engine.codebook import Codebook
from firstsight.engine.discovery import Outcome
from firstsight.engine.snapshot import Header
from firstsight.engine.state import Clock
from firstsight.errors import InputError
from firstsight.names import Answer, Link, Names, Report, kind_of, minted
from firstsight.numeric.kernel import Indices
from firstsight.schema import Schema


class _Names(msgspec.Struct):
    labels: list[str]
    trained: int
    serial: int
    merged: dict[str, str]
    answers: dict[str, str]  # Oldest first. The latest answer held for all names merged with it.
    asleep: list[str]


class _Header(msgspec.Struct):
    detector: str
    settings: dict[str, Any]
    model_id: str
    schema: Schema
    clock: dict[str, int]
    names: _Names
    pending: tuple[int, Outcome] | None


class Saved(NamedTuple):
    header: Header
    arrays: storage.Arrays
    is_old: bool  # Whether the algorithm has yet to `upgrade` the arrays that are its own.


def read(data: bytes) -> Saved:
    if storage.version_of(data) != 1:
        return Saved(*storage.unpack(data, Header), is_old=False)
    try:
        return Saved(*_from_format_1(data), is_old=True)
    except (KeyError, TypeError) as error:
        raise InputError(f"is malformed: {error!r}") from None


def _from_format_1(data: bytes) -> tuple[Header, storage.Arrays]:
    old, arrays = storage.unpack(data, _Header)
    clock = Clock(shard=old.clock.pop("partition"), **old.clock)
    arrays = {name.replace("extra/", "own/", 1): array for name, array in arrays.items()}
    for table in ("memory", "pending/edits"):
        if (offsets := arrays.pop(f"{table}/offsets", None)) is not None:
            arrays[f"{table}/sources"] = sources_of(offsets, clock.shard)
    arrays["memory/scores"] = np.full(
        len(arrays["memory/positions"]), np.finfo(np.float32).max, float
    )
    nothing = np.empty((0, old.schema.width), np.float32)
    arrays |= storage.nest(
        profiles=dict.fromkeys(("low", "typical", "high"), nothing),
        taught={"X": nothing.astype(np.float64), "codes": np.empty(0, np.int64)},
    )
    names = _names(old.names, clock)
    if old.settings.get("ask_every"):  # Any micro-cluster that discovery made could be labelled.
        ids = np.concatenate([arrays["clusters/id"], arrays["sleepers/id"]])
        found = ids[ids > clock.trained_clusters].tolist()
        names.asked = {minted("MC", id, clock.shard): False for id in found}
    codebook = Codebook(old.names.labels, old.names.trained, names, old.names.asleep)
    header = Header(
        old.detector, old.settings, "str", old.model_id, old.schema, clock, codebook, old.pending
    )
    return header, arrays


def sources_of(offsets: Indices, partition: int) -> Indices:
    """In format 1, a detector read one partition, and a message held one row."""
    return np.column_stack([np.full_like(offsets, partition), offsets, np.full_like(offsets, -1)])


def _names(old: _Names, clock: Clock) -> Names:
    links = {name: {into: Link(-1, True)} for name, into in old.merged.items()}
    groups = Names(links=links)
    latest = {groups.resolve(pattern): answer for pattern, answer in old.answers.items()}
    names = Names(old.serial, links=links)
    names.answers = {name: Answer(0, latest[groups.resolve(name)]) for name in old.answers}
    order = clock.generation, clock.position, 0
    for label in old.labels:
        if kind_of(label) == "pattern":
            report = Report(order, "asleep" if label in old.asleep else "awake")
            for member in groups.members(label):
                names.found[member], names.reports[member] = 0, {clock.shard: report}
    return names
