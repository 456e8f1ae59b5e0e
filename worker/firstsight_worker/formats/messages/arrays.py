"""JSON arrays of numbers as a matrix, with no Python object made for a number."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import simdjson
from firstsight.numeric.kernel import Floats, Indices, Mask, kernel
from numpy.typing import NDArray

_BRACKET, _COMMA, _QUOTE, _NINE, _E, _SMALL_E = b'[,"9Ee'


class NumberArrays:
    """Reads arrays of one length. A row is NaN if its text is anything else.

    >>> NumberArrays(2).read([b"[1, 2.5]", b'[true, "7"]', b"[1, [2]]"]).tolist()
    [[1.0, 2.5], [1.0, 7.0], [nan, nan]]
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._parse = msgspec.json.Decoder(list[float | bool], strict=False).decode
        self._pack = struct.Struct(f"={length}d").pack

    def read(self, texts: Sequence[bytes | msgspec.Raw]) -> Floats:
        """Each text is one JSON value. Those with plain numbers alone are parsed in one call."""
        joined, sizes = b",".join(texts), np.fromiter(map(len, texts), np.int64, len(texts))
        plain = _are_plain(np.frombuffer(joined, np.uint8), sizes, self._length)
        with suppress(ValueError):  # An array is empty, or a number is too large for simdjson.
            if plain.all():
                return self._together(joined, len(texts))
            table = np.empty((len(texts), self._length))
            table[plain] = self._together(b",".join(compress(texts, plain)), int(plain.sum()))
            table[~plain] = self._one_by_one(list(compress(texts, ~plain)))
            return table
        return self._one_by_one(texts)

    def _together(self, joined: bytes, count: int) -> Floats:
        arrays: Any = simdjson.Parser().parse(b"[%b]" % joined)
        return np.frombuffer(arrays.as_buffer(of_type="d")).reshape(count, self._length)

    def _one_by_one(self, texts: Sequence[bytes | msgspec.Raw]) -> Floats:
        rows, unread = [], self._pack(*[np.nan] * self._length)
        for text in texts:
            try:
                rows.append(self._pack(*self._parse(text)))
            except ValueError, struct.error:
                rows.append(unread)
        return np.frombuffer(bytearray().join(rows)).reshape(-1, self._length)


@kernel
def _are_plain(joined: NDArray[np.uint8], sizes: Indices, length: int) -> Mask:
    """Whether each JSON value is an array with the commas of `length` items, and only numbers.

    simdjson would flatten a nested array, and so move numbers from one row into another.
    """
    plain, start = np.empty(len(sizes), np.bool_), 0
    for row in range(len(sizes)):
        inside, commas, others = joined[start + 1 : start + sizes[row] - 1], 0, 0
        for at in range(len(inside)):
            byte = inside[at]
            commas += byte == _COMMA
            others += (byte == _QUOTE) | ((byte > _NINE) & (byte != _E) & (byte != _SMALL_E))
        plain[row] = joined[start] == _BRACKET and commas == length - 1 and not others
        start += sizes[row] + 1
    return plain
