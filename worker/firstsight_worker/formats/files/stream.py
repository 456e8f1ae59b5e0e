"""A file's rows in chunks, encoded for a model."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from firstsight.columns import CellError
from firstsight.errors import InputError
from firstsight.schema import Schema, in_range, unusable

from firstsight_worker.formats.cells import Cells
from firstsight_worker.formats.files.formats import opened
from firstsight_worker.formats.files.records import Records
from firstsight_worker.formats.files.table import Roles, Table, beyond_training, check_labels
from firstsight_worker.formats.files.types import Chunk, Columns
from firstsight_worker.formats.messages import Decoder

_MOST_CELLS = 2**21  # Categories can make a row far wider encoded than it is in the file.


def read_stream(path: Path | str, schema: Schema, columns: Columns) -> Iterator[Chunk]:
    columns, step = beyond_training(columns, schema), _MOST_CELLS // schema.width
    with opened(path, columns, schema) as source:
        if isinstance(source, Records):
            yield from _from_records(source, schema, columns, step)
        else:
            yield from _from_table(source, schema, columns, step)


def _from_table(table: Table, schema: Schema, columns: Columns, step: int) -> Iterator[Chunk]:
    for start, batch, roles in table.with_roles(schema, columns):
        for at in range(0, len(batch), step):
            try:
                yield _chunk(batch.slice(at, step), start + at, roles, table)
            except CellError as error:
                error.row += start + at
                raise


def _chunk(batch: pa.RecordBatch, start: int, roles: Roles, table: Table) -> Chunk:
    assert roles.placement
    schema, coded = roles.placement.schema, roles.placement.code(batch, table.decimal)
    truth = None if roles.label is None else Cells(batch[roles.label], table.decimal).labels()
    if truth is not None:
        check_labels(truth, schema.label_column)
    skipped = []
    if not in_range(coded):
        vacant, coded = schema.unmeasured(coded), schema.filled(coded)
        for row in np.flatnonzero(unusable(coded).any(axis=1) & ~vacant)[:1].tolist():
            raise roles.placement.fault(batch, coded, row)[1]
        skipped = (start + np.flatnonzero(vacant)).tolist()
        batch, coded, truth = batch.filter(~vacant), coded[~vacant], truth and truth[~vacant]
    ids = None if roles.id is None else partial(_cell_ids, batch[roles.id])
    return Chunk(schema.expand(coded), truth, ids, table.progress and table.progress(), skipped)


def _from_records(records: Records, schema: Schema, columns: Columns, step: int) -> Iterator[Chunk]:
    """Records go through the worker's own decoder, as the messages that `replay` would send."""
    decoder = Decoder(schema, features_field=columns.features or "features")
    start, decided, has_ids, first = 0, 0, False, ""
    for chunk in records.messages(columns, schema, numbered=False):
        for at in range(0, len(chunk), step):
            examples = decoder.decode(chunk[at : at + step])
            for reject in examples.rejects:
                problem = f"data row {start + at + reject.index + 1:,}: {reject.detail}"
                first = first or f"{problem} ({reject.reason})"
                if not reject.vacant:
                    raise InputError(problem)
            if not decided:  # Chunks must agree, so the first settles it.
                has_ids = any(id is not None for id in examples.ids)
            ids = partial(_json_ids, examples.ids) if has_ids else None
            skipped = [start + at + reject.index for reject in examples.rejects]
            share, decided = records.progress and records.progress(), decided + len(examples.X)
            yield Chunk(examples.X, examples.truth, ids, share, skipped)
        start += len(chunk)
    if not decided:
        raise InputError(f"no row can be decided; {first}")


def _cell_ids(cells: pa.Array) -> list[str]:
    return list(Cells(cells).trimmed.to_pylist())


def _json_ids(ids: list[Any]) -> list[str]:
    encode = msgspec.json.encode
    return ["" if id is None else id if isinstance(id, str) else encode(id).decode() for id in ids]
