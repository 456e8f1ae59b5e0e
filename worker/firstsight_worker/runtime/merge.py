"""Reads a shard's input partitions as one stream, in the order of their timestamps.

A backlog arrives in long runs from one partition at a time. Messages are held until every
partition has been read up to the same time, so that the detector learns in the order in which
things happened. Once it has caught up, it waits for no partition.

The client does not fetch fairly. A broker gives a batch that is over the fetch size only to the
first partition in a request, and librdkafka starts from the same partition whenever its queue has
been full. So each partition has a share of the memory. One that fills its share is not fetched,
which gives the others their turn, and what it brought beyond its share is fetched again later.
"""

import time
from collections import deque
from collections.abc import Mapping
from itertools import filterfalse

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition

from firstsight_worker.kafka.connection import REQUEST_SECONDS, Connection
from firstsight_worker.kafka.reading import is_end, known_end, place
from firstsight_worker.kafka.topics import Topics
from firstsight_worker.runtime.holding import RUN_BYTES, RUN_MESSAGES, Holding, runs
from firstsight_worker.runtime.run import Run, column

HELD_BYTES = 48 << 20  # For all partitions together.
PATIENCE_SECONDS = 1.0  # For a partition that has messages and does not deliver them.
_LIVE_MESSAGES = 2000  # A shard that has caught up may fall this far behind, and still not wait.


class MergedInput:
    def __init__(self, connection: Connection, topics: Topics, offsets: Mapping[int, int]) -> None:
        self.drained = False  # Whether the last call of `take` left nothing that it could give.
        self.ends: dict[int, int] = {}  # Where the broker last said that each partition ends.
        self._topic = topics.examples
        self._reader = connection.reader(
            topics.name,
            max_partition_fetch_bytes=max(32 << 10, (2 << 20) // max(2, len(offsets))),
            queued_max_messages_kbytes=(4 if len(offsets) > 1 else 16) << 10,
        )
        self._next: dict[int, int] = {}  # The offset after the last one that has been kept.
        self._ready: deque[Run] = deque()  # Of a lone partition, which needs no merge.
        self._held = Holding()
        self._new_bytes = 0  # Held since the last release.
        self._paused: set[int] = set()
        self._silent: set[int] = set()  # Not waited for, until they deliver.
        self._live = False  # Whether it has caught up.
        self._progressed = time.monotonic()
        self._run_messages = 8  # Until the size of the messages is known.
        self.add(offsets)

    def add(self, offsets: Mapping[int, int]) -> None:
        """Start reading these partitions at these offsets."""
        # Otherwise the client takes up to a second to look the topic up.
        self._reader.list_topics(self._topic, REQUEST_SECONDS)
        self._next |= offsets
        self._assign(offsets)

    def take(self, timeout: float) -> Run | None:
        """The next messages, if any are ready within the timeout."""
        drained = False
        if not self._has_run:
            consumed = self._reader.consume(self._run_messages, max(0, timeout))
            drained = len(consumed) < self._run_messages
            if messages := self._without_notices(consumed):
                self._receive(messages, drained)
            if self._held.sizes:
                self._release(drained)
        run = None
        if self._has_run:
            run = self._ready.popleft() if self._ready else self._held.take()
            self._progressed = time.monotonic()
        self.drained = drained and not self._has_run
        return run

    @property
    def is_empty(self) -> bool:
        return not (self._has_run or self._held.sizes)

    def has_backlog(self) -> bool:
        """Whether the broker holds much more than has been read."""
        lags = ((self.known_end(p) or offset) - offset for p, offset in self._next.items())
        return sum(lags) > 3 * self._run_messages

    def known_end(self, partition: int) -> int | None:
        return known_end(self._reader, self._topic, partition)

    def close(self) -> None:
        self._reader.close()

    @property
    def _has_run(self) -> bool:
        return bool(self._ready) or self._held.has_run

    def _assign(self, offsets: Mapping[int, int]) -> None:
        self._reader.incremental_assign(
            [TopicPartition(self._topic, *at) for at in offsets.items()]
        )

    def _without_notices(self, consumed: list[Message]) -> list[Message]:
        """Among the messages come notices: of a partition's end for now, or of a failure."""
        if not (notices := list(filter(Message.error, consumed))):
            return consumed
        for notice in notices:
            if (error := notice.error()) and not is_end(error):
                raise KafkaException(error)
            partition, end = place(notice)
            self.ends[partition] = end
        return list(filterfalse(Message.error, consumed))

    def _receive(self, messages: list[Message], drained: bool) -> None:
        is_alone = len(self._next) == 1
        run = _run_of_one_partition(messages) if is_alone else Run.of(messages)
        sizes, reached = run.sizes(), run.next_offsets()
        total = int(sizes.sum())
        # More than a share at once might all be of one partition, and have to be dropped.
        room = np.clip(HELD_BYTES // len(self._next), RUN_BYTES // 8, RUN_BYTES)
        self._run_messages = max(2, min(RUN_MESSAGES, int(room) * len(messages) // total))
        self._next |= reached
        if is_alone:
            self._ready += (run.part(rows.start, rows.stop) for rows in runs(sizes))
            return
        self._silent -= reached.keys()
        if not (self._held.sizes or self._awaited(drained)):
            self._held.add_released(run, sizes)
            return
        if not drained or reached.keys() - self._held.sizes.keys():
            self._progressed = time.monotonic()  # Absent partitions may be next in line.
        self._held.add(run, sizes)
        self._new_bytes += total

    def _release(self, drained: bool) -> None:
        """Let out what can go, and then hold each partition to its share."""
        held, awaited = self._held, self._awaited(drained)
        absent = awaited - held.sizes.keys()
        if absent and drained and time.monotonic() - self._progressed > PATIENCE_SECONDS:
            self._silent |= absent
            awaited -= absent
        is_full = max(held.sizes.values()) > self._share(awaited)
        # A release has a cost for each partition, so it waits until it is worth that.
        if drained or is_full or not awaited or self._new_bytes > RUN_BYTES:
            held.release(awaited)
            self._new_bytes = 0
            self._throttle(self._share(awaited))

    def _awaited(self, drained: bool) -> set[int]:
        """The partitions that have messages on their way."""
        if self._live and drained and not self._paused:
            return set()
        behind = {}
        for partition in self._next.keys() - self._silent:
            read = max(self._next[partition], self.ends.get(partition, 0))
            if (end := self.known_end(partition)) is None:
                behind[partition] = _LIVE_MESSAGES // 2
            elif end > read and drained and self.ends.get(partition) == read:
                self._silent.add(partition)  # The rest is in a transaction that is still open.
            elif end > read:
                behind[partition] = end - read
        self._live = sum(behind.values()) <= (_LIVE_MESSAGES if self._live else 0)
        return set() if self._live else set(behind)

    def _share(self, awaited: set[int]) -> int:
        """The bytes that a partition may hold. Those with more to come share what others leave."""
        others = sum(size for p, size in self._held.sizes.items() if p not in awaited)
        return max(HELD_BYTES // len(self._next), (HELD_BYTES - others) // max(1, len(awaited)))

    def _throttle(self, share: int) -> None:
        """Stop fetching the partitions that are full, and fetch those that are running out."""
        sizes = self._held.sizes
        full = {partition for partition, size in sizes.items() if size > share}
        for partition in full:
            if (dropped := self._held.trim(partition, share)) is not None:
                self._next[partition] = dropped
                self.ends.pop(partition, None)  # It is no longer read to there.
        low = {p: self._next[p] for p in self._paused - full if sizes.get(p, 0) <= share // 4}
        if low:
            self._paused -= low.keys()
            self._assign(low)
        if full := full - self._paused:
            self._paused |= full
            # The client drops what it has fetched of them, too.
            self._reader.incremental_unassign([TopicPartition(self._topic, p) for p in full])


def _run_of_one_partition(messages: list[Message]) -> Run:
    (partition, first), (_, last) = place(messages[0]), place(messages[-1])
    has_gaps = last - first >= len(messages)
    offsets = column(Message.offset, messages) if has_gaps else np.arange(first, last + 1)
    return Run.at(messages, np.full(len(messages), partition), offsets)
