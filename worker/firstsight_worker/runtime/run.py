"""Input messages as columns. They take half the memory of the client's objects, or less."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message
from firstsight.numeric.kernel import Indices

Headers = list[tuple[str, bytes | None]]

_MAX_HEADERS, _MAX_HEADER_BYTES = 16, 8 << 10
_TRACING = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "sentry-trace"),
    *("x-datadog-", "x-amzn-trace-id", "x-request-id", "x-correlation-id", "correlation-id"),
)
# The bytes that it takes to hold a message, a key and a header, apart from their contents.
_MESSAGE_OVERHEAD, _KEY_OVERHEAD, _HEADER_OVERHEAD = 120, 40, 250


class Run(NamedTuple):
    """Messages in the order in which they are to be decided."""

    values: list[Any]
    keys: list[Any]
    headers: list[Headers | None]  # Only those for tracing, which a decision repeats.
    partitions: Indices
    offsets: Indices
    times: Indices

    @classmethod
    def of(cls, messages: list[Message]) -> Self:
        return cls.at(
            messages, column(Message.partition, messages), column(Message.offset, messages)
        )

    @classmethod
    def at(cls, messages: list[Message], partitions: Indices, offsets: Indices) -> Self:
        """Messages whose places are known."""
        values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
        stamps = map(itemgetter(1), map(Message.timestamp, messages))
        times = np.fromiter(stamps, np.int64, len(messages))
        return cls(values, keys, _tracing_headers(messages), partitions, offsets, times)

    def part(self, start: int, stop: int | None = None) -> Run:
        parts: list[Any] = [values[start:stop] for values in self]
        return Run(*parts)

    def only(self, rows: Sequence[int]) -> Run:
        objects: list[Any] = [[values[row] for row in rows] for values in self[:3]]
        return Run(*objects, *(values[rows] for values in self[3:]))

    def message(self, row: int) -> Message:
        """One of them as the client would give it, but with no topic or headers."""
        return Message(
            partition=int(self.partitions[row]),
            offset=int(self.offsets[row]),
            key=self.keys[row],
            value=self.values[row],
            timestamp=(TIMESTAMP_CREATE_TIME, int(self.times[row])),
        )

    def next_offsets(self) -> dict[int, int]:
        """The offset after the last message of each of its partitions."""
        latest = np.zeros(self.partitions.max() + 1, np.int64)
        np.maximum.at(latest, self.partitions, self.offsets + 1)
        moved = np.flatnonzero(latest)
        return dict(zip(moved.tolist(), latest[moved].tolist(), strict=True))

    def sizes(self) -> Indices:
        """About how many bytes of memory each message takes."""
        sizes = _lengths(self.values) + _MESSAGE_OVERHEAD
        if any(self.keys):
            sizes += _lengths(self.keys) + _KEY_OVERHEAD
        if any(self.headers):
            sizes += column(_size_of_headers, self.headers)
        return sizes


def column(read: Any, messages: Sequence[Any]) -> Indices:
    """One whole number from each message."""
    return np.fromiter(map(read, messages), np.int64, len(messages))


def _lengths(values: list[bytes | None]) -> Indices:
    try:
        return column(len, values)
    except TypeError:
        return column(len, [value or b"" for value in values])


def _size_of_headers(headers: Headers | None) -> int:
    return sum(len(value or b"") + _HEADER_OVERHEAD for _, value in headers) if headers else 0


def _tracing_headers(messages: list[Message]) -> list[Headers | None]:
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except SystemError, UnicodeDecodeError:  # The client reads only names in UTF-8.
            found.append(None)
    return list(map(_tracing, found)) if any(found) else found


def _tracing(headers: Headers | None) -> Headers | None:
    kept = [
        (name, value)
        for name, value in headers or ()
        if name.lower().startswith(_TRACING) and len(name) + len(value or b"") <= _MAX_HEADER_BYTES
    ]
    return kept[:_MAX_HEADERS] or None
