"""Decisions as messages: JSON for each JSON or Avro example, and Arrow for each Arrow message."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
from firstsight.engine.codebook import Legend
from firstsight.labels import PATTERN_PREFIX
from firstsight.numeric.kernel import Indices

from firstsight_worker.formats.messages.examples import Block, is_arrow

MAX_ARROW_BYTES = 900_000  # A topic takes a megabyte by default, with the key and the headers.


class Decision(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    partition: int
    offset: int
    label: str
    kind: str
    score: float
    threshold: float
    pattern: str | None = None  # The row's pattern, if that now goes by a class's name.


_encode = msgspec.json.Encoder().encode


def encode_decisions(
    ids: Sequence[Any],
    partitions: Indices,
    offsets: Indices,
    codes: Indices,
    legend: Legend,
    scores: np.ndarray,
    thresholds: np.ndarray,
) -> list[bytes]:
    """One message per decision. A score that is not finite becomes `null`."""
    labels, kinds = legend.labels[codes], legend.kinds[codes]
    columns: list[np.ndarray] = [partitions, offsets, labels, kinds, scores, thresholds]
    if (legend.origins != legend.labels).any():
        columns.append(np.array(_named_patterns(legend.origins, legend.labels), object)[codes])
    decisions = map(Decision, ids, *(column.tolist() for column in columns), strict=True)
    return list(map(_encode, decisions))


def encode_arrow_decisions(
    block: Block,
    partitions: Indices,
    offsets: Indices,
    codes: Indices,
    legend: Legend,
    scores: np.ndarray,
    thresholds: np.ndarray,
) -> list[list[bytes]]:
    """The answer to each of a block's messages: one message, or more if one would not fit."""
    import pyarrow as pa

    used = np.flatnonzero(np.bincount(codes))

    def words(names: list[Any]) -> pa.Array:
        """A column that holds each of its words once, as pandas and polars require."""
        places = {name: at for at, name in enumerate(filter(None, dict.fromkeys(names)))}
        by_code = np.zeros(len(legend.labels), np.int32)
        by_code[used] = [places.get(name, -1) for name in names]
        indices = by_code.take(codes)
        indices = pa.array(indices, mask=indices < 0 if None in names else None)
        return pa.DictionaryArray.from_arrays(indices, pa.array(places, pa.string()), safe=False)

    def numbers(values: np.ndarray) -> pa.Array:
        finite = np.isfinite(values)
        return pa.array(values, mask=None if finite.all() else ~finite)

    labels = legend.labels[used].tolist()
    columns = {
        "id": pa.nulls(len(codes)) if block.ids is None else block.ids,
        "partition": partitions.astype(np.int32),
        "offset": offsets,
        "index": block.index.astype(np.int32),
        "label": words(labels),
        "kind": words(legend.kinds[used].tolist()),
        "score": numbers(scores),
        "threshold": numbers(thresholds),
        "pattern": words(_named_patterns(legend.origins[used].tolist(), labels)),
    }
    batch, spans = pa.record_batch(columns), pairwise(accumulate(block.lengths, initial=0))
    return [
        streams(batch.slice(start, stop - start)) if stop > start else [] for start, stop in spans
    ]


def streams(batch: Any) -> list[bytes]:
    """An Arrow batch as one IPC stream. One that is too large is compressed, and then split."""
    for compression in (None, "zstd"):
        if len(value := _stream(batch, compression)) <= MAX_ARROW_BYTES:
            return [value]
    if len(batch) == 1:
        return [_stream(_compact(batch), None)]
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return [value for half in halves for value in streams(_compact(half))]


def read_decisions(value: bytes) -> list[dict[str, Any]]:
    """The decisions in a message of either kind, with the same keys. Arrow's also have `index`."""
    if not is_arrow(value):
        return [msgspec.json.decode(value, type=dict[str, Any])]
    from firstsight_worker.formats.messages.arrow import rows_of

    decisions: list[dict[str, Any]] = rows_of(value).to_pylist()
    for decision in decisions:
        if decision.get("pattern") is None:
            decision.pop("pattern", None)
    return decisions


def _stream(batch: Any, compression: str | None) -> bytes:
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _compact(batch: Any) -> Any:
    """A part of a batch, less the words in its dictionaries that only the other rows use."""
    import pyarrow as pa

    columns = [
        column.dictionary_decode().dictionary_encode() if hasattr(column, "indices") else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)


def _named_patterns(origins: Iterable[str], labels: Iterable[str]) -> list[str | None]:
    return [
        origin if origin != label and origin.startswith(PATTERN_PREFIX) else None
        for origin, label in zip(origins, labels, strict=True)
    ]
