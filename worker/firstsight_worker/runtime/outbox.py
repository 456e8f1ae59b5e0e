"""A transactional producer. All that it sends is seen together, or never."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import repeat

import msgspec
from confluent_kafka import KafkaException
from firstsight import Event

from firstsight_worker.kafka.connection import REQUEST_SECONDS, TRY_SECONDS, produce, produce_all
from firstsight_worker.kafka.errors import patiently, timed_out
from firstsight_worker.kafka.reading import place
from firstsight_worker.kafka.topics import Role, Shape
from firstsight_worker.logs import log
from firstsight_worker.monitoring.caps import MAX_FOUND
from firstsight_worker.runtime.batch import Decisions, Refusal
from firstsight_worker.runtime.checkpoint import RECORD_BYTES, Counts
from firstsight_worker.runtime.config import Config

LAYOUT = "layout"  # The owner of the transactions that change the layout. Others are shards.

_COMMIT_SECONDS = 25.0  # Time for a new leader to be elected, within the transaction's timeout.
_ABORT_SECONDS = 1.0


class Rejected(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A message that could not be used. In JSON, `key` and `value` are its bytes in base64."""

    topic: str
    partition: int
    offset: int
    index: int | None = None  # Of one row of an Arrow message. `value` is then that row as JSON.
    reason: str
    detail: str
    preview: str
    key: bytes | None
    value: bytes | None
    part: int  # One too large for the rejects topic comes in several, whose bytes join up.
    parts: int


class Outbox:
    def __init__(self, config: Config, owner: int | str, shapes: Mapping[Role, Shape]) -> None:
        self.is_open = False
        self._topics, self._shapes = config.topics, shapes
        self._producer = config.connection.producer(
            f"{config.topics.name}-{owner}",
            linger_ms=50,  # A commit cuts it short.
            queue_buffering_max_kbytes=32 << 10,
        )

    def fence(self, check: Callable[[], None]) -> None:
        """Shut out the last producer of this owner, and end its transaction.

        It works in short tries, between which `check` may raise to give up.
        """
        topics = self._topics
        for topic in (topics.decisions, topics.patterns, topics.rejects, topics.state):
            # Otherwise its first message waits up to a second for the client to look it up.
            patiently(partial(self._producer.list_topics, topic, TRY_SECONDS), topic)
            check()
        for tries_left in reversed(range(int(REQUEST_SECONDS))):
            check()
            try:
                self._producer.init_transactions(1.0)
                break
            except KafkaException as error:
                if not (tries_left and error.args[0].retriable()):
                    raise

    def decisions(self, decisions: Decisions) -> None:
        self._begin()
        values, inputs = decisions
        where = (inputs.partitions % self._shapes["decisions"].partitions).tolist()
        messages = zip(repeat(self._topics.decisions), values, inputs.keys, where)
        if any(inputs.headers):
            for message, headers in zip(messages, inputs.headers, strict=True):
                produce(self._producer, *message, headers=headers or [])
        else:
            produce_all(self._producer, messages)

    def events(self, events: Iterable[Event], counts: Counts) -> None:
        for event in events:
            value = msgspec.json.encode(event.abridged(RECORD_BYTES))
            # One partition gives every reader the same order of events.
            self._send(self._topics.patterns, value, event.pattern.encode(), 0)
            counts.events[event.type] = counts.events.get(event.type, 0) + 1
            if event.type == "new":
                found = [*counts.found.items(), (event.pattern, time.time())]
                counts.found = dict(found[-MAX_FOUND:])
                log.info("shard %d: new pattern %s", event.shard, event.pattern)

    def reject(self, refusal: Refusal, counts: Counts) -> None:
        """Forward an example or a label that cannot be used."""
        message, reason, detail, index, row = refusal
        topic, (partition, offset) = message.topic() or self._topics.examples, place(message)
        is_label = topic == self._topics.labels
        by_reason = counts.labels_refused if is_label else counts.rejects.setdefault(partition, {})
        by_reason[reason] = count = by_reason.get(reason, 0) + 1
        if str(count).rstrip("0") == "1":  # The first, the tenth, the hundredth...
            line = "reject %d for %s, at %d:%d of %s: %s"
            log.warning(line, count, reason, partition, offset, topic, detail)

        shape, whole = self._shapes["rejects"], row or message.value()
        room = (min(shape.message_bytes, 4 << 20) - (16 << 10)) * 3 // 4
        parts = list(_in_parts(message.key(), whole, room))
        for part, (key, value) in enumerate(parts):
            rejected = Rejected(
                topic=topic,
                partition=partition,
                offset=offset,
                index=index,
                reason=reason,
                detail=detail,
                preview=(whole or b"")[:200].decode(errors="replace"),
                key=key,
                value=value,
                part=part,
                parts=len(parts),
            )
            where = partition % shape.partitions
            self._send(self._topics.rejects, msgspec.json.encode(rejected), None, where)

    def relay(self, value: bytes) -> None:
        self._send(self._topics.labels, value, None, 0)

    def state(self, shard: int, key: bytes, value: bytes | None) -> None:
        self._send(self._topics.state, value, key, shard)

    def commit(self) -> None:
        # The commit would flush too, but if it timed out there, `close` could not abort.
        if unsent := self._producer.flush(_COMMIT_SECONDS):
            raise timed_out(f"{unsent:,} messages were not acknowledged")
        self._producer.commit_transaction(_COMMIT_SECONDS)
        self.is_open = False

    def close(self) -> None:
        """Drop what is uncommitted. If the abort fails, the next owner's `fence` ends it."""
        if self.is_open:
            # librdkafka can crash if it is destroyed while adding a partition to a transaction.
            # Even an abort that times out stops it from adding any.
            with suppress(KafkaException):
                self._producer.abort_transaction(_ABORT_SECONDS)
        self._producer.purge(blocking=False)
        del self._producer

    def _send(self, topic: str, value: bytes | None, key: bytes | None, partition: int) -> None:
        self._begin()
        produce(self._producer, topic, value, key, partition)

    def _begin(self) -> None:
        if not self.is_open:
            self._producer.begin_transaction()
            self.is_open = True


def _in_parts(
    key: bytes | None, value: bytes | None, room: int
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """The key and then the value, cut into pieces of `room` bytes in all."""
    length = len(key or b"")
    for start in range(0, max(1, length + len(value or b"")), room):
        first, last = max(0, start - length), max(0, start + room - length)
        yield key and key[start : start + room], value and value[first:last]
