"""Opening a file by what it holds, whatever it is called."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from firstsight.columns import listed, shown
from firstsight.errors import InputError
from firstsight.schema import Schema

from firstsight_worker.formats.files.delimited import open_arff, open_delimited
from firstsight_worker.formats.files.parquet import open_folder, open_parquet
from firstsight_worker.formats.files.records import Records
from firstsight_worker.formats.files.source import failing, naming, open_bytes, text_blocks
from firstsight_worker.formats.files.table import Table
from firstsight_worker.formats.files.types import Columns

_NOT_READ = {
    rb"FIRSTSIGHT": "a model",
    rb"\x93NUMPY": "a numpy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"Obj\x01": "an Avro container",
    rb"ORC[\0-\x1f]": "ORC",
    rb"ARROW1|\xff{4}": "Arrow IPC or Feather",
    rb"\x89HDF": "HDF5",
    rb"MATLAB \d": "a MATLAB file",
    rb"SQLite format": "an SQLite database",
    rb"\s*\[\s*\[": "a JSON array of arrays",
    rb"%PDF": "a PDF",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n..\0\0": "a packet capture",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22M\x18": "packed with 7z, RAR or LZ4",
    rb".{257}ustar": "a tar archive",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!(?i:doctype)|html)": "XML or HTML",
    rb"(#[^\n]*\n)*[-+\d.,]+( qid:\d+)?( +\d+:[-+\d.e]+)+\s": "in LIBSVM's index:value form",
}


@contextmanager
def opened(
    path: Path | str, columns: Columns, schema: Schema | None = None
) -> Iterator[Table | Records]:
    # The names that would show a row to be the header.
    known = [columns.label or "", columns.id or ""]
    known += [*schema.names, schema.label_column] if schema else []
    path = Path(path)
    with naming(path), ExitStack() as stack:
        if path.is_dir():
            yield open_folder(path)
        else:
            data, progress = open_bytes(path, stack)
            source = _open(data, columns, known)
            source.progress = source.progress or progress
            yield source


def _open(data: IO[bytes], columns: Columns, known: Collection[str]) -> Table | Records:
    start = data.peek(1024)[:1024]  # type: ignore[attr-defined]
    for magic, what in _NOT_READ.items():
        if re.match(magic, start, re.DOTALL):
            read = "CSV, TSV, Excel, Parquet, JSON Lines or ARFF"
            raise InputError(f"it is {what}, which is not read; save it as {read}")
    if start.startswith((b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):  # Their index comes last.
        whole = data if type(data) is io.BufferedReader and data.seekable() else None
        return _open_indexed(whole or io.BytesIO(data.read()), start, columns, known)
    marked = "utf-16" if start.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"
    blocks = text_blocks(data, columns.encoding or marked)
    head = next(blocks, "").removeprefix("\ufeff")
    if 5 * head[:1000].count("\0") > len(head[:1000]):
        raise InputError("it is not text; if it is UTF-16, give --encoding utf-16-le or utf-16-be")
    if re.match(r"(\s|//.*|#.*|```.*)*+(null\s+)*(\[\s*)?\{\s*[\"}]", head):
        return Records(head, blocks)
    if re.match(r"(\s|%.*)*+@relation", head, re.I):
        return open_arff(head, blocks)
    return open_delimited(head, blocks, columns, known)


def _open_indexed(
    data: IO[bytes], start: bytes, columns: Columns, known: Collection[str]
) -> Table | Records:
    if start.startswith(b"PAR1"):
        return open_parquet(data)
    if start.startswith(b"PK"):
        with failing("it is a damaged zip archive or Excel workbook"):
            archive = ZipFile(data)
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MAC)", name)]
        if not {"[Content_Types].xml", "mimetype"} & set(names):
            if len(names) != 1:
                raise InputError(f"it is a zip archive of {listed(names)}; unpack the one to read")
            with failing("it is damaged or encrypted"):
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
            return _open(io.BufferedReader(archive.open(names[0])), columns, known)  # type: ignore[type-var]
    return _open_workbook(data, columns, known)


def _open_workbook(data: IO[bytes], columns: Columns, known: Collection[str]) -> Table:
    """Its fullest sheet is read as the CSV that it would be saved as, title and all."""
    from python_calamine import load_workbook

    data.seek(0)
    with failing("it is not an Excel workbook that opens without a password"):
        book = load_workbook(data)
        sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names]
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in sheet.iter_rows()
    )
    blocks = text_blocks(io.BytesIO(text.getvalue().encode()), "utf-8")
    options = Columns(header=columns.header, separator=",", decimal=columns.decimal)
    table = open_delimited(next(blocks, ""), blocks, options, known)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {shown(sheet.name)}, the largest of {len(sheets)}.")
    return table
