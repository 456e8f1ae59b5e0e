"""Reads a shard's input partitions as one stream, in the order of their timestamps.

A backlog arrives in long runs from one partition at a time. Messages are held until every
partition has been read up to the same time, so that the detector learns in the order in which
things happened. Once it has caught up, it waits for no partition.
"""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition
from firstsight.numeric.kernel import Indices

from firstsight_worker.kafka.connection import REQUEST_SECONDS, Connection
from firstsight_worker.kafka.reading import is_end, known_end, place
from firstsight_worker.kafka.topics import Topics
from firstsight_worker.runtime.batch import Run, column

RUN_MESSAGES = 4000  # Each run has a fixed cost, and a longer one saves no more of it.
RUN_BYTES = 4 << 20
HELD_BYTES = 128 << 20  # Beyond this, the partitions that are ahead are not fetched.
PATIENCE_SECONDS = 1.0  # For a partition that has messages and does not deliver them.
_LIVE_MESSAGES = 2000  # A shard that has caught up may fall this far behind, and still not wait.
_MESSAGE_OVERHEAD = 250  # The bytes that Python needs for a message, apart from its value.
_TIME_BITS, _OFFSET_BITS = 42, 21


class _Held(NamedTuple):
    """Messages that wait their turn."""

    slots: Indices
    partitions: Indices
    offsets: Indices
    sizes: Indices
    times: Indices

    def take(self, rows: Indices | slice) -> "_Held":
        return _Held(*(values[rows] for values in self))


class _Shelf:
    """Keeps messages in numbered slots. Sorting the numbers is far cheaper than moving objects."""

    def __init__(self) -> None:
        self._messages = np.empty(0, object)
        self._free = np.empty(0, np.int64)  # A stack, of which the first `_room` count.
        self._room = 0

    def put(self, messages: list[Message]) -> Indices:
        if len(messages) > self._room:
            size = len(self._messages)
            more = np.arange(size, 2 * size + len(messages))
            self._messages = np.append(self._messages, np.empty(len(more), object))
            self._free = np.resize(np.append(self._free[: self._room], more), len(self._messages))
            self._room += len(more)
        self._room -= len(messages)
        slots = self._free[self._room : self._room + len(messages)].copy()
        self._messages[slots] = np.fromiter(messages, object, len(messages))
        return slots

    def remove(self, slots: Indices) -> list[Message]:
        messages: list[Message] = self._messages[slots].tolist()
        self._messages[slots] = None
        self._free[self._room : self._room + len(slots)] = slots
        self._room += len(slots)
        return messages


class MergedInput:
    def __init__(self, connection: Connection, topics: Topics, offsets: Mapping[int, int]) -> None:
        self.drained = False  # Whether the last call of `take` left nothing that it could give.
        self.ends: dict[int, int] = {}  # Where the broker last said that each partition ends.
        self._topic = topics.examples
        self._reader = connection.reader(
            topics.name,
            max_partition_fetch_bytes=max(64 << 10, (2 << 20) // max(2, len(offsets))),
            queued_max_messages_kbytes=16 << 10,
        )
        self._next: dict[int, int] = {}  # The offset after the last one that has been sorted.
        self._ready: deque[Run | _Held] = deque()
        self._shelf = _Shelf()
        self._held: list[_Held] = []
        self._sorted_bytes = self._unsorted_bytes = 0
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
        if not self._ready:
            consumed = self._reader.consume(self._run_messages, max(0, timeout))
            drained = len(consumed) < self._run_messages
            if messages := self._without_notices(consumed):
                self._receive(messages)
            # Sorting costs as much as is held, so it waits for a fair share of new messages.
            plenty = self._unsorted_bytes >= self._sorted_bytes // 6
            if self._held and (drained or plenty):
                self._release(drained)
        run = self._ready.popleft() if self._ready else None
        self.drained = drained and not self._ready
        if isinstance(run, _Held):
            return Run(self._shelf.remove(run.slots), run.partitions, run.offsets)
        return run

    @property
    def is_empty(self) -> bool:
        return not (self._ready or self._held)

    def has_backlog(self) -> bool:
        """Whether the broker holds much more than has been read."""
        lags = ((self.known_end(p) or offset) - offset for p, offset in self._next.items())
        return sum(lags) > 3 * self._run_messages

    def known_end(self, partition: int) -> int | None:
        return known_end(self._reader, self._topic, partition)

    def close(self) -> None:
        self._reader.close()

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

    def _receive(self, messages: list[Message]) -> None:
        sizes = column(len, messages) + _MESSAGE_OVERHEAD
        total = int(sizes.sum())
        self._run_messages = max(2, min(RUN_MESSAGES, RUN_BYTES * len(messages) // total))
        if len(self._next) == 1:
            (partition,), (_, first), (_, last) = (
                self._next,
                place(messages[0]),
                place(messages[-1]),
            )
            has_gaps = last - first >= len(messages)
            offsets = column(Message.offset, messages) if has_gaps else np.arange(first, last + 1)
            self._next[partition] = last + 1
            run = Run(messages, np.full(len(messages), partition), offsets)
            self._ready += (run.part(rows.start, rows.stop) for rows in _runs(sizes))
            return
        if not self._held:
            self._progressed = time.monotonic()
        slots, partitions = self._shelf.put(messages), column(Message.partition, messages)
        offsets = column(Message.offset, messages)
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64)
        self._held.append(_Held(slots, partitions, offsets, sizes, times))
        self._unsorted_bytes += total

    def _release(self, drained: bool) -> None:
        """Queue every held message that no message still to come could precede."""
        held = _Held(*map(np.concatenate, zip(*self._held, strict=True)))
        present = self._note_offsets(held)
        awaited = self._awaited(drained)
        rest = held
        if awaited <= present:
            order, lasts = merge_order(held.partitions, held.offsets, held.times)
            ends = lasts[np.isin(held.partitions[order[lasts]], list(awaited))]
            count = ends.min(initial=len(order) - 1) + 1
            out, rest = held.take(order[:count]), held.take(order[count:])
            self._ready += map(out.take, _runs(out.sizes))
            self._progressed = time.monotonic()
        elif drained and time.monotonic() - self._progressed > PATIENCE_SECONDS:
            self._silent |= awaited - present
        self._held = [rest] if len(rest.slots) else []
        self._sorted_bytes, self._unsorted_bytes = int(rest.sizes.sum()), 0
        if self._paused or self._sorted_bytes > HELD_BYTES:
            self._throttle(rest)

    def _note_offsets(self, held: _Held) -> set[int]:
        """Record how far each partition has been read, and return those that have messages."""
        ends = np.zeros(max(self._next) + 1, np.int64)
        np.maximum.at(ends, held.partitions, held.offsets + 1)
        present = {partition: end for partition, end in enumerate(ends.tolist()) if end}
        self._silent -= {p for p in self._silent & present.keys() if present[p] > self._next[p]}
        self._next |= present
        return set(present)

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

    def _throttle(self, held: _Held) -> None:
        """Stop fetching the partitions that are far ahead, and fetch those that no longer are."""
        share = HELD_BYTES // len(self._next)
        sizes = np.bincount(held.partitions, held.sizes, max(self._next) + 1)
        if resumed := {p: self._next[p] for p in self._paused if sizes[p] < share // 2}:
            self._paused -= resumed.keys()
            self._assign(resumed)
        ahead = [p for p in self._next.keys() - self._paused if sizes[p] > share]
        if ahead and self._sorted_bytes > HELD_BYTES:
            self._paused.update(ahead)
            self._reader.incremental_unassign([TopicPartition(self._topic, p) for p in ahead])


def _runs(sizes: Indices) -> Iterator[slice]:
    """Cut messages of these sizes into runs."""
    start, total = 0, sizes.cumsum()
    while start < len(sizes):
        fitting = int(total.searchsorted(total[start] + RUN_BYTES))
        yield slice(start, start := min(fitting, start + RUN_MESSAGES))


def merge_order(partitions: Indices, offsets: Indices, times: Indices) -> tuple[Indices, Indices]:
    """The order by time that keeps each partition's own, and where in it each partition ends.

    Timestamps need not rise within a partition, so a message counts as no later than any that
    follows it. Messages of the same millisecond go by offset.

    >>> order, lasts = merge_order(*np.array([[0, 0, 0, 1, 1], [0, 1, 2, 0, 1], [1, 99, 5, 2, 7]]))
    >>> order.tolist(), lasts.tolist()
    ([0, 3, 1, 2, 4], [3, 4])
    """
    grouped = np.argsort(partitions.astype(np.uint16), kind="stable")
    partitions, offsets = partitions[grouped], offsets[grouped]
    times = np.clip(times[grouped], 0, 2**_TIME_BITS - 1) | partitions << _TIME_BITS
    times = np.minimum.accumulate(times[::-1])[::-1] & 2**_TIME_BITS - 1
    ties = np.minimum(offsets - offsets.min(), 2**_OFFSET_BITS - 1)
    order = np.argsort(times << _OFFSET_BITS | ties, kind="stable")
    is_last = np.append(partitions[1:] != partitions[:-1], True)
    return grouped[order], np.flatnonzero(is_last[order])
