"""Columns as JSON text, a whole column at a time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firstsight_worker.formats.cells import Cells, matches
from firstsight_worker.formats.columnar import is_array

WHOLE_NUMBER = r"0|-?[1-9]\d{0,17}"
_NUMBER = r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"
_well_formed = msgspec.json.Decoder(msgspec.Raw).decode  # It checks the syntax, and builds nothing.


def values(cells: Cells) -> pa.Array:
    """A number as it was written, a word as a string, a blank as null, an array less brackets."""
    array = cells.array
    if is_array(array.type):
        ends = np.append(0, pc.list_value_length(array).fill_null(0).to_numpy().cumsum())
        return pc.binary_join(pa.ListArray.from_arrays(ends, values(Cells(array.flatten()))), ",")
    if pa.types.is_floating(array.type):
        cells = Cells(array.cast(pa.float64()))  # A single-precision 0.1 is not the number 0.1.
    if (numbers := plain_numbers(cells)) is not None:
        return numbers
    return pc.if_else(matches(cells.text, _NUMBER), cells.text, strings(*cells.distinct))


def ids(cells: Cells) -> pa.Array:
    """Whole numbers as numbers, and the rest as text, so that an id like 12e3 stays itself."""
    text = cells.trimmed
    plain = pc.all(matches(text, r"[ !#-\[\]-~]+")).as_py()  # None is blank or needs an escape.
    quoted = join('"', text, '"') if plain else strings(text.to_pylist(), np.arange(len(text)))
    return pc.if_else(matches(text, WHOLE_NUMBER), text, quoted)


def strings(words: Sequence[object], codes: Any) -> pa.Array:
    texts = ["null" if word in (None, "") else string(str(word)) for word in words]
    return pa.array(texts, pa.string()).take(codes)


def string(text: str) -> str:
    return msgspec.json.encode(text).decode()


def join(*pieces: pa.Array | str, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*pieces, between)


def plain_numbers(cells: Cells) -> pa.Array | None:
    """The cells' text, if each is a number as JSON writes them. This is quicker than a pattern."""
    text = cells.array.cast(pa.string()) if cells.decimal != "," else cells.text
    if text.null_count:
        return None
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), ",")[0]
    whole = b"[%b,0]" % joined.as_buffer()
    with suppress(ValueError):
        if whole.translate(None, b"0123456789.+-eE ") == b"[%b]" % (b"," * len(text)):
            return text if _well_formed(whole) else None
    return None
