"""Input messages as rows for the detector, and the detector's answers as output messages."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple, Self

import numpy as np
from confluent_kafka import Message
from firstsight import Result
from firstsight.columns import Text
from firstsight.numeric.kernel import Floats, Indices

from firstsight_worker.formats.messages import (
    Block,
    Decoder,
    Examples,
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

    def next_offsets(self) -> dict[int, int]:
        """The offset after the last message of each of its partitions."""
        latest = np.zeros(self.partitions.max() + 1, np.int64)
        np.maximum.at(latest, self.partitions, self.offsets + 1)
        moved = np.flatnonzero(latest)
        return dict(zip(moved.tolist(), latest[moved].tolist(), strict=True))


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
    """The rows of some messages that hold one each, or of some Arrow messages."""

    run: Run
    X: Floats
    sources: Indices  # Each row's partition, offset and index.
    ids: Any  # A list, or an Arrow array or None.
    truth: Text | None  # The labels in the messages; "" where there is none.
    refusals: list[Refusal]
    valid: Sequence[Message]  # Those that were not refused whole.
    keys: list[Any]
    block: Block | None = None

    def timestamp(self, row: int) -> int:
        at = row if self.block is None else bisect(list(accumulate(self.block.lengths)), row)
        return self.valid[at].timestamp()[1]

    def labels(self) -> list[str]:
        """The label in each row's message; an empty one where there is none."""
        return [""] * len(self.X) if self.truth is None else self.truth.tolist()

    def decisions(self, result: Result) -> Decisions:
        partitions, offsets = self.sources[:, 0], self.sources[:, 1]
        columns = partitions, offsets, result.codes, result.legend, result.scores, result.thresholds
        if self.block is None:
            return Decisions(
                encode_decisions(self.ids, *columns), self.valid, self.keys, partitions
            )
        answers = encode_arrow_decisions(self.block, *columns)
        asked = [at for at, values in enumerate(answers) for _ in values]
        inputs, keys = [self.valid[at] for at in asked], [self.keys[at] for at in asked]
        return Decisions(list(chain(*answers)), inputs, keys, self.run.partitions[asked])


def batches(run: Run, decoder: Decoder) -> Iterator[Batch]:
    """Decode messages in order. Arrow messages are unpacked only a few at a time."""
    keys, values = list(map(Message.key, run.messages)), list(map(Message.value, run.messages))
    for index in _oversized(keys):
        values[index] = None
    if not is_arrow(values[0]) and not (examples := decoder.decode(values)).arrow:
        yield _single_rows(run, keys, examples)
        return
    start = 0
    for arrow, group in groupby(values, is_arrow):
        alike: list[Any] = list(group)
        if arrow:
            for block in decoder.decode_arrows(alike):
                stop = start + (len(block.lengths) if isinstance(block, Block) else 1)
                yield _arrow_rows(run.part(start, stop), keys[start:stop], block)
                start = stop
        else:
            stop = start + len(alike)
            yield _single_rows(run.part(start, stop), keys[start:stop], decoder.decode(alike))
            start = stop


def _single_rows(run: Run, keys: list[Any], examples: Examples) -> Batch:
    valid = messages = run.messages
    sources = np.full((len(messages), 3), -1)
    sources[:, 0], sources[:, 1] = run.partitions, run.offsets
    refusals = []
    if examples.rejects:
        oversized = _oversized(keys)
        rejects = (oversized.get(reject.index, reject) for reject in examples.rejects)
        refusals = [Refusal(messages[r.index], r.reason, r.detail) for r in rejects]
        valid, keys = [messages[i] for i in examples.rows], [keys[i] for i in examples.rows]
        sources = sources[examples.rows]
    return Batch(run, examples.X, sources, examples.ids, examples.truth, refusals, valid, keys)


def _arrow_rows(run: Run, keys: list[Any], block: Block | Unusable) -> Batch:
    first = run.messages[0]
    if isinstance(block, Unusable):
        refusals = [Refusal(first, block.reason, block.detail)]
        return Batch(run, np.empty((0, 0)), np.empty((0, 3), np.int64), [], None, refusals, [], [])
    sources = np.empty((len(block), 3), np.int64)
    for at, values in enumerate((run.partitions, run.offsets)):
        sources[:, at] = values.repeat(block.lengths)
    sources[:, 2] = block.index
    refusals = [Refusal(first, r.reason, r.detail, r.index, r.value) for r in block.rejects]
    return Batch(
        run, block.X, sources, block.ids, block.labels, refusals, run.messages, keys, block
    )


def _oversized(keys: list[bytes | None]) -> dict[int, Reject]:
    if max(map(len, filter(None, keys)), default=0) <= MAX_KEY_BYTES:
        return {}
    detail = f"the key is over the limit of {MAX_KEY_BYTES:,} bytes"
    large = [index for index, key in enumerate(keys) if len(key or b"") > MAX_KEY_BYTES]
    return {index: Reject(index, "too_large", detail) for index in large}


def column(read: Any, messages: Sequence[Any]) -> Indices:
    """One whole number from each message."""
    return np.fromiter(map(read, messages), np.int64, len(messages))
