"""Reading partitions to their end, or stretches of them."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Mapping

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from firstsight_worker.kafka import errors
from firstsight_worker.kafka.connection import TRY_SECONDS


def read_to_end(
    reader: Consumer,
    topic: str,
    partitions: Iterable[int],
    start: int = 0,
    check: Callable[[], None] | None = None,
    live: bool = True,
) -> Generator[Message]:
    """Every committed record, or if others may be writing (`live`), those from before this call."""
    spans = {}
    for partition in partitions:
        # Asked for "the beginning", a new client takes half a second to look it up.
        first, end = bounds(reader, topic, partition)
        spans[partition] = range(max(start, first), end if live else sys.maxsize)
    yield from read_spans(reader, topic, spans, check)


def read_spans(
    reader: Consumer,
    topic: str,
    spans: Mapping[int, range],
    check: Callable[[], None] | None = None,
) -> Generator[Message]:
    """The committed records at these offsets of each partition, which are all read at once.

    Transaction markers and compaction leave gaps in offsets, so a span's last offset may never
    come. It is then ended by a later record, or by the broker saying that there is no more.
    `check` is called between polls, and may raise to give up.
    """
    left = {partition: span for partition, span in spans.items() if span}
    reader.assign([TopicPartition(topic, p, span.start) for p, span in left.items()])
    heard = time.monotonic()
    reached: dict[int, int] = {}
    try:
        while left:
            if check:
                check()
            for message in reader.consume(1000, 0.005):
                error, (partition, offset) = message.error(), place(message)
                if error and not is_end(error):
                    errors.stop_if_hopeless(KafkaException(error), topic)
                    if not errors.is_passing(error):
                        raise KafkaException(error)
                elif span := left.get(partition):
                    if not error and offset in span:
                        yield message
                    if error or offset + 1 >= span.stop:
                        del left[partition]
                        reader.incremental_unassign([TopicPartition(topic, partition)])
            # Markers are never delivered, but they move the position, so it alone shows progress.
            now = reader.position([TopicPartition(topic, partition) for partition in left])
            if (positions := {at.partition: at.offset for at in now}) != reached:
                heard, reached = time.monotonic(), positions
            elif time.monotonic() - heard > errors.PATIENCE_SECONDS:
                raise errors.timed_out(f"no answer for {topic}")
    finally:
        reader.unassign()


def is_end(error: KafkaError) -> bool:
    return error.code() == KafkaError._PARTITION_EOF


def place(message: Message) -> tuple[int, int]:
    """Its partition and offset, or -1 for an error that has none."""
    partition, offset = message.partition(), message.offset()
    return -1 if partition is None else partition, -1 if offset is None else offset


def bounds(reader: Consumer, topic: str, partition: int) -> tuple[int, int]:
    """The offsets at which a partition begins and ends."""

    def ask() -> tuple[int, int]:
        if found := reader.get_watermark_offsets(TopicPartition(topic, partition), TRY_SECONDS):
            return found
        raise errors.timed_out(f"no answer for {topic}")

    return ask_leaders(reader, topic, ask)


def ask_leaders[Answer](reader: Consumer, topic: str, request: Callable[[], Answer]) -> Answer:
    """Repeat a request to a topic's leaders, looking them up again after each failure."""

    def attempt() -> Answer:
        try:
            return request()
        except KafkaException:
            if refusal := reader.list_topics(topic, TRY_SECONDS).topics[topic].error:
                raise KafkaException(refusal) from None
            raise

    return errors.patiently(attempt, topic)


def known_end(reader: Consumer, topic: str, partition: int) -> int | None:
    """Where a partition ended at the last fetch, if there has been one. It asks no one."""
    _, end = reader.get_watermark_offsets(TopicPartition(topic, partition), cached=True) or (0, -1)
    return end if end >= 0 else None
