"""A file's rows as example messages, for `replay`.

With no model at hand, a message keeps the file's own names and spellings and leaves their meaning
to the worker. With one, it has only what the model reads.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from firstsight.columns import Text
from firstsight.errors import InputError
from firstsight.schema import Schema

from firstsight_worker.formats.cells import Cells, is_number, matches
from firstsight_worker.formats.columnar import is_array
from firstsight_worker.formats.files import spelling
from firstsight_worker.formats.files.formats import opened
from firstsight_worker.formats.files.records import Records
from firstsight_worker.formats.files.table import ROW, Table, beyond_training, joined
from firstsight_worker.formats.files.types import Columns
from firstsight_worker.formats.messages.decisions import streams
from firstsight_worker.formats.messages.fields import ROW_FIELD


class _Rows(NamedTuple):
    """A batch of rows, under the names to send."""

    ids: Cells
    features: dict[str, Cells]
    labels: dict[str, Text]  # One column, or none.


def read_messages(
    path: Path | str, columns: Columns, *, schema: Schema | None = None, numbered: bool = True
) -> Iterator[list[bytes]]:
    """Batches of JSON messages. With `numbered`, a row that has no id gets its number from 1."""
    columns, join = beyond_training(columns, schema), spelling.join
    with opened(path, columns, schema) as source:
        if isinstance(source, Records):
            yield from source.messages(columns, schema, numbered)
            return
        for ids, features, labels in _rows(source, columns, schema, numbered):
            members = {name: spelling.values(cells) for name, cells in features.items()}
            arrays = [name for name, cells in features.items() if is_array(cells.array.type)]
            if schema or not source.named:
                arrays = [schema.features_column if schema else ROW_FIELD]
                members = {arrays[0]: join(*members.values(), between=",")}
            members |= {name: join("[", members[name], "]") for name in arrays}
            members |= {name: spelling.strings(t.words, t.codes) for name, t in labels.items()}
            pairs = ((f",{spelling.string(name)}:", cells) for name, cells in members.items())
            messages = join('{"id":', spelling.ids(ids), *chain.from_iterable(pairs), "}")
            yield messages.cast(pa.binary()).to_pylist()


def read_arrow_messages(
    path: Path | str, columns: Columns, size: int, *, schema: Schema | None = None
) -> Iterator[tuple[list[bytes], int]]:
    """For each `size` rows: an Arrow message, or several if need be, and the count of rows."""
    columns = beyond_training(columns, schema)
    words = {schema.names[at] for at in schema.categorical} if schema else set()
    waiting: list[pa.RecordBatch] = []
    with opened(path, columns, schema) as source:
        table = source.table() if isinstance(source, Records) else source
        if not table.named and not schema:
            raise InputError("it has no header, so --arrow needs --model to name its columns")
        for ids, features, labels in _rows(table, columns, schema, numbered=True):
            whole = pc.all(matches(ids.trimmed, spelling.WHOLE_NUMBER)).as_py()
            arrays = {"id": ids.trimmed.cast(pa.int64()) if whole else ids.trimmed}
            arrays |= {name: _typed(cells, name in words) for name, cells in features.items()}
            arrays |= {name: pa.array(t.words).take(t.codes) for name, t in labels.items()}
            waiting.append(pa.record_batch(arrays))
            if sum(map(len, waiting)) >= size:
                batch = joined(waiting)
                while len(batch) >= size:
                    yield streams(batch[:size]), size
                    batch = batch[size:]
                waiting = [batch] if len(batch) else []
        if waiting:
            yield streams(joined(waiting)), sum(map(len, waiting))


def _rows(table: Table, columns: Columns, schema: Schema | None, numbered: bool) -> Iterator[_Rows]:
    for start, batch, roles in table.with_roles(schema, columns):
        cells = [Cells(array, table.decimal) for array in batch.columns]
        rows = batch[ROW].to_numpy() if ROW in batch.schema.names else start + np.arange(len(batch))
        numbers = Cells(pa.array(rows + 1) if numbered else pa.nulls(len(batch)))
        yield _Rows(
            numbers if roles.id is None else cells[roles.id],
            {name: cells[place] for name, place in roles.features.items()},
            {} if roles.label is None else {roles.label_key: cells[roles.label].labels()},
        )


def _typed(cells: Cells, is_category: bool) -> pa.Array:
    """Numbers as numbers, which the worker reads fastest, and the rest as text."""
    kind = cells.array.type
    if is_number(kind.value_type if is_array(kind) else kind):
        return cells.array
    if is_array(kind):
        is_text = spelling.plain_numbers(Cells(cells.array.flatten())) is None
        return cells.array if is_text else cells.array.cast(pa.list_(pa.float64()))
    if is_category or spelling.plain_numbers(Cells(cells.text)) is None:
        return cells.text
    numbers = cells.text.cast(pa.float64())
    is_exact = pc.max(pc.abs(numbers)).as_py() < 2**53  # A larger one would lose digits.
    return numbers if is_exact else cells.text
