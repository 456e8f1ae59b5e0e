"""Holds messages until their turn, and gives them out in the order of their timestamps."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from firstsight.numeric.kernel import Indices

from firstsight_worker.runtime.run import Run

RUN_MESSAGES = 4000  # Each run has a fixed cost, and a longer one saves no more of it.
RUN_BYTES = 4 << 20
_TIME_BITS, _OFFSET_BITS = 42, 21

# A table has a column for each message, and these rows.
_SLOT, _PARTITION, _OFFSET, _TIMESTAMP, _TIME, _SIZE = range(6)  # The merge goes by _TIME.
_Key = tuple[int, int, int]  # A time, an offset and a partition, which is the order of the merge.


class Holding:
    """A message is added to its partition's queue, released in order, and then taken in a run."""

    def __init__(self) -> None:
        self.sizes: dict[int, int] = {}  # The bytes in each queue that has messages.
        self._queues: dict[int, Indices] = {}  # A table for each of those.
        self._reached: dict[int, _Key] = {}  # Nothing still to come on a partition is before this.
        self._released: deque[Indices] = deque()
        self._shelf = _Shelf()

    @property
    def has_run(self) -> bool:
        return bool(self._released)

    def add(self, run: Run, sizes: Indices) -> None:
        table = self._table(run, sizes)
        table = table.take(_by_partition(run.partitions), axis=1)
        for part in np.split(table, np.flatnonzero(np.diff(table[_PARTITION])) + 1, axis=1):
            partition = int(part[_PARTITION, 0])
            queue = np.concatenate([self._queues.get(partition, part[:, :0]), part], axis=1)
            queue[_TIME] = _no_later_than_any_after(queue[_TIME])
            self._keep(partition, queue)
            self._reached[partition] = _key(queue, -1)

    def add_released(self, run: Run, sizes: Indices) -> None:
        """Add messages that need not wait, without the cost of a queue for each partition."""
        self._sort(self._table(run, sizes))

    def release(self, awaited: Collection[int]) -> None:
        """Release every message that none still to come on these partitions could precede."""
        if not all(partition in self._reached for partition in awaited):
            return
        horizon = min(map(self._reached.__getitem__, awaited), default=None)
        parts = []
        for partition, queue in list(self._queues.items()):
            if count := _count_until(queue, *horizon) if horizon else queue.shape[1]:
                parts.append(queue[:, :count])
                self._keep(partition, queue[:, count:])
        if parts:
            self._sort(np.concatenate(parts, axis=1))

    def trim(self, partition: int, size: int) -> int | None:
        """Drop all of a queue beyond this size, and give the first offset dropped, if any.

        One message always stays, however large. The others may go on up to the first dropped.
        """
        queue = self._queues[partition]
        count = max(1, int(queue[_SIZE].cumsum().searchsorted(size, "right")))
        if count == queue.shape[1]:
            return None
        self._shelf.remove(queue[_SLOT, count:])
        self._keep(partition, queue[:, :count].copy())
        self._reached[partition] = _key(queue, count)
        return int(queue[_OFFSET, count])

    def take(self) -> Run:
        table = self._released.popleft()
        values, keys, headers = self._shelf.remove(table[_SLOT])
        return Run(values, keys, headers, table[_PARTITION], table[_OFFSET], table[_TIMESTAMP])

    def _table(self, run: Run, sizes: Indices) -> Indices:
        slots, times = self._shelf.put(run), run.times.clip(0, 2**_TIME_BITS - 1)
        return np.stack([slots, run.partitions, run.offsets, run.times, times, sizes])

    def _keep(self, partition: int, queue: Indices) -> None:
        if queue.shape[1]:
            self._queues[partition], self.sizes[partition] = queue, int(queue[_SIZE].sum())
        else:
            del self._queues[partition], self.sizes[partition]

    def _sort(self, table: Indices) -> None:
        table = table.take(merge_order(table[_PARTITION], table[_OFFSET], table[_TIME]), axis=1)
        self._released += (table[:, rows] for rows in runs(table[_SIZE]))


class _Shelf:
    """Keeps the values, keys and headers of messages in numbered slots.

    Sorting the numbers is far cheaper than moving objects.
    """

    def __init__(self) -> None:
        self._objects = np.empty((3, 0), object)
        self._used = [False] * 3  # Many topics have no keys or no headers, and pay for none.
        self._free = np.empty(0, np.int64)  # A stack, of which the first `_room` count.
        self._room = 0

    def put(self, run: Run) -> Indices:
        count, size = len(run.values), self._objects.shape[1]
        if count > self._room:
            more = np.arange(size, size + size // 2 + count)
            self._objects = np.hstack([self._objects, np.empty((3, len(more)), object)])
            self._free = np.resize(np.append(self._free[: self._room], more), size + len(more))
            self._room += len(more)
        self._room -= count
        slots = self._free[self._room : self._room + count].copy()
        for kind, objects in enumerate((run.values, run.keys, run.headers)):
            if objects != [None] * count:
                self._objects[kind][slots] = np.fromiter(objects, object, count)
                self._used[kind] = True
        return slots

    def remove(self, slots: Indices) -> list[list[Any]]:
        removed = []
        for objects, used in zip(self._objects, self._used, strict=True):
            removed.append(objects[slots].tolist() if used else [None] * len(slots))
            if used:
                objects[slots] = None
        self._free[self._room : self._room + len(slots)] = slots
        self._room += len(slots)
        return removed


def runs(sizes: Indices) -> Iterator[slice]:
    """Cut messages of these sizes into runs."""
    start, total = 0, sizes.cumsum()
    while start < len(sizes):
        fitting = int(total.searchsorted(total[start] + RUN_BYTES))
        yield slice(start, start := min(fitting, start + RUN_MESSAGES))


def merge_order(partitions: Indices, offsets: Indices, times: Indices) -> Indices:
    """The order by time that keeps each partition's own.

    Timestamps need not rise within a partition, so a message counts as no later than any that
    follows it. Messages of the same millisecond go by offset, and then by partition.

    >>> merge_order(*np.array([[0, 0, 0, 1, 1], [0, 1, 2, 0, 1], [1, 99, 5, 2, 7]])).tolist()
    [0, 3, 1, 2, 4]
    """
    grouped = _by_partition(partitions)
    partitions, offsets = partitions[grouped], offsets[grouped]
    times = np.clip(times[grouped], 0, 2**_TIME_BITS - 1) | partitions << _TIME_BITS
    times = _no_later_than_any_after(times) & 2**_TIME_BITS - 1
    ties = np.minimum(offsets - offsets.min(), 2**_OFFSET_BITS - 1)
    return np.asarray(grouped[np.argsort(times << _OFFSET_BITS | ties, kind="stable")])


def _by_partition(partitions: Indices) -> Indices:
    return np.argsort(partitions.astype(np.uint16), kind="stable")


def _no_later_than_any_after(times: Indices) -> Indices:
    return np.minimum.accumulate(times[::-1])[::-1]


def _key(queue: Indices, at: int) -> _Key:
    message = queue[:, at].tolist()
    return message[_TIME], message[_OFFSET], message[_PARTITION]


def _count_until(queue: Indices, time: int, offset: int, partition: int) -> int:
    """How many of a queue's messages come no later in the merge than this one."""
    start, stop = queue[_TIME].searchsorted((time, time + 1)).tolist()
    bound = offset + (int(queue[_PARTITION, 0]) <= partition)
    return int(start + queue[_OFFSET, start:stop].searchsorted(bound))
