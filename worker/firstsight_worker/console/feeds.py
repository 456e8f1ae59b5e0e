"""The latest messages of the labels and rejects topics."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
from confluent_kafka import Message

from firstsight_worker.control.fleet import Fleet
from firstsight_worker.control.labelling import ControlMessage, describe, subject_of
from firstsight_worker.control.places import Place
from firstsight_worker.control.spans import Tail, seconds
from firstsight_worker.kafka.reading import place, read_spans
from firstsight_worker.runtime.labels import Relay, parse

_KEPT = 100


class Reject(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    reason: str
    detail: str
    preview: str | None = None
    index: int | None = None
    part: int = 0
    time: float = 0

    @property
    def place(self) -> Place:
        return Place(self.partition, self.offset, -1 if self.index is None else self.index)


class Action(NamedTuple):
    """Something that a person has said, and what has come of it."""

    place: Place  # On the labels topic.
    message: ControlMessage
    key: bytes | None
    time: float  # When it was sent or, once it is no longer pending, when that was noticed.
    state: Literal["pending", "applied", "refused"] = "pending"
    refusal: str | None = None

    @property
    def subject(self) -> str:
        return subject_of(self.message)

    @property
    def text(self) -> str:
        return describe(self.message)


class Feeds:
    """One thread calls `update`. Others may read the two lists, which it replaces whole."""

    def __init__(self, fleet: Fleet) -> None:
        self.rejects: Sequence[Reject] = ()  # The newest first.
        self.actions: Sequence[Action] = ()  # The newest last.
        self._fleet, topics = fleet, fleet.topics
        self._tails = {
            topic: Tail(fleet.connection, fleet.reader, topic)
            for topic in (topics.labels, topics.rejects)
        }

    def update(self, now: float) -> None:
        """Call it after the fleet's state has been read, so that no refusal is missed."""
        topics, shards = self._fleet.topics, self._fleet.shards
        rejects = sorted([*self.rejects, *self._new_rejects()], key=lambda r: (r.time, r.place))
        refusals = {each.place: each.detail for each in rejects if each.topic == topics.labels}
        cursors = shards[0].checkpoint.cursors if shards else {}

        def settled(action: Action, time: float) -> Action:
            cursor = cursors.get(f"{topics.labels}:{action.place.partition}", 0)
            if action.state != "pending" or action.place.offset >= cursor:
                return action
            refusal = refusals.get(action.place)
            return action._replace(
                state="refused" if refusal else "applied", refusal=refusal, time=time
            )

        actions = [settled(action, now) for action in self.actions]
        actions += [settled(action, action.time) for action in self._new_actions()]
        self.rejects, self.actions = rejects[-_KEPT:][::-1], actions[-_KEPT:]

    def _new_rejects(self) -> Iterator[Reject]:
        for message in self._latest(self._fleet.topics.rejects):
            with suppress(ValueError, RecursionError):
                reject = msgspec.json.decode(message.value() or b"", type=Reject)
                if not reject.part:
                    yield msgspec.structs.replace(reject, time=seconds(message.timestamp()[1]))

    def _new_actions(self) -> Iterator[Action]:
        for message in self._latest(self._fleet.topics.labels):
            with suppress(ValueError):
                if not isinstance(parsed := parse(message.value()), Relay):
                    time = seconds(message.timestamp()[1])
                    yield Action(Place(*place(message)), parsed, message.key(), time)

    def _latest(self, topic: str) -> Iterator[Message]:
        tail = self._tails[topic]
        if spans := tail.unread():
            each = max(4, 2 * _KEPT // len(spans))  # Half of the offsets may be commit markers.
            yield from read_spans(
                self._fleet.reader, topic, {p: s[-each:] for p, s in spans.items()}
            )
            tail.passed(spans)
