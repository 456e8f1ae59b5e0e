"""Which offsets a topic holds, and which of them are new."""

from collections.abc import Mapping

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaException,
    TopicPartition,
)

from firstsight_worker.kafka.connection import TRY_SECONDS, Connection
from firstsight_worker.kafka.reading import ask_leaders
from firstsight_worker.kafka.topics import partition_count
from firstsight_worker.logs import Stop

_LATEST_TIME = 2**37  # In seconds. A producer may set any timestamp, and dates end in 9999.


class Tail:
    """How much of a topic has been read, and what has been added to it since."""

    def __init__(self, connection: Connection, reader: Consumer, topic: str) -> None:
        self._connection, self._reader, self._topic = connection, reader, topic
        self._passed: dict[int, int] = {}

    def unread(self) -> dict[int, range]:
        """The unread offsets of each partition that has any."""
        spans = {}
        for partition, whole in extents(self._connection, self._reader, self._topic).items():
            if (passed := self._passed.get(partition, 0)) > whole.stop:
                raise Stop(f"{self._topic} has been deleted and made again; start this again")
            if span := range(max(whole.start, passed), whole.stop):
                spans[partition] = span
        return spans

    def passed(self, spans: Mapping[int, range]) -> None:
        self._passed |= {partition: span.stop for partition, span in spans.items()}


def extents(connection: Connection, reader: Consumer, topic: str) -> dict[int, range]:
    """The offsets that each partition holds. It takes two requests, however many there are."""
    if not (count := partition_count(connection, topic)):
        return {}

    def ask(edge: int) -> list[int]:
        wanted = [TopicPartition(topic, partition, edge) for partition in range(count)]
        found = reader.offsets_for_times(wanted, TRY_SECONDS)
        for error in filter(None, (each.error for each in found)):
            raise KafkaException(error)
        return [each.offset for each in found]

    firsts, ends = ask_leaders(reader, topic, lambda: (ask(OFFSET_BEGINNING), ask(OFFSET_END)))
    return dict(enumerate(map(range, firsts, ends, strict=True)))


def seconds(milliseconds: int) -> float:
    """A Kafka timestamp as a Unix time that can be shown."""
    return min(max(milliseconds / 1000, 0), _LATEST_TIME)
