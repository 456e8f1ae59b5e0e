"""What the readers of files are told, and what they give."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from firstsight.columns import Text
from firstsight.errors import InputError
from firstsight.numeric.kernel import Floats, Indices
from firstsight.schema import Schema


@dataclass
class Columns:
    """What a user may say about a file. A column goes by its name, or by its number from 1."""

    label: str | None = None
    id: str | None = None
    features: str | None = None  # the array or nested object that holds the features
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # at training: categories, though they look like numbers
    keep: tuple[str, ...] = ()  # at training: features, though they look like ids
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.separator == r"\t":  # A shell passes on the two characters.
            self.separator = "\t"
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', got {self.decimal!r}")
        if self.separator is not None and len(self.separator) != 1:
            raise InputError(f"--separator must be one character, got {self.separator!r}")
        try:
            "text".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is not one that Python knows") from None
        # Browsers do the same. The two differ only where Latin-1 has nothing printable.
        if self.encoding and codecs.lookup(self.encoding).name == "iso8859-1":
            self.encoding = "cp1252"


@dataclass(frozen=True)
class Training:
    schema: Schema
    X: Floats
    labels: list[str] | None  # None for rows of one class
    notes: list[str]  # what was assumed or left out, for the user to check
    # Each row's place in its source from 0: a file's data row, or a message among those given.
    rows: Indices


@dataclass(frozen=True)
class Chunk:
    X: Floats
    truth: Text | None  # "" for a row with no label
    read_ids: Callable[[], list[str]] | None  # deferred, as few callers want them
    progress: float | None  # the share of the file read so far
    skipped: Sequence[int] = ()  # data rows, from 0, that carry no measurements

    @cached_property
    def labels(self) -> list[str] | None:
        return None if self.truth is None else self.truth.tolist()

    @cached_property
    def ids(self) -> list[str] | None:
        return self.read_ids() if self.read_ids else None
