"""A file of rows and columns, whatever its format, and which column is which."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
from firstsight import limits
from firstsight.columns import CellError, Text, find, listed, shown
from firstsight.errors import InputError
from firstsight.schema import Schema

from firstsight_worker.formats.cells import Cells
from firstsight_worker.formats.columnar import Placement, is_array, overlong
from firstsight_worker.formats.files.types import Columns
from firstsight_worker.formats.messages.envelopes import row_prefix

LABEL_NAMES = ("label", "class", "target", "labels", "class_label")
NO_ROWS = "it has no rows of data"
ROW = "\0row"  # A column of row numbers from 0, in a batch that may lack some rows.


@dataclass
class Table:
    """`batches` gives each column as text, or in the type in which the file stores it."""

    batches: Iterator[pa.RecordBatch]
    named: bool = True  # False if the names are only x1, x2, ...
    decimal: str | None = "."  # None if the file has not shown which mark it uses.
    categorical: Sequence[str] = ()  # The columns that the file itself declares so.
    aside: dict[str, str] = field(default_factory=dict)  # Why a column is no feature unless kept.
    notes: list[str] = field(default_factory=list)
    progress: Callable[[], float | None] | None = None

    def chunks(self) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch, after the count of rows before it."""
        start = 0
        for batch in filter(len, self.batches):
            check_width(batch.num_columns)
            yield start, batch
            start += len(batch)
        if not start:
            raise InputError(NO_ROWS)

    def with_roles(
        self, schema: Schema | None, columns: Columns
    ) -> Iterator[tuple[int, pa.RecordBatch, Roles]]:
        """`chunks`, with the part that each column plays."""
        layout = None
        for start, batch in self.chunks():
            if layout is None or batch.schema != layout:  # The files of a folder need not agree.
                layout = batch.schema
                if schema:
                    roles = Roles.of(batch, self.named, schema, columns)
                else:
                    roles = Roles.as_written(layout.names, self.named, columns)
            yield start, batch, roles


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Batches as one. A column that some lack has gaps, and one whose type varies becomes text."""
    if all(batch.schema.equals(batches[0].schema) for batch in batches):
        return pa.concat_batches(batches)
    columns = {}
    for name in dict.fromkeys(name for batch in batches for name in batch.schema.names):
        parts = [
            b[name] if b.schema.get_field_index(name) >= 0 else pa.nulls(len(b)) for b in batches
        ]
        kinds = {part.type for part in parts if part.null_count < len(part)} or {pa.string()}
        text = pa.list_(pa.string()) if any(map(is_array, kinds)) else pa.string()
        kind = kinds.pop() if len(kinds) == 1 else text
        columns[name] = pa.concat_arrays(
            [
                p.cast(kind) if is_array(p.type) == is_array(kind) else pa.nulls(len(p), kind)
                for p in parts
            ]
        )
    return pa.record_batch(columns)


def check_width(count: int) -> None:
    if count > limits.MAX_FEATURES + 100:  # This leaves room for a label, an id and others.
        raise InputError(f"it has {count:,} columns; the limit is {limits.MAX_FEATURES:,} features")


def check_labels(labels: Text, column: str) -> None:
    if (rows := overlong(labels)).any():
        problem = f"the label is over {limits.MAX_NAME_LENGTH:,} characters long"
        raise CellError(int(rows.argmax()), column, problem)


def numbered(count: int) -> list[str]:
    return [f"x{at}" for at in range(1, count + 1)]


def choose(wanted: str | None, usual: Iterable[str | None], names: Sequence[str]) -> str | None:
    """The column that the user named or numbered, or else the first with a usual name."""
    starts = [row_prefix(names), ""]
    tried = (start + name for name in ([wanted] if wanted else usual) if name for start in starts)
    found = next(filter(None, (find(name, names) for name in tried)), None)
    if found is None and wanted:
        if not (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
            raise InputError(f"it has no column {shown(wanted)}; its columns are {listed(names)}")
        return names[int(wanted) - 1]
    return found


def within(wanted: Iterable[str], names: Sequence[str], strict: bool = True) -> set[str]:
    """The columns that the user named. The name of a nested object stands for all its fields."""
    found: set[str | None] = set()
    for name in wanted:
        # The second of two columns called `size` is `size.1`, which is no field of the first.
        field = re.compile(rf"({re.escape(row_prefix(names))})?{re.escape(name)}\.\D", re.I)
        fields = list(filter(field.match, names))
        must_exist = not fields and (strict or name.isdecimal())
        found.update(fields, [choose(name if must_exist else None, [name], names)])
    return set(filter(None, found))


@dataclass(frozen=True)
class Roles:
    """The places of a stream's features, label and id, and the names to send them under."""

    features: dict[str, int]
    label: int | None
    id: int | None
    label_key: str
    placement: Placement | None = None

    @classmethod
    def as_written(cls, names: list[str], named: bool, columns: Columns) -> Roles:
        """What can be told without a model."""
        label, id = choose(columns.label, LABEL_NAMES, names), choose(columns.id, ["id"], names)
        # A column that is merely called `class` may be a feature, so it keeps its own name too.
        key = label if label and "label" in names else "label"
        dropped = {ROW, "id", key, *within(columns.ignore, names, strict=False)} if named else ()
        features = {name: at for at, name in enumerate(names) if name not in dropped}
        return cls(features, _place(label, names), _place(id, names), key)

    @classmethod
    def of(cls, batch: pa.RecordBatch, named: bool, schema: Schema, columns: Columns) -> Roles:
        names = batch.schema.names if named else _layout(batch, schema)
        others = [name for name in LABEL_NAMES if find(name, schema.names) is None]
        label = choose(columns.label, [schema.label_column, *others], names)
        id = choose(columns.id, [schema.id_column, "id"], names)
        layout = pa.schema(zip(names, batch.schema.types, strict=False))
        placement = Placement.of(schema, layout, columns.features or schema.features_column)
        if len(placement.absent()) == len(schema.names) and not schema.named:
            taken = {label, id, ROW, *within(columns.ignore, names, strict=False)}
            places = [at for at, name in enumerate(names) if name not in taken]
            if len(places) != len(schema.names):
                raise InputError(
                    f"the model knows its {len(schema.names)} features by position, but there are "
                    f"{len(places)} columns; name the others with --label, --id and --ignore"
                )
            placement = Placement(schema, {place: at for at, place in enumerate(places)}, {})
        if absent := placement.absent():
            raise InputError(f"it has no column {listed(absent)}; its columns are {listed(names)}")
        if label and names.index(label) in placement.single:
            raise InputError(f"column {shown(label)} is a feature of the model, not a label")
        key = schema.label_column if "label" in schema.names else "label"
        return cls(placement.columns(), _place(label, names), _place(id, names), key, placement)


def _place(name: str | None, names: Sequence[str]) -> int | None:
    return None if name is None else names.index(name)


def beyond_training(columns: Columns, schema: Schema | None) -> Columns:
    """The options without those that only repeat what the model knows.

    One `--label` can serve a training file and its stream, and the stream may lack that column.
    """
    if schema is None:
        return columns

    def news(wanted: str | None, trained: str | None) -> str | None:
        spellings = [trained or ""]
        if trained in schema.file_columns:
            number = schema.file_columns.index(trained) + 1
            spellings += [f"{number}"] if schema.named else [f"{number}", f"x{number}"]
        return None if wanted is None or find(wanted, spellings) else wanted

    label, id = news(columns.label, schema.label_column), news(columns.id, schema.id_column)
    return replace(columns, label=label, id=id)


def ends_blank(batch: pa.RecordBatch) -> bool:
    """Whether the last column is empty, as when a separator ends each row."""
    return batch.num_columns > 1 and not any(Cells(batch.columns[-1]).words().words)


def _layout(batch: pa.RecordBatch, schema: Schema) -> Sequence[str]:
    width = batch.num_columns
    layout = schema.layouts.get(width) or schema.layouts.get(width - ends_blank(batch))
    if layout is None:
        expected = " or ".join(map(str, sorted(schema.layouts)))
        raise InputError(f"it has no header and {width} columns; the model needs {expected}")
    return layout
