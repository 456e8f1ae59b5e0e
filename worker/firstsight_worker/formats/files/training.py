"""A table as a schema and a matrix to train on."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from firstsight import limits
from firstsight.bookkeeping import FEW_ROWS
from firstsight.columns import CellError, Column, Text, elements, listed, shown
from firstsight.errors import InputError
from firstsight.numeric.kernel import Indices
from firstsight.schema import Schema, infer_features

from firstsight_worker.formats.cells import UNREADABLE, Cells
from firstsight_worker.formats.columnar import is_array, spread
from firstsight_worker.formats.files import table as tables
from firstsight_worker.formats.files.formats import opened
from firstsight_worker.formats.files.label import last_column, like_labels, usual_label
from firstsight_worker.formats.files.records import Records
from firstsight_worker.formats.files.table import ROW, Table, choose, within
from firstsight_worker.formats.files.types import Columns, Training
from firstsight_worker.formats.messages.envelopes import ADDED, row_prefix


def read_training(
    path: Path | str, columns: Columns, *, fill_missing: bool = False, one_class: bool = False
) -> Training:
    """A file as a schema, an encoded matrix and, unless it is of `one_class`, labels."""
    with opened(path, columns) as source:
        if isinstance(source, Records) and source.is_one_object():
            raise InputError("it is one JSON object; each row needs an object of its own")
        table = source.table() if isinstance(source, Records) else source
        draft = Draft.of(table, columns, guess_label=not one_class)
        if draft.labels and not (columns.label or one_class):
            labelled = (~draft.labels.missing()).sum()
            if 0 < labelled < min(FEW_ROWS, len(draft.rows) / 10):
                raise InputError(
                    f"only {labelled} of its {len(draft.rows):,} rows have a label; name its "
                    "column with --label to train on those alone, or give --one-class"
                )
        return draft.finish(fill_missing, one_class)


@dataclass
class Draft:
    """A table whose columns have been given their parts, and whose values are yet to be checked."""

    raw: dict[str, Column]  # The columns that may be features.
    labels: Text | None
    rows: Indices
    keep: set[str]
    notes: list[str]
    schema: Callable[..., Schema]  # It takes the features.

    @classmethod
    def of(cls, table: Table, columns: Columns, guess_label: bool) -> Draft:
        batch, notes = tables.joined([batch for _, batch in table.chunks()]), table.notes
        pairs = zip(batch.schema.names, batch.columns, strict=True)
        cells = {name: Cells(array, table.decimal) for name, array in pairs}
        rows = cells.pop(ROW).array.to_numpy() if ROW in cells else np.arange(len(batch))
        if not table.named:
            notes.append("There is no header, so the columns are called x1, x2, ... by position.")
            if tables.ends_blank(batch):
                cells.popitem()
        names = list(cells)
        ignored, categorical = within(columns.ignore, names), within(columns.categorical, names)
        keep = within(columns.keep, names) | categorical
        aside = _aside(cells, columns.features) | table.aside
        free = [n for n in names if n not in ignored | keep and not is_array(cells[n].array.type)]

        if id := choose(columns.id, ["id"], names if columns.id else free):
            notes.append(f"Column {shown(id)} is the id.")
        label = choose(columns.label, (), names) or usual_label({n: cells[n] for n in free})
        how = ""
        if not label and guess_label:
            candidates = {name: cells[name] for name in free if name != id and name not in aside}
            label, how = last_column(candidates, table.named), ", being the last"
        if label and is_array(cells[label].array.type):
            raise InputError(f"column {shown(label)} holds arrays, but a row has one label")
        if label:
            notes.append(f"Column {shown(label)} is the label{how}.")
            copies = [name for name in free if _agree(cells[name], cells[label])]
            aside |= dict.fromkeys(copies, "it is a copy of the label")

        others = [name for name in names if name not in {label, id, *ignored}]
        aside = {name: aside[name] for name in others if name in aside and name not in keep}
        _note_left_out(notes, aside)
        chosen = {name: cells[name] for name in others if name not in aside}
        raw, array = _features(chosen, columns.features, {*categorical, *table.categorical}, notes)
        inner = {name for name in raw if array or name not in cells}

        # A numbered label column could be mistaken for a feature of a stream that has a header.
        title = label if label and table.named else "label"
        layout = () if inner else tuple(title if name == label else name for name in names)
        schema = partial(
            Schema,
            label_column=title,
            id_column=id,
            features_column=array or "features",
            file_columns=layout,
            named=table.named and not array,
        )
        labels = cells[label].labels() if label else None
        return cls(raw, labels, rows, keep | inner, notes, schema)

    def finish(self, fill_missing: bool, one_class: bool) -> Training:
        try:
            return self._finish(fill_missing, None if one_class else self.labels)
        except CellError as error:
            row, wrong_length = int(self.rows[error.row]), error.value == UNREADABLE
            problem = "the array has another length than most" if wrong_length else error.problem
            raise CellError(row, error.column, problem, error.value) from None

    def _doubts(self, schema: Schema) -> Iterator[str]:
        """Notes on what may be amiss in the features, where nothing can settle it."""
        columns = {name: self.raw[name] for name in schema.names if name not in self.keep}
        for name in like_labels(name for name in columns if name != "y"):
            yield f"Column {shown(name)} is named like a label. If it is one, train with --ignore."
        for name, column in columns.items():
            if isinstance(column, Text):
                plain = [normalize("NFKC", word).casefold().rstrip(".") for word in column.words]
                counts = Counter(plain)
                if alike := [w for w, p in zip(column.words, plain, strict=True) if counts[p] > 1]:
                    yield f"In column {shown(name)}, {listed(alike)} are different categories."
            elif len(column) >= FEW_ROWS:
                steps = np.diff(column.clip(-1e300, 1e300))
                if (steps >= 0).all() and (steps > 0).mean() > 0.5:
                    yield f"Column {shown(name)} never falls. If it is a time, train with --ignore."

    def _finish(self, fill_missing: bool, labels: Text | None) -> Training:
        features, left_out = infer_features(self.raw, fill_missing, self.keep)
        schema, notes = self.schema(features), self.notes
        _note_left_out(notes, left_out)
        coded = schema.code({name: self.raw[name] for name in schema.names})
        notes += self._doubts(schema)
        kept = ~schema.unmeasured(coded)
        if fill_missing:
            notes.append("A gap is filled with its feature's median or commonest category.")
        if not kept.all():
            notes.append(f"Left out {(~kept).sum():,} row(s) with none of the measured features.")
        schema.check(coded)
        if labels is not None:
            _check_classes(labels, schema.label_column)
            if unlabelled := (labels.missing() & kept).sum():
                notes.append(f"Left out {unlabelled:,} row(s) with no label.")
            kept &= ~labels.missing()
        elif self.labels is not None:
            notes.append("The labels are not used: every row is of the one class.")
        rows = np.flatnonzero(kept)
        names = [""] * len(rows) if labels is None else labels[rows].tolist()
        if len(sample := schema.training_rows(names)) < len(rows):
            notes.append(f"Categories make the rows wide, so it trains on {len(sample):,}.")
        rows, names = rows[sample], [names[at] for at in sample.tolist()]
        X = schema.expand(coded if len(rows) == len(coded) else coded[rows])
        return Training(schema, X, None if labels is None else names, notes, self.rows[rows])


def _features(
    cells: dict[str, Cells], wanted: str | None, declared: set[str], notes: list[str]
) -> tuple[dict[str, Column], str | None]:
    """The columns to infer features from, and the array that holds them all, if one does."""
    arrays = [name for name, column in cells.items() if is_array(column.array.type)]
    if array := choose(None, [wanted or "features", *(arrays if len(cells) == 1 else ())], arrays):
        if rest := [name for name in cells if name != array]:
            notes.append(f"Left out {listed(rest)}: the array {shown(array)} has the features.")
        parts = _elements(cells[array].array, numbers_only=False)
        return dict(zip(tables.numbered(len(parts)), parts, strict=True)), array
    raw: dict[str, Column] = {}
    for name, column in cells.items():
        if name not in arrays:
            raw[name] = column.words(declared=True) if name in declared else column.column()
        elif parts := _elements(column.array, numbers_only=True):
            raw |= zip(elements(name, len(parts)), parts, strict=True)
        else:
            notes.append(f"Left out {shown(name)}: its arrays are not numbers of one length.")
    if not raw:
        raise InputError("it has no column that could be a feature; check --separator")
    return raw, None


def _aside(cells: dict[str, Cells], features: str | None) -> dict[str, str]:
    """Why a column is no feature, for those that its place alone rules out."""
    prefix, why = row_prefix(cells), "it belongs to the envelope"
    if features and features not in cells:
        if not any(name.startswith(f"{features}.") for name in cells):
            raise InputError(f"it has no array or object {shown(features)}; it has {listed(cells)}")
        prefix, why = f"{features}.", f"it is outside {shown(features)}"
    aside = {name: why for name in cells if not name.startswith(prefix) or name in ADDED}
    for name, column in cells.items():
        if name.endswith(".1") and name[:-2] in cells and column.array == cells[name[:-2]].array:
            aside[name] = f"it is a copy of {shown(name[:-2])}"
    return aside


def _agree(one: Cells, other: Cells) -> bool:
    """Whether two columns name the same classes, row by row. Nearly all differ in the first few."""
    return all(
        Cells(one.array[:rows]).labels().tolist() == Cells(other.array[:rows]).labels().tolist()
        for rows in (8, None)
    )


def _note_left_out(notes: list[str], reasons: dict[str, str]) -> None:
    for why, pairs in groupby(reasons.items(), itemgetter(1)):
        names = listed(name for name, _ in pairs)
        notes.append(f"Left out {names}: {why}. To use it, train with --keep.")


def _elements(array: pa.Array, numbers_only: bool) -> list[Column]:
    """A column for each place in the arrays, or none if they are lists such as tags."""
    lengths = pc.list_value_length(array).drop_null().to_numpy()
    length = int(np.bincount(lengths, minlength=1).argmax())
    tables.check_width(length)
    values, whole = spread(array, length)
    if not length or (numbers_only and whole.sum() < 0.9 * len(lengths)):
        return []
    starts = (whole.cumsum() - 1) * length
    parts = [
        Cells(values.take(pa.array(starts + at, mask=~whole))).column() for at in range(length)
    ]
    if numbers_only and not all(part.is_numeric() for part in parts if isinstance(part, Text)):
        return []
    wrong = array.is_valid().to_numpy(zero_copy_only=False) & ~whole
    return [p if isinstance(p, Text) else np.where(wrong, UNREADABLE, p) for p in parts]


def _check_classes(labels: Text, name: str) -> None:
    classes, column = sum(map(bool, labels.words)), f"column {shown(name)}"
    if not classes:
        raise InputError(f"{column} has no labels; give another with --label, or --one-class")
    if classes > limits.MAX_CLASSES:
        raise InputError(
            f"{column} has {classes:,} classes, over the limit of {limits.MAX_CLASSES:,}; "
            "if it is not the label, name the one that is with --label"
        )
    tables.check_labels(labels, name)
