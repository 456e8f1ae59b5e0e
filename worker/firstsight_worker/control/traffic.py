"""What has been decided over time, estimated from a sample of the decisions topic.

A busy topic holds far more than can be read. So it is cut into stretches, which are shorter towards
its end, and the first few decisions of each stretch stand for the whole of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Consumer, Message

from firstsight_worker.control.places import Place
from firstsight_worker.control.spans import seconds
from firstsight_worker.formats.messages import read_decisions
from firstsight_worker.kafka.reading import read_spans

SAMPLE = 1_000  # Decisions read from one stretch.
_RECENT = 100  # Decisions kept for each origin.
_MAX_ORIGINS = 2_000
_MAX_SLICES = 1_000


class Decision(msgspec.Struct, gc=False):
    partition: int
    offset: int
    label: str
    kind: str
    score: float | None = None
    threshold: float | None = None
    pattern: str | None = None  # Set when the row fell in a pattern that goes by a class's name.
    index: int = -1
    id: Any = None
    time: float = 0

    @property
    def origin(self) -> str:
        return self.pattern or self.label

    @property
    def place(self) -> Place:
        return Place(self.partition, self.offset, self.index)


class Slice(NamedTuple):
    """The rows decided between two times, by label and origin."""

    start: float
    end: float
    rows: dict[tuple[str, str], float]


class Traffic:
    """One thread calls `sample`. Others may read `slices` and `recent`, which it replaces whole."""

    def __init__(self) -> None:
        self.slices: Sequence[Slice] = ()
        self.recent: Mapping[str, Sequence[Decision]] = {}  # By origin, the oldest first.
        self.estimated = False
        self._message_rows = SAMPLE  # An Arrow message holds many, so the first read is short.

    def sample(
        self, reader: Consumer, topic: str, spans: Mapping[int, range], stretches: int
    ) -> Iterator[None]:
        """Take in these offsets of each partition, newest first, and pause after each stretch."""
        ends, later = {partition: span.stop for partition, span in spans.items()}, None
        for n in range(stretches + 1):
            size = max(4, SAMPLE // self._message_rows // len(spans))
            left = max(ends[partition] - span.start for partition, span in spans.items())
            reach = 0 if left <= size * (stretches + 1 - n) else (n / stretches) ** 3
            covered = {
                p: range(max(s.start, min(ends[p] - size, s.stop - round(len(s) * reach))), ends[p])
                for p, s in spans.items()
            }
            if not any(covered.values()):
                return
            read = {partition: span[:size] for partition, span in covered.items()}
            weights = {p: len(covered[p]) / len(span) for p, span in read.items() if span}
            later = self._take(read_spans(reader, topic, read), weights, later) or later
            ends = {partition: span.start for partition, span in covered.items()}
            yield

    def table(
        self, edges: np.ndarray, group: Callable[[str, str], str | None]
    ) -> dict[str, np.ndarray]:
        """The rows between each time and the next, for each group of a label and an origin."""
        slices = [each for each in self.slices if each.end >= edges[0]]
        groups = {key: group(*key) for key in {key for each in slices for key in each.rows}}
        names = {name: n for n, name in enumerate(sorted(set(filter(None, groups.values()))))}
        counts = np.zeros((len(names), len(slices)))
        for column, each in enumerate(slices):
            for key, rows in each.rows.items():
                if name := groups[key]:
                    counts[names[name], column] += rows
        start, end = np.array([each[:2] for each in slices]).reshape(-1, 2).T[:, :, np.newaxis]
        passed = ((edges - start) / (end - start)).clip(0, 1)
        return dict(zip(names, counts @ np.diff(passed), strict=True))

    def _take(
        self, messages: Iterable[Message], weights: Mapping[int, float], later: float | None
    ) -> float | None:
        """Returns the time at which the stretch starts. `later` is when it ends."""
        found = [(weights[m.partition() or 0], rows) for m in messages if (rows := _decisions(m))]
        if not found:
            return None
        self._message_rows = max(len(rows) for _, rows in found)
        times = [rows[0].time for _, rows in found]
        first, last = min(times), max(times)
        if whole := max(weights.values()) == 1:
            step = max(1, (last - first) / 100)
        else:
            self.estimated, step = True, max(later or 0, last + 0.001) - first
        counts: dict[float, dict[tuple[str, str], float]] = defaultdict(lambda: defaultdict(float))
        by_origin: dict[str, list[Decision]] = defaultdict(list)
        for weight, rows in found:
            own = counts[rows[0].time // step * step if whole else first]
            for row in rows:
                own[row.label, row.origin] += weight
                by_origin[row.origin].append(row)
        slices = [*self.slices, *(Slice(at, at + step, dict(rows)) for at, rows in counts.items())]
        self._remember(by_origin)  # First, since a reader who finds slices expects recent rows.
        self.slices = _thinned(sorted(slices, key=attrgetter("start")))
        return first

    def _remember(self, by_origin: Mapping[str, list[Decision]]) -> None:
        recent = dict(self.recent)
        for origin, rows in by_origin.items():
            rows += recent.get(origin, ())
            recent[origin] = sorted(rows, key=attrgetter("time", "offset", "index"))[-_RECENT:]
        if len(recent) > _MAX_ORIGINS:
            recent = dict(sorted(recent.items(), key=lambda item: item[1][-1].time)[-_MAX_ORIGINS:])
        self.recent = recent


def _decisions(message: Message) -> list[Decision]:
    """A message's decisions, or none if it is not one of ours."""
    try:
        rows = msgspec.convert(read_decisions(message.value() or b""), list[Decision])
    except ValueError, RecursionError:
        return []
    time = seconds(message.timestamp()[1])
    for row in rows:
        row.time = time
    return rows


def _thinned(slices: list[Slice]) -> list[Slice]:
    """Past the cap, the older half is joined in pairs."""
    if len(slices) <= _MAX_SLICES:
        return slices
    older = len(slices) // 4 * 2
    joined = []
    for a, b in list(pairwise(slices[:older]))[::2]:
        rows = {key: a.rows.get(key, 0) + b.rows.get(key, 0) for key in a.rows | b.rows}
        joined.append(Slice(a.start, max(a.end, b.end), rows))
    return joined + slices[older:]
