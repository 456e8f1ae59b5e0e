"""Columns of raw values: taking them out of arrays and frames, and telling what they hold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firstsight.errors import InputError
from firstsight.labels import category_name
from firstsight.numeric.kernel import Floats, Mask

# What people write where a number is missing, in lower case.
MISSING_WORDS = frozenset(
    {"", "?", "-", "--", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "(empty)", "\\n"}
)
# With a true minus sign, or with spaces between the thousands.
_TYPESET = re.compile(r"[-+\u2212]?(\d+|\d{1,3}(\s\d{3})+)(\.\d+)?")
# scikit-learn's checks of an estimator look for some of the wording of these errors.
_ONE_ROW = "Reshape your data: give a single row as [row]"
_COMPLEX = "Complex data not supported: give the real and imaginary parts as two features"


class CellError(InputError):
    """One value that cannot be used. A reader of files rewords it with its own row numbers."""

    def __init__(self, row: int, column: str, problem: str, value: object = None) -> None:
        super().__init__(row, column, problem, value)
        self.row, self.column, self.problem, self.value = row, column, problem, value

    def __str__(self) -> str:
        return f"row {self.row}, feature {shown(self.column)}: {self.problem}"


def shown(value: object) -> str:
    """A user's value for an error message: quoted, short, and free of control characters."""
    text = repr(value[:61] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 62 else f"{text[:59]}..."


def listed(values: Iterable[object]) -> str:
    """The first few of a user's values, for an error message."""
    items = list(values)
    more = f" and {len(items) - 8} more" if len(items) > 8 else ""
    return ", ".join(map(shown, items[:8])) + more


def number(text: str) -> float | None:
    """The number that a text spells, NaN if it says that one is missing, and otherwise None."""
    text = text.strip().lower()
    try:
        return float(text)
    except ValueError:
        if _TYPESET.fullmatch(text):
            return float("".join(text.replace("\u2212", "-").split()))
        return np.nan if text in MISSING_WORDS else {"true": 1.0, "false": 0.0}.get(text)


def folded(name: str) -> str:
    """A column's name without the differences that do not make it another column.

    One is a leading #, as a header may be written as a comment.
    """
    return name.lstrip("# ").strip().lower()


def name_words(name: str) -> str:
    """A name as words in lower case, so that `eventTime` and `event_time` are one."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]", name)).lower()


def elements(name: str, length: int) -> list[str]:
    """The names of the features that an array holds."""
    return [f"{name}[{at}]" for at in range(length)]


def find(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that is `name`, exactly or else in another letter case."""
    matches = [other for other in names if folded(other) == folded(name)]
    return name if name in matches else matches[0] if len(matches) == 1 else None


@dataclass(frozen=True)
class Text:
    """A column that is not stored as numbers: its distinct words, and which each row has."""

    words: list[str]
    codes: NDArray[np.intp]
    declared: bool = False  # its source says that it is categorical, whatever the words look like

    @classmethod
    def of(cls, values: Iterable[object], declared: bool = False) -> Text:
        seen: dict[str, int] = {}
        codes = [
            seen.setdefault(value if type(value) is str else category_name(value), len(seen))
            for value in values
        ]
        words: dict[str, int] = {}
        merged = [words.setdefault(category_name(word), len(words)) for word in seen]
        return cls(list(words), np.array(merged, np.intp)[np.array(codes, np.intp)], declared)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Text:
        return Text(self.words, self.codes[rows], self.declared)

    def tolist(self) -> list[str]:
        """Each row's word."""
        return list(np.array(self.words, object)[self.codes].tolist())

    def missing(self) -> Mask:
        return np.array([not word for word in self.words], bool)[self.codes]

    def numbers(self, name: str) -> Floats:
        """The column read as numbers, with NaN where one is missing."""
        values = [number(word) for word in self.words]
        if None in values:
            row = int(np.array([value is None for value in values])[self.codes].argmax())
            word = self.words[self.codes[row]]
            raise CellError(row, name, f"{shown(word)} is not a number", word)
        return np.array(values, np.float64)[self.codes]

    def coded(self, codes: dict[str, float]) -> Floats:
        """The column read as categories, by a feature's codes."""
        return np.array([codes.get(word, len(codes) - 1) for word in self.words])[self.codes]

    def is_numeric(self) -> bool:
        """Whether the column was meant to hold numbers, even if some are wrongly written.

        One stray word, or a unit on every number, must end in an error and not in categories.
        """
        numeric = other = 0
        for word, count in zip(self.words, np.bincount(self.codes).tolist(), strict=True):
            if word.lower() not in MISSING_WORDS:
                if number(word) is not None or _is_dressed_number(word):
                    numeric += count
                else:
                    other += count
        return not self.declared and numeric >= other


Column = Floats | Text


def _is_dressed_number(word: str) -> bool:
    """Whether a word is a number with separators, a currency or a percent sign."""
    digits = r"[0-9]+([.,][0-9]+)?|[0-9]{1,3}([.,'\u2019\s][0-9]{3})+([.,][0-9]+)?"
    dressed = rf"[-+(\u2212]?[$€£¥]?\s?-?({digits})([eE][-+]?[0-9]+)?\s?[$€£¥%]?[)-]?"
    # Four groups between points are a network address.
    return word.count(".") < 3 and re.fullmatch(dressed, word) is not None


def column_of(values: Any) -> Column:
    """A list, an array or a series as a column."""
    if isinstance(values, Text):
        return values
    declared = str(getattr(values, "dtype", "")).lower().startswith(("categor", "enum"))
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if not array.ndim:
        raise InputError(f"expected a column, got the value {shown(values)}. {_ONE_ROW}")
    if array.ndim != 1:
        raise InputError(f"expected a column of single values, got the shape {array.shape}")
    if array.dtype.kind == "c":
        raise InputError(_COMPLEX)
    if array.dtype.kind in "biuf" and not declared:
        return array.astype(np.float64, copy=False)
    return Text.of(array, declared)


def named_columns(data: Any) -> dict[str, Any] | None:
    """The columns of a frame, a dict or a list of dicts, by name. An array gives None.

    A column of arrays, such as an embedding, gives a column for each of their elements.
    """
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if hasattr(data, "toarray") or not (isinstance(data, Mapping) or hasattr(data, "columns")):
        return None
    names = list(data if isinstance(data, Mapping) else getattr(data, "column_names", data.columns))
    if len(set(map(str, names))) < len(names):
        twice = next(name for name in names if list(map(str, names)).count(str(name)) > 1)
        raise InputError(f"two columns are called {shown(twice)}; each needs its own name")
    named: dict[str, Any] = {}
    for name in names:
        column = data[name]
        if (table := _stacked(column)) is None:
            named[str(name)] = column
        else:
            named |= zip(elements(str(name), table.shape[1]), table.T, strict=True)
    return named


def is_numbered(data: Any) -> bool:
    """Whether a frame has only the stand-in names, 0, 1, ..., that pandas gives to an array."""
    names = list(getattr(data, "columns", [None]))
    return all(isinstance(name, int) for name in names) and names == list(range(len(names)))


def _stacked(column: Any) -> Floats | None:
    """A column whose cells are all arrays of one length and of numbers, as a table."""
    if isinstance(column, Text | str) or not isinstance(column, Iterable):
        return None
    if not hasattr(first := next(iter(column), None), "__len__") or isinstance(first, str | bytes):
        return None
    try:
        table = np.array(list(np.asarray(column)), np.float64)
    except ValueError, TypeError:
        return None
    return table if table.ndim == 2 else None


def table_of(data: Any) -> NDArray[Any]:
    """Rows without names as a 2-D array, of numbers if they all are and else of objects."""
    if hasattr(data, "toarray"):
        raise InputError("sparse data is not supported; give data.toarray()")
    try:
        table = np.asarray(data)
    except ValueError:
        raise InputError("expected rows of one length, got rows of several lengths") from None
    if table.ndim != 2:
        came = f"the shape {table.shape}" if table.ndim else f"a {type(data).__name__}"
        hint = f". {_ONE_ROW}" if table.ndim == 1 and table.size else ""
        raise InputError(f"expected a 2-D table of rows, got {came}{hint}")
    if table.dtype.kind == "c":
        raise InputError(_COMPLEX)
    if not table.shape[1]:
        raise InputError(
            f"got 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table if table.dtype.kind in "biuf" else np.asarray(data, object)
