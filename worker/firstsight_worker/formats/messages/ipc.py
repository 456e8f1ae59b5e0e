"""Opening an Arrow IPC stream that anyone may have written.

A stream states its own sizes, and pyarrow allocates what it is told to. So the sizes are first
added up from the stream's metadata, which is FlatBuffers, laid out as in Arrow's Message.fbs and
Schema.fbs. pyarrow checks that metadata's offsets before it is read here.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from struct import unpack_from

import numpy as np
import pyarrow as pa
from firstsight import limits

from firstsight_worker.formats.messages.rejects import Unusable

_TIMESTAMP, _STRING_VIEW = 10, 24  # In Schema.fbs's union of types.
_FIELD_BYTES = 2**11  # Charged for each column of each batch, which costs time even if empty.


def read_batch(value: bytes) -> pa.RecordBatch:
    """A stream's rows. Raises `Unusable` if it is too large, and pyarrow's errors if damaged."""
    spent = rows = dictionaries = 0
    views = False
    for message in pa.ipc.MessageReader.open_stream(value):
        data = message.metadata.to_pybytes()
        header = _Table(data, unpack_from("<I", data)[0]).table(2)
        if header is None:
            raise Unusable("bad_arrow", "a part of the Arrow stream has no header")
        if message.type == "schema":
            size, viewed = _measure_schema(data, header.at)
            spent, views = spent + size, views or viewed
        elif message.type == "dictionary":
            dictionaries += _batch_bytes(header.table(1) or header, message.body)
            spent += dictionaries  # Each addition to a dictionary copies the whole.
        elif message.type == "record batch":
            rows += abs(header.number(0))
            spent += _batch_bytes(header, message.body) + dictionaries
        check_unpacked(spent)
    if rows > limits.MAX_ARROW_ROWS:
        detail = f"the message has {rows:,} rows; the limit is {limits.MAX_ARROW_ROWS:,}"
        raise Unusable("too_large", detail)
    source = pa.BufferReader(value)
    reader = pa.ipc.open_stream(source, options=pa.ipc.IpcReadOptions(use_threads=False))
    batches = list(reader) or [pa.RecordBatch.from_pylist([], reader.schema)]
    if source.tell() < len(value):
        raise Unusable("bad_arrow", "the message goes on after the end of its Arrow stream")
    for batch in batches:
        batch.validate(full=True)
    batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    if views:
        check_unpacked(spent + sum(map(_viewed_bytes, batch.columns)))
    return batch


def check_unpacked(size: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        limit = f"{limits.MAX_UNPACKED_BYTES >> 20} MiB"
        raise Unusable("too_large", f"the message would unpack to over {limit}; send fewer rows")


class _Table:
    """A FlatBuffers table, whose fields go by number."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def number(self, field: int) -> int:
        return int(unpack_from("<q", self.data, at)[0]) if (at := self._place(field)) else 0

    def table(self, field: int) -> _Table | None:
        return _Table(self.data, self._follow(at)) if (at := self._place(field)) else None

    def vector(self, field: int) -> tuple[int, int]:
        """Where a vector's or a string's items start, and their count."""
        if not (at := self._place(field)):
            return 0, 0
        start = self._follow(at)
        return start + 4, unpack_from("<I", self.data, start)[0]

    def tables(self, field: int) -> Iterator[_Table]:
        start, count = self.vector(field)
        return (_Table(self.data, self._follow(start + 4 * at)) for at in range(count))

    def pairs(self, field: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The first and the second members of a vector of pairs. None is read as negative."""
        start, count = self.vector(field)
        both = unpack_from(f"<{2 * count}Q", self.data, start)
        return both[::2], both[1::2]

    def byte(self, field: int) -> int:
        return self.data[at] if (at := self._place(field)) else 0

    def _follow(self, at: int) -> int:
        return at + int(unpack_from("<I", self.data, at)[0])

    def _place(self, field: int) -> int:
        index = self.at - unpack_from("<i", self.data, self.at)[0]
        if 4 + 2 * field >= unpack_from("<H", self.data, index)[0]:
            return 0
        offset: int = unpack_from("<H", self.data, index + 4 + 2 * field)[0]
        return offset and self.at + offset


@lru_cache(4)
def _measure_schema(data: bytes, at: int) -> tuple[int, bool]:
    """A schema's size, and whether it has string views.

    Fields can share their names and metadata in the stream, but each gets a copy.
    """
    schema = _Table(data, at)
    pending, spent, views = [(schema, 1, 2, 0)], 0, False
    while pending:
        table, children, metadata, path = pending.pop()
        for pair in table.tables(metadata):
            check_unpacked(spent := spent + 64 + pair.vector(0)[1] + pair.vector(1)[1])
        for field in table.tables(children):
            name, kind = path + field.vector(0)[1], field.table(3)
            zone = kind.vector(1)[1] if kind and field.byte(2) == _TIMESTAMP else 0
            views |= field.byte(2) == _STRING_VIEW
            check_unpacked(spent := spent + _FIELD_BYTES + name + zone)
            pending.append((field, 5, 6, name))
    return spent, views


def _batch_bytes(batch: _Table, body: pa.Buffer | None) -> int:
    """Its buffers once decompressed, and a share for its values, since a null takes no bytes."""
    (lengths, _), (starts, sizes) = batch.pairs(1), batch.pairs(2)
    spent = (64 + len(lengths)) * _FIELD_BYTES + sum(lengths) + sum(sizes)
    # Streams from before Arrow 1.0 name their compression in the custom metadata.
    if batch.table(3) is None and b"ARROW:experimental_compression" not in batch.data:
        return spent
    # A compressed buffer starts with its length when decompressed, or -1 if it was left as it was.
    stated = (unpack_from("<q", body or b"", at)[0] for at in compress(starts, sizes))
    return spent + sum(max(size, 0) for size in stated)


def _viewed_bytes(array: pa.Array) -> int:
    """The length of the text in string views, of which any number may show the same bytes."""
    if pa.types.is_string_view(array.type):
        views = np.frombuffer(array.buffers()[1] or b"", "<u4", 4 * (array.offset + len(array)))
        return int(views[::4][array.offset :].sum(dtype=np.uint64))
    if pa.types.is_struct(array.type):
        return sum(map(_viewed_bytes, array.flatten()))
    parts = (getattr(array, part, None) for part in ("dictionary", "values", "storage"))
    return sum(_viewed_bytes(part) for part in parts if part is not None)
