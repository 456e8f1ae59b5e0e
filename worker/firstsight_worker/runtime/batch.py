"""Input messages as rows for the detector, and the detector's answers as output messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from confluent_kafka import Message
from firstsight import Result
from firstsight.columns import Text
from firstsight.numeric.kernel import Floats, Indices

from firstsight_worker.formats.messages import (
    Block,
    Decoder,
    Reject,
    Unusable,
    encode_arrow_decisions,
    encode_decisions,
    is_arrow,
)

MAX_KEY_BYTES = 64 << 10  # A decision repeats its example's key, and must still fit its topic.


class Run(NamedTuple):
    """Messages in the order in which they are to be decided."""

    messages: list[Message]
    partitions: Indices
    offsets: Indices

    @classmethod
    def of(cls, messages: list[Message]) -> Self:
        return cls(messages, column(Message.partition, messages), column(Message.offset, messages))

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(self.messages[start:stop], self.partitions[start:stop], self.offsets[start:stop])


class Refusal(NamedTuple):
    """A message that cannot be used, or one row of an Arrow message."""

    message: Message
    reason: str
    detail: str
    row_index: int | None = None
    row: bytes | None = None  # That row alone, as JSON.


class Decisions(NamedTuple):
    """Output messages, each with the input message that it answers and that one's partition."""

    values: list[bytes]
    inputs: Sequence[Message]
    keys: list[Any]
    partitions: Indices


@dataclass
class Batch:
    """The rows of some messages that hold one each, or of one Arrow message."""

    run: Run
    X: Floats
    sources: Indices  # Each row's partition, offset and index.
    ids: Any  # A list, or an Arrow array or None.
    truth: Text | None  # The labels in the messages; "" where there is none.
    refusals: list[Refusal]
    valid: Sequence[Message]
    keys: list[Any]
    block: Block | None = None

    def timestamp(self, row: int) -> int:
        return self.valid[row if self.block is None else 0].timestamp()[1]

    def labels(self) -> list[str]:
        """The label in each row's message; an empty one where there is none."""
        return [""] * len(self.X) if self.truth is None else self.truth.tolist()

    def decisions(self, result: Result) -> Decisions:
        partitions, offsets = self.sources[:, 0], self.sources[:, 1]
        if self.block is None:
            has_names = (result.legend.origins != result.legend.labels).any()
            values = encode_decisions(
                self.ids,
                partitions.tolist(),
                offsets.tolist(),
                result.labels.tolist(),
                result.kinds.tolist(),
                result.scores,
                result.thresholds,
                result.origins.tolist() if has_names else None,
            )
            return Decisions(values, self.valid, self.keys, partitions)
        place = int(self.run.partitions[0]), int(self.run.offsets[0])
        values = encode_arrow_decisions(
            self.block, *place, result.codes, result.legend, result.scores, result.thresholds
        )
        count = len(values)
        return Decisions(
            values, [*self.valid] * count, self.keys * count, partitions[:1].repeat(count)
        )


def batches(run: Run, decoder: Decoder) -> Iterator[Batch]:
    """Decode messages in order. An Arrow message is unpacked only when its turn comes."""
    if not is_arrow(run.messages[0].value()) and (batch := _single_rows(run, decoder)):
        yield batch
        return
    start = 0
    for arrow, group in groupby(map(Message.value, run.messages), is_arrow):
        stop = start + len(list(group))
        if arrow:
            yield from (_arrow_rows(run.part(at, at + 1), decoder) for at in range(start, stop))
        elif batch := _single_rows(run.part(start, stop), decoder):
            yield batch
        start = stop


def _single_rows(run: Run, decoder: Decoder) -> Batch | None:
    """None if an Arrow message is among them."""
    valid = messages = run.messages
    keys, values = list(map(Message.key, messages)), list(map(Message.value, messages))
    oversized = _oversized(keys)
    for index in oversized:
        if not is_arrow(values[index]):
            values[index] = None
    examples = decoder.decode(values)
    if examples.arrow:
        return None
    sources = np.full((len(messages), 3), -1)
    sources[:, 0], sources[:, 1] = run.partitions, run.offsets
    rejects = [oversized.get(reject.index, reject) for reject in examples.rejects]
    refusals = [Refusal(messages[r.index], r.reason, r.detail) for r in rejects]
    if refusals:
        valid, keys = [messages[i] for i in examples.rows], [keys[i] for i in examples.rows]
        sources = sources[examples.rows]
    return Batch(run, examples.X, sources, examples.ids, examples.truth, refusals, valid, keys)


def _arrow_rows(run: Run, decoder: Decoder) -> Batch:
    (message,) = run.messages
    try:
        for reject in _oversized([message.key()]).values():
            raise Unusable(reject.reason, reject.detail)
        block = decoder.decode_arrow(message.value() or b"")
    except Unusable as error:
        refusals = [Refusal(message, error.reason, error.detail)]
        return Batch(run, np.empty((0, 0)), np.empty((0, 3), np.int64), [], None, refusals, [], [])
    sources = np.empty((len(block), 3), np.int64)
    sources[:, 0], sources[:, 1], sources[:, 2] = run.partitions, run.offsets, block.index
    refusals = [Refusal(message, r.reason, r.detail, r.index, r.value) for r in block.rejects]
    keys = [message.key()]
    return Batch(run, block.X, sources, block.ids, block.labels, refusals, [message], keys, block)


def _oversized(keys: list[bytes | None]) -> dict[int, Reject]:
    if max(map(len, filter(None, keys)), default=0) <= MAX_KEY_BYTES:
        return {}
    detail = f"the key is over the limit of {MAX_KEY_BYTES:,} bytes"
    large = [index for index, key in enumerate(keys) if len(key or b"") > MAX_KEY_BYTES]
    return {index: Reject(index, "too_large", detail) for index in large}


def column(read: Any, messages: Sequence[Any]) -> Indices:
    """One whole number from each message."""
    return np.fromiter(map(read, messages), np.int64, len(messages))
