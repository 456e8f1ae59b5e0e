"""Input messages as rows for the detector, and the detector's answers as output messages."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple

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
from firstsight_worker.runtime.run import Run

MAX_KEY_BYTES = 64 << 10  # A decision repeats its example's key, and must still fit its topic.


class Refusal(NamedTuple):
    """A message that cannot be used, or one row of an Arrow message."""

    message: Message
    reason: str
    detail: str
    row_index: int | None = None
    row: bytes | None = None  # That row alone, as JSON.


class Decisions(NamedTuple):
    """Output messages, and the input message that each one answers."""

    values: list[bytes]
    inputs: Run


@dataclass
class Batch:
    """The rows of some messages that hold one each, or of some Arrow messages."""

    run: Run
    X: Floats
    sources: Indices  # Each row's partition, offset and index.
    ids: Any  # A list, or an Arrow array or None.
    truth: Text | None  # The labels in the messages; "" where there is none.
    refusals: list[Refusal]
    valid: Run  # The messages that were not refused whole.
    block: Block | None = None

    def timestamp(self, row: int) -> int:
        at = row if self.block is None else bisect(list(accumulate(self.block.lengths)), row)
        return int(self.valid.times[at])

    def labels(self) -> list[str]:
        """The label in each row's message; an empty one where there is none."""
        return [""] * len(self.X) if self.truth is None else self.truth.tolist()

    def decisions(self, result: Result) -> Decisions:
        partitions, offsets = self.sources[:, 0], self.sources[:, 1]
        columns = partitions, offsets, result.codes, result.legend, result.scores, result.thresholds
        if self.block is None:
            return Decisions(encode_decisions(self.ids, *columns), self.valid)
        answers = encode_arrow_decisions(self.block, *columns)
        asked = [at for at, values in enumerate(answers) for _ in values]
        return Decisions(list(chain(*answers)), self.valid.only(asked))


def batches(run: Run, decoder: Decoder) -> Iterator[Batch]:
    """Decode messages in order. Arrow messages are unpacked only a few at a time."""
    values = run.values
    if oversized := _oversized(run.keys):
        values = [None if index in oversized else value for index, value in enumerate(values)]
    if not is_arrow(values[0]) and not (examples := decoder.decode(values)).arrow:
        yield _single_rows(run, examples)
        return
    start = 0
    for arrow, group in groupby(values, is_arrow):
        alike: list[Any] = list(group)
        if arrow:
            for block in decoder.decode_arrows(alike):
                stop = start + (len(block.lengths) if isinstance(block, Block) else 1)
                yield _arrow_rows(run.part(start, stop), block)
                start = stop
        else:
            stop = start + len(alike)
            yield _single_rows(run.part(start, stop), decoder.decode(alike))
            start = stop


def _single_rows(run: Run, examples: Examples) -> Batch:
    valid = run
    sources = np.full((len(run.values), 3), -1)
    sources[:, 0], sources[:, 1] = run.partitions, run.offsets
    refusals = []
    if examples.rejects:
        oversized = _oversized(run.keys)
        rejects = (oversized.get(reject.index, reject) for reject in examples.rejects)
        refusals = [Refusal(run.message(r.index), r.reason, r.detail) for r in rejects]
        valid, sources = run.only(examples.rows), sources[examples.rows]
    return Batch(run, examples.X, sources, examples.ids, examples.truth, refusals, valid)


def _arrow_rows(run: Run, block: Block | Unusable) -> Batch:
    first = run.message(0)
    if isinstance(block, Unusable):
        refusals = [Refusal(first, block.reason, block.detail)]
        X, sources = np.empty((0, 0)), np.empty((0, 3), np.int64)
        return Batch(run, X, sources, [], None, refusals, run.only([]))
    sources = np.empty((len(block), 3), np.int64)
    for at, values in enumerate((run.partitions, run.offsets)):
        sources[:, at] = values.repeat(block.lengths)
    sources[:, 2] = block.index
    refusals = [Refusal(first, r.reason, r.detail, r.index, r.value) for r in block.rejects]
    return Batch(run, block.X, sources, block.ids, block.labels, refusals, run, block)


def _oversized(keys: list[bytes | None]) -> dict[int, Reject]:
    if max(map(len, filter(None, keys)), default=0) <= MAX_KEY_BYTES:
        return {}
    detail = f"the key is over the limit of {MAX_KEY_BYTES:,} bytes"
    large = [index for index, key in enumerate(keys) if len(key or b"") > MAX_KEY_BYTES]
    return {index: Reject(index, "too_large", detail) for index in large}
