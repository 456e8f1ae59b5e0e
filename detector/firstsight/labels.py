"""One spelling for each class, whichever way a file, a frame or a message wrote it."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from firstsight.errors import InputError
from firstsight.limits import MAX_NAME_LENGTH

UNKNOWN = "unknown"
PATTERN_PREFIX = "NP-"

_WHOLE_NUMBER = re.compile(r"-(0)(?:\.0+)?|(-?[0-9]+)\.0+")


def category_name(value: object) -> str:
    """The text that stands for a value: 1, 1.0 and " 1.0 " are all "1"; a missing one is ""."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return ""
    if isinstance(value, float | np.floating):
        if value != value:
            return ""
        return str(int(value)) if value.is_integer() else str(value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = " ".join(text.split())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] or whole[2]
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return unicodedata.normalize("NFC", text)


def class_name(value: object) -> str:
    """A true label as a class name, or "" for no label. Applying it twice changes nothing.

    A class spelt like one of the detector's own answers is set apart by a prefix.

    >>> [class_name(value) for value in (1.0, " dos ", None, "unknown", "NP-1")]
    ['1', 'dos', '', 'class:unknown', 'class:NP-1']
    """
    name = category_name(value)
    return f"class:{name}" if name == UNKNOWN or name.startswith(PATTERN_PREFIX) else name


def check_length(name: str) -> None:
    """Refuse a class whose name is too long to be copied into every decision."""
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"the class has {len(name):,} characters; the limit is {MAX_NAME_LENGTH:,}"
        )


def class_names(values: Iterable[Any]) -> list[str]:
    """`class_name` of every value, with each distinct text worked out once."""
    column = one_each(values)
    # `tolist` is faster, but would turn a single-precision 0.1 into 0.10000000149.
    items = list(column) if column.dtype in (np.float16, np.float32) else column.tolist()
    # Only these types can share a table: True, 1 and 1.0 are one key of a dict.
    if not set(map(type, items)) <= {str, int, float, type(None)}:
        return [class_name(item) for item in items]
    names = {item: class_name(item) for item in set(items)}
    return [names[item] for item in items]


def one_each(values: Any) -> np.ndarray:
    """Labels as a flat array. They may come as a table of one column, such as `frame[["y"]]`."""
    if hasattr(values, "to_list"):  # a series, whose whole numbers would become floats beside a gap
        values = values.to_list()
    elif isinstance(values, Iterable) and not hasattr(values, "__array__"):
        values = list(values)
    array = np.asarray(values, object if isinstance(values, list) else None)
    if not array.ndim or array.shape[1:] not in ((), (1,)):
        came = f"the shape {array.shape}" if array.ndim else repr(values)
        raise InputError(f"expected a label for each row, got {came}")
    return array.ravel()
