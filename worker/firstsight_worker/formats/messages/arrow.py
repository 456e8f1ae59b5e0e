"""Arrow messages, each of many examples. No Python object is made for a good row."""

import json
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from firstsight import limits
from firstsight.columns import listed, shown
from firstsight.numeric.kernel import Floats, Mask
from firstsight.schema import in_range, unusable

from firstsight_worker.formats.cells import Cells, is_number
from firstsight_worker.formats.columnar import Placement, finder, flattened, is_array, overlong
from firstsight_worker.formats.messages import ipc, slow_path
from firstsight_worker.formats.messages.examples import Block
from firstsight_worker.formats.messages.fields import Fields
from firstsight_worker.formats.messages.rejects import Reason, Reject, Unusable

_REJECT_BYTES = 2**16  # A bad row is forwarded alone, up to this size.
# Each call into pyarrow or the detector has a fixed cost, so messages are joined up to this size.
_JOINED_ROWS, _JOINED_BYTES = 2**14, 4 << 20


@dataclass(frozen=True)
class _Plan:
    """What was worked out from a message's columns. The next is likely to have the same."""

    sent: pa.Schema
    is_flat: bool
    placement: Placement
    label: int | None
    id: int | None


class _Opened(NamedTuple):
    """A sound message, with its nested fields under dotted names."""

    batch: pa.RecordBatch
    plan: _Plan
    size: int  # Its bytes, or those of the matrix that it gives if that is larger.


class ArrowDecoder:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._schema = fields, fields.schema
        self._plan: _Plan | None = None

    def decode(self, values: Iterable[bytes]) -> Iterator[Block | Unusable]:
        """Blocks that cover the messages in order, and the fault of each that is refused whole."""
        group: list[_Opened] = []
        rows = size = 0
        for value in values:
            try:
                opened = self._open(value)
            except Unusable as error:
                yield from self._blocks(group)
                yield error
                group, rows, size = [], 0, 0
                continue
            rows, size = rows + len(opened.batch), size + opened.size
            is_full = rows > _JOINED_ROWS or size > _JOINED_BYTES
            if group and (is_full or opened.plan is not group[0].plan):
                yield from self._blocks(group)
                group, rows, size = [], len(opened.batch), opened.size
            group.append(opened)
        yield from self._blocks(group)

    def _open(self, value: bytes) -> _Opened:
        slow_path.check_size(value)
        with _refusing():
            batch = ipc.read_batch(value)
            ipc.check_unpacked(size := 8 * len(batch) * self._schema.width)
            plan = self._plan
            if plan is None or not plan.sent.equals(batch.schema):
                plan = self._plan = self._planned(batch.schema, flattened(batch).schema)
            batch = batch if plan.is_flat else flattened(batch)
            return _Opened(batch, plan, max(size, batch.get_total_buffer_size()))

    def _blocks(self, group: list[_Opened]) -> Iterator[Block | Unusable]:
        """One block for all these messages if every row is good, and else a result for each."""
        try:
            if group:
                with _refusing():
                    block = self._block([opened.batch for opened in group], group[0].plan)
                yield block
        except Unusable as error:
            if len(group) == 1:
                yield error
            else:
                for opened in group:
                    yield from self._blocks([opened])

    def _planned(self, sent: pa.Schema, columns: pa.Schema) -> _Plan:
        placement = Placement.of(self._schema, columns, self._fields.features)
        absent = set(placement.absent())
        needed = [f.name for f in self._schema.features if f.name in absent and f.fill is None]
        if needed or len(absent) == len(self._schema.names):
            detail = f"the message has no column {listed(needed or self._schema.names)}"
            raise Unusable("missing_feature", detail)
        find = finder(columns.names)

        def first(names: tuple[str, ...]) -> int | None:
            found = (find(start + name) for start in (placement.prefix, "") for name in names)
            at = next((at for at in found if at is not None), None)
            if at is not None and is_array(columns.types[at]):
                detail = f"column {shown(columns.names[at])} must hold one value a row, not arrays"
                raise Unusable("wrong_type", detail)
            return at

        label, id = first(self._fields.labels), first(self._fields.ids)
        return _Plan(sent, sent.equals(columns), placement, label, id)

    def _block(self, batches: list[pa.RecordBatch], plan: _Plan) -> Block:
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        schema, coded = self._schema, plan.placement.code(batch)
        labels = None if plan.label is None else Cells(batch[plan.label]).labels()
        ids = None if plan.id is None else batch[plan.id]
        long, vacant = _overlong_ids(ids, len(batch)), np.zeros(len(batch), bool)
        if labels is not None:
            long |= overlong(labels)
        bad = long
        if not in_range(coded):
            vacant, coded = schema.unmeasured(coded), schema.filled(coded)
            bad = long | vacant | unusable(coded).any(axis=1)
        if not bad.any():
            lengths = list(map(len, batches))
            index = np.concatenate(list(map(np.arange, lengths)))
            return Block(schema.expand(coded), lengths, index, _plain(ids), labels, [])

        rows, index = np.flatnonzero(bad).tolist(), np.flatnonzero(~bad)
        if len(rows) > limits.MAX_ARROW_REJECTS or len(batches) > 1:
            reason, detail = _why(batch, plan, coded, long, vacant, rows[0])
            raise Unusable(reason, f"{len(rows):,} rows are bad; in row {rows[0]}, {detail}")
        rejects = [
            Reject(row, *_why(batch, plan, coded, long, vacant, row), value=_alone(batch, row))
            for row in rows
        ]
        ids, labels = None if ids is None else ids.take(index), labels and labels[index]
        return Block(schema.expand(coded[index]), [len(index)], index, _plain(ids), labels, rejects)


def rows_of(value: bytes) -> pa.RecordBatch:
    """A message's rows, with nested fields under dotted names."""
    slow_path.check_size(value)
    with _refusing():
        return flattened(ipc.read_batch(value))


def fields_of(value: bytes, index: int) -> dict[str, Any]:
    batch = rows_of(value)
    if not 0 <= index < len(batch):
        raise Unusable("bad_arrow", f"the message has {len(batch):,} rows, so none is row {index}")
    with _refusing():
        return dict(json.loads(_alone(batch, index, limits.MAX_MESSAGE_BYTES)))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, ArithmeticError, struct.error) as error:
        cause = ascii(str(error).partition("\n")[0][:120])[1:-1]
        raise Unusable("bad_arrow", f"the message is not a sound Arrow stream: {cause}") from None


def _why(
    batch: pa.RecordBatch, plan: _Plan, coded: Floats, long: Mask, vacant: Mask, row: int
) -> tuple[Reason, str]:
    if long[row]:
        return "too_large", f"the label or the id is over {limits.MAX_NAME_LENGTH:,} characters"
    if vacant[row]:
        return "missing_feature", slow_path.UNMEASURED
    reason, error = plan.placement.fault(batch, coded, row)
    return reason, f"feature {shown(error.column)}: {error.problem}"


def _plain(ids: pa.Array | None) -> pa.Array | None:
    """Ids as numbers or as text, which any reader of the decisions can take."""
    return ids if ids is None or is_number(ids.type) else ids.cast(pa.string())


def _overlong_ids(ids: pa.Array | None, count: int) -> Mask:
    if ids is None or is_number(ids.type):
        return np.zeros(count, bool)
    coded = pa.types.is_dictionary(ids.type)
    lengths = pc.utf8_length((ids.dictionary if coded else ids).cast(pa.string()))
    long = pc.greater(lengths.take(ids.indices) if coded else lengths, limits.MAX_NAME_LENGTH)
    return np.array(long.fill_null(False))


def _alone(batch: pa.RecordBatch, row: int, room: int = _REJECT_BYTES) -> bytes:
    """One row as a JSON message, less the columns that do not fit."""
    cells = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        cell = column[row]
        cell = cell.value if isinstance(cell, pa.DictionaryScalar) and cell.is_valid else cell
        if cell.is_valid and is_array(cell.type):
            size = 20 * len(cell) + cell.values.nbytes
        else:
            size = len(cell.as_buffer() or b"") if isinstance(cell, pa.StringScalar) else 20
        if size + len(name) <= room:
            room -= size + len(name)
            plain = not pa.types.is_temporal(cell.type)  # Python's own dates end at the year 9999.
            cells[name] = (cell if plain else cell.cast(pa.string())).as_py()
    return json.dumps(cells, default=str).encode()
