"""The fast path: a typed parser for each usual shape of message, used on a whole batch.

A parser gives what the slow path would give, or passes the message by.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, count, starmap
from operator import attrgetter, itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from firstsight import limits
from firstsight.columns import Text
from firstsight.numeric.kernel import Floats, Indices
from firstsight.schema import in_range, unusable

from firstsight_worker.formats.messages.arrays import NumberArrays
from firstsight_worker.formats.messages.envelopes import DECIMAL_MARK
from firstsight_worker.formats.messages.fields import Fields, code_of, label_of
from firstsight_worker.formats.messages.shapes import Path, Shape, shapes, spellings

_NUMBER: Any = float | bool
_ID: Any = int | float | Annotated[str, msgspec.Meta(max_length=limits.MAX_NAME_LENGTH)] | None


class Part(NamedTuple):
    """Some of a batch's examples: where they stand in it, and their coded features."""

    rows: list[int]
    coded: Floats
    ids: list[Any]
    truth: Text


class _Nothing:
    """The type of a field that must be absent. No JSON value has it, not even null."""


class _Leaf(NamedTuple):
    type: Any
    required: bool = False


class Parser:
    """Reads messages of one shape.

    An array that holds only numeric features is kept as text, for `NumberArrays`. Every other value
    becomes a Python object, which is called a cell here.
    """

    def __init__(self, fields: Fields, shape: Shape) -> None:
        schema = fields.schema
        numeric = {feature.name for feature in schema.features if feature.categories is None}
        numbers = {path: names for path, names in shape.arrays.items() if numeric.issuperset(names)}
        mixed = {path: names for path, names in shape.arrays.items() if path not in numbers}
        cells = [*shape.single, *(name for names in mixed.values() for name in names)]
        types = {n: _NUMBER if n in numeric else _ID if n in fields.ids else Any for n in cells}

        held = {shape.scope + path: types[name] for name, path in shape.single.items()}
        for path, names in mixed.items():
            held[shape.scope + path] = tuple.__class_getitem__(tuple(types[name] for name in names))
        leaves = [(path, _Leaf(kind, True)) for path, kind in held.items()]
        leaves += [(shape.scope + path, _Leaf(msgspec.Raw, True)) for path in numbers]
        self._may_have_schema = any(path[0] == "payload" for path, _ in leaves)
        id_paths, label_paths = (spellings(n, shape.scope) for n in (fields.ids, fields.labels))
        leaves += [(path, _Leaf(_ID)) for path in id_paths]
        leaves += [(path, _Leaf(Any)) for path in label_paths]
        leaves += [(path, _Leaf(_Nothing)) for path in shape.absent]
        root, attributes = _struct(leaves)
        self._parse = msgspec.json.Decoder(root, strict=False, float_hook=str).decode

        self._cells, spare = _cell_getter(root, [attributes[p] for p in held], len(shape.single))
        # Every cell is packed into eight bytes, so that numpy can take the batch as it lies.
        packed = "".join("d" if name in numeric else "?7x" for name in cells) + "?7x" * spare
        self._pack = struct.Struct(f"={packed}").pack
        self._arrays = [
            (attrgetter(attributes[shape.scope + path]), NumberArrays(len(names)))
            for path, names in numbers.items()
        ]
        columns = [*cells, *[None] * spare, *(name for names in numbers.values() for name in names)]
        place = {name: at for at, name in enumerate(columns)}
        in_order = columns == list(schema.names)
        self._features = None if in_order else np.array([place[name] for name in schema.names])
        self._codes = {at: (place[schema.names[at]], c) for at, c in schema.categorical.items()}
        self._id_cells = [itemgetter(place[name]) for name in fields.ids if name in place]
        self._label_cells = [itemgetter(place[name]) for name in fields.labels if name in place]
        self._id_fields = [attrgetter(attributes[path]) for path in id_paths]
        self._label_fields = [attrgetter(attributes[path]) for path in label_paths]

    def read(self, values: Sequence[Any], rows: list[int]) -> Part | None:
        """The examples among these rows of a batch that have this shape, and nothing amiss."""
        if self._may_have_schema:  # The text of an encoded decimal can look like another number.
            rows = [row for row in rows if DECIMAL_MARK not in values[row]]
        rows, messages = self._parsed(values, rows)
        if not rows:
            return None
        cells: Any = map(self._cells, messages) if self._cells else ()
        if self._codes or self._id_cells or self._label_cells:  # They are gone over again.
            cells = list(cells)
        coded = self._coded(messages, cells)
        ids = _first((self._id_cells, cells), (self._id_fields, messages))
        given, which = distinct(_first((self._label_cells, cells), (self._label_fields, messages)))
        labels = list(map(_label, given))
        truth = Text([label or "" for label in labels], which)
        if None not in labels and in_range(coded):
            return Part(rows, coded, ids, truth)
        kept = np.array([label is not None for label in labels])[which] & ~unusable(coded).any(1)
        return Part(list(compress(rows, kept)), coded[kept], list(compress(ids, kept)), truth[kept])

    def _parsed(self, values: Sequence[Any], rows: list[int]) -> tuple[list[int], list[Any]]:
        """The rows that fit, and their messages. `extend` keeps what it had before an error."""
        messages: list[Any] = []
        misfits: set[int] = set()
        parsing = map(
            self._parse, values if len(rows) == len(values) else (values[r] for r in rows)
        )
        while len(messages) + len(misfits) < len(rows):
            try:
                messages.extend(parsing)
            except ValueError:
                misfits.add(rows[len(messages) + len(misfits)])
        return [row for row in rows if row not in misfits] if misfits else rows, messages

    def _coded(self, messages: list[Any], cells: Any) -> Floats:
        """A row for each message, with categories as codes. What cannot be read is NaN."""
        tables = [arrays.read(list(map(getter, messages))) for getter, arrays in self._arrays]
        if self._cells:
            packed = bytearray().join(starmap(self._pack, cells))
            tables.insert(0, np.frombuffer(packed).reshape(len(messages), -1))
        coded = tables[0] if len(tables) == 1 else np.hstack(tables)
        if self._features is not None:
            coded = coded.take(self._features, axis=1)
        for at, (cell, codes) in self._codes.items():
            words, which = distinct(list(map(itemgetter(cell), cells)))
            coded[:, at] = np.array([code_of(word, codes) for word in words], float)[which]
        return coded


def parsers(fields: Fields) -> list[Parser]:
    """One for each shape that these names allow.

    A name with a quote in it, or one that is both a value and an object, needs the slow path.
    """
    found = []
    for shape in shapes(fields):
        with suppress(ValueError):
            found.append(Parser(fields, shape))
    return found


def _struct(leaves: list[tuple[Path, _Leaf]]) -> tuple[Any, dict[Path, str]]:
    """Nested struct types that hold the leaves, and the attribute at which each is found."""
    branches: dict[str, list[tuple[Path, _Leaf]]] = {}
    for path, leaf in leaves:
        branches.setdefault(path[0], []).append((path[1:], leaf))
    members: list[tuple[str, Any, Any]] = []
    attributes: dict[Path, str] = {}
    for at, (key, below) in enumerate(branches.items()):
        required = any(leaf.required for _, leaf in below)
        if all(path for path, _ in below):
            kind, inner = _struct(below)
            attributes |= {(key, *path): f"f{at}.{name}" for path, name in inner.items()}
            default = msgspec.NODEFAULT if required else kind()
        elif len(below) == 1:
            kind, attributes[key,] = below[0][1].type, f"f{at}"
            default = msgspec.NODEFAULT if required else None
        else:
            raise ValueError(f"{key} has two meanings")
        members.append((f"f{at}", kind, msgspec.field(name=key, default=default)))
    return msgspec.defstruct("Message", members, kw_only=True, frozen=True, gc=False), attributes


def _cell_getter(root: Any, attributes: list[str], single: int) -> tuple[Any, int]:
    """A function from a message to a tuple of its cells, and how many spare ones follow them.

    The first `single` attributes hold one cell each, and the others hold a tuple of them.
    """
    if not attributes:
        return None, 0
    if not single and len(attributes) == 1:
        return attrgetter(*attributes), 0
    if single < len(attributes):
        parts = attrgetter(*attributes)
        return lambda message: sum((found := parts(message))[single:], found[:single]), 0
    if tuple(attributes) == root.__struct_fields__[:single]:  # Twice as fast as naming them.
        return msgspec.structs.astuple, len(root.__struct_fields__) - single
    return attrgetter(*attributes, attributes[0]), 1  # The repeat makes a tuple of even one cell.


def _first(*sources: tuple[Sequence[Callable[[Any], Any]], list[Any]]) -> list[Any]:
    """For each message, the first value that is not None among those that the getters find."""
    blank = found = [None] * len(sources[-1][1])
    for getters, items in reversed(sources):
        for getter in reversed(getters):
            if (column := list(map(getter, items))) != blank:
                pairs = zip(column, found, strict=True)
                found = column if found is blank else [b if a is None else a for a, b in pairs]
    return found


def distinct(values: list[Any]) -> tuple[list[Any], Indices]:
    """A list in which JSON values repeat as little as they can, and where each one is in it."""
    places: dict[Any, int] = defaultdict(count().__next__)
    with suppress(TypeError):  # An array or an object cannot be a key.
        which = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
        # As keys, True is 1 and False is 0.
        if not ((0 in places or 1 in places) and {bool, int} <= set(map(type, values))):
            return list(places), which
    return values, np.arange(len(values))


def _label(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return None
    name = label_of(value)
    return name if len(name) <= limits.MAX_NAME_LENGTH else None
