"""JSON files, whose rows are already messages."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa
from firstsight import limits
from firstsight.columns import find, folded, listed
from firstsight.errors import InputError
from firstsight.schema import Schema

from firstsight_worker.formats.files.table import (
    LABEL_NAMES,
    NO_ROWS,
    ROW,
    Table,
    check_width,
    choose,
)
from firstsight_worker.formats.files.types import Columns
from firstsight_worker.formats.messages import envelopes, slow_path
from firstsight_worker.formats.messages.rejects import Unusable

_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]|(?://|#|```).*\n)*+")  # What may part two objects.
_NOT_A_ROW = re.compile(rb"\s*($|//|#|```)")
_parse = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode
_encode = msgspec.json.Encoder(enc_hook=str).encode
_scan = json.JSONDecoder().raw_decode


@dataclass
class Records:
    head: str
    rest: Iterator[str]
    progress: Callable[[], float | None] | None = None

    def chunks(self) -> Iterator[list[bytes]]:
        """Each row as it was written, whether it has a line to itself or not."""
        first = _BETWEEN.sub("", self.head, count=1).partition("\n")[0].rstrip()
        is_lines = not self.head.lstrip().startswith("[") and _end(first, 0) == len(first)
        blocks = chain([self.head], self.rest)
        chunks = filter(None, map(_lines, blocks) if is_lines else _objects(blocks))
        if (chunk := next(chunks, None)) is None:
            raise InputError(NO_ROWS)
        return chain([chunk], chunks)

    def is_one_object(self) -> bool:
        """As when the rows are wrapped in an object, or a frame was saved column by column."""
        text = self.head.strip()
        return text.startswith("{") and _end(text, 0) == len(text)

    def messages(
        self, columns: Columns, schema: Schema | None, numbered: bool
    ) -> Iterator[list[bytes]]:
        """`chunks`, with an `id` and a `label` added to each row if it calls them otherwise.

        With `numbered`, a row that has no id gets its number.
        """
        chunks, done = self.chunks(), 0
        first, features = next(chunks), schema.names if schema else ()
        copied = _aliases(first, columns, schema)
        unmet = {name for key, name in copied.items() if getattr(columns, key)}
        numbered = numbered and "id" not in features
        for chunk in chain([first], chunks):
            for at, value in enumerate(chunk if copied or numbered else ()):
                try:
                    record = _parse(value)
                except ValueError, RecursionError:  # It may have NaN, which the worker reads.
                    record = parsed(value, done + at)
                added: dict[str, Any] = {}
                if numbered and record.get("id") is None:
                    added["id"] = done + at + 1
                for key, name in copied.items():
                    cells = record if name in record else slow_path.flattened(record)
                    if (
                        cell := cells.get(name if name in cells else find(name, cells) or "")
                    ) is not None:
                        added[key] = cell
                        unmet.discard(name)
                if added and record:
                    chunk[at] = b"%b,%b" % (value.rstrip()[:-1], _encode(added)[1:])
            yield chunk
            done += len(chunk)
        if unmet:
            raise InputError(f"no row has a value for {listed(unmet)}")

    def table(self) -> Table:
        """The rows as columns, without tombstones and delete events."""
        notes: list[str] = []

        def batches() -> Iterator[pa.RecordBatch]:
            done = kept = 0
            for chunk in self.chunks():
                records = {row: parsed(value, row) for row, value in enumerate(chunk, done)}
                rows = {row: r for row, r in records.items() if r and not envelopes.is_delete(r)}
                done, kept = done + len(chunk), kept + len(rows)
                yield batch_of(rows)
            if done > kept:
                notes.append(f"Left out {done - kept:,} delete event(s) or empty row(s).")

        return Table(batches(), notes=notes, progress=self.progress)


def _aliases(rows: list[bytes], columns: Columns, schema: Schema | None) -> dict[str, str]:
    """The file's names for `label` and `id`, where the worker would not look under them."""
    features, known = (schema.names, schema.label_column) if schema else ((), "label")
    head = (slow_path.flattened(parsed(value, row)) for row, value in enumerate(rows[:100]))
    keys = [key for key in dict.fromkeys(chain.from_iterable(head)) if key not in features]
    label = choose(None, [columns.label] if columns.label else [known, *LABEL_NAMES], keys)
    names = {"label": label or columns.label, "id": choose(None, [columns.id], keys) or columns.id}
    return {k: n for k, n in names.items() if n and n not in (k, known) and k not in features}


def _lines(block: str) -> list[bytes]:
    lines = block.encode().removesuffix(b"\n").split(b"\n")
    return [line for line in lines if line[:1] == b"{" or not _NOT_A_ROW.match(line)]


def _objects(blocks: Iterable[str]) -> Iterator[list[bytes]]:
    """What is not an object is passed on as it is, to be refused with its row's number."""
    text = ""
    for block in blocks:
        text, found, at = text + block, [], 0
        while end := _end(text, at := _BETWEEN.match(text, at).end()):  # type: ignore[union-attr]
            found.append(text[at:end].encode())
            at = end
        yield found
        if len(text := text[at:]) > limits.MAX_MESSAGE_BYTES:
            break
    if _BETWEEN.sub("", f"{text}\n", count=1):
        yield [text[: limits.MAX_MESSAGE_BYTES].encode()]


def _end(text: str, start: int) -> int | None:
    with suppress(ValueError, RecursionError):
        return _scan(text, start)[1]
    return None


def parsed(value: bytes, row: int) -> dict[str, Any]:
    """A row's object, which is empty for the `null` that a dump has in place of a tombstone."""
    try:
        return {} if (record := slow_path.parse(value)) is None else slow_path.as_object(record)
    except Unusable as error:
        raise InputError(f"data row {row + 1:,}: {error.detail}") from None


def batch_of(records: dict[int, dict[str, Any]]) -> pa.RecordBatch:
    """Records, by their row numbers, as columns of text that are named by dotted path."""
    rows = list(map(slow_path.flattened, records.values()))
    counts = Counter(chain.from_iterable(rows))
    check_width(len(counts))
    columns = {ROW: pa.array(records, pa.int64())}
    spellings: dict[str, str] = {}
    for key in counts:
        # A key in another letter case is the same column, unless some row has both.
        first = spellings.setdefault(folded(key), key)
        name = key if first == key or any(first in row and key in row for row in rows) else first
        cells = [row.get(key) for row in rows]
        if list in map(type, cells):
            arrays = [list(map(_text, cell)) if type(cell) is list else None for cell in cells]
            columns[name] = pa.array(arrays, pa.list_(pa.string()))
        else:
            array = pa.array(list(map(_text, cells)), pa.string())
            columns[name] = array.fill_null(columns[name]) if name in columns else array
    return pa.record_batch(columns)


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    return None if cell is None else str(cell) if type(cell) is int else json.dumps(cell)
