"""A topic's messages as rows to train on.

Nobody can mend a topic as they would a file. So what cannot be used is skipped and counted, as the
worker would reject it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from firstsight.bookkeeping import FEW_ROWS
from firstsight.columns import Text, listed, number
from firstsight.errors import InputError
from firstsight.numeric.kernel import Floats
from firstsight.schema import unusable

from firstsight_worker.formats.cells import UNREADABLE
from firstsight_worker.formats.columnar import overlong
from firstsight_worker.formats.files.records import batch_of
from firstsight_worker.formats.files.source import naming
from firstsight_worker.formats.files.table import ROW, Table
from firstsight_worker.formats.files.training import Draft
from firstsight_worker.formats.files.types import Columns, Training
from firstsight_worker.formats.messages import Registry, Unusable, envelopes, is_arrow, slow_path
from firstsight_worker.formats.messages.arrow import rows_of
from firstsight_worker.formats.messages.fields import ROW_FIELD
from firstsight_worker.formats.messages.registry import read_record

_MOST_BYTES = 2**27  # Of rows to learn from. Arrow messages can hold far more than training needs.
_GAPS = 0.05  # A field that more rows lack is optional, and to require it would reject them all.


def infer_training(
    values: Iterable[bytes | None],
    columns: Columns | None = None,
    *,
    registry: Registry | None = None,
    fill_missing: bool = False,
    one_class: bool = False,
) -> Training:
    notes: list[str] = []
    with naming("the messages", unit="message"):
        batches = list(_batches(values, registry, notes))
        draft = Draft.of(Table(iter(batches), notes=notes), columns or Columns(), guess_label=False)
        _clean(draft, fill_missing)
        labelled = 0 if draft.labels is None else int((~draft.labels.missing()).sum())
        if not one_class and labelled < min(FEW_ROWS, len(draft.rows) / 2):
            notes.append(f"{labelled or 'None'} of the rows have a label, so all are one class.")
            draft.labels = None
        return draft.finish(fill_missing, one_class)


def _batches(
    values: Iterable[bytes | None], registry: Registry | None, notes: list[str]
) -> Iterator[pa.RecordBatch]:
    records: dict[int, dict[str, Any]] = {}
    faults, size, at = [], 0, -1
    for at, value in enumerate(values):
        try:
            if value and is_arrow(value):
                batch = rows_of(value)
                yield batch.append_column(ROW, pa.repeat(at, len(batch)))
                size += max(batch.nbytes, 8 * len(batch) * batch.num_columns)
            else:
                record = slow_path.as_object(read_record(value, registry, frozenset()))
                if envelopes.is_delete(record):
                    raise Unusable("missing_feature", "it is a delete event")
                if ROW_FIELD in record:
                    raise Unusable(
                        "missing_feature", "its cells have no names; replay a header too"
                    )
                records[at], size = record, size + len(value or b"")
        except Unusable as error:
            faults.append(error.detail)
        if size > _MOST_BYTES:
            notes.append(f"The first {at + 1:,} messages hold as many rows as training takes.")
            break
    if faults and len(faults) == at + 1:
        raise InputError(f"none of the {at + 1:,} can be used; in the first, {faults[0]}")
    if faults:
        notes.append(f"Skipped {len(faults):,} message(s); in the first, {faults[0]}.")
    yield batch_of(records)


def _clean(draft: Draft, fill_missing: bool) -> None:
    """Drop the fields that many rows lack, and then the rows with a cell that cannot be used."""
    for name, column in draft.raw.items():
        if isinstance(column, Text) and column.is_numeric():
            values = [UNREADABLE if n is None else n for n in map(number, column.words)]
            draft.raw[name] = np.array(values)[column.codes]
    cells: dict[str, Floats] = {
        name: np.where(column.missing(), np.nan, 0) if isinstance(column, Text) else column
        for name, column in draft.raw.items()
    }
    gaps = {name: ~np.isfinite(column) for name, column in cells.items()}
    # Messages of another kind, such as heartbeats, lack most of the usual fields.
    usual = [gap for gap in gaps.values() if gap.mean() < 0.5]
    kept = np.mean(usual or [np.zeros(len(draft.rows))], axis=0) <= 0.5
    most = 0.5 if fill_missing else _GAPS
    optional = [n for n, gap in gaps.items() if gap[kept].mean() > most and n not in draft.keep]
    if len(optional) == len(cells):
        raise InputError(
            "no field is in nearly every one; train with --fill-missing, or from a file"
        )
    if optional:
        draft.notes.append(f"Left out {listed(optional)}: over {most:.0%} of the rows lack it.")
    for name in cells.keys() - optional:
        kept &= ~unusable(cells[name]) | (gaps[name] & fill_missing)
    if draft.labels is not None:
        kept &= ~overlong(draft.labels)
        draft.labels = Text.of(draft.labels[kept].tolist())
    if not kept.all():
        draft.notes.append(f"Skipped {(~kept).sum():,} row(s) with a missing or unusable value.")
    draft.rows = draft.rows[kept]
    draft.raw = {
        name: Text.of(c[kept].tolist(), c.declared) if isinstance(c, Text) else c[kept]
        for name, c in draft.raw.items()
        if name not in optional
    }
