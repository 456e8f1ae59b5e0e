"""The messages of the labels topic: what people say about patterns and about rows."""

from typing import Any

import msgspec
from firstsight.labels import check_length, class_name
from firstsight.names import MINTED


class NamePattern(msgspec.Struct, frozen=True):
    """Gives a pattern a class. None takes its name back."""

    pattern: str
    label: str | None = msgspec.field(name="class")


class Merge(msgspec.Struct, frozen=True):
    pattern: str
    into: str


class Unmerge(msgspec.Struct, frozen=True):
    pattern: str
    unmerge: bool = True


class LabelRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A row's true class. The row is named by its place, or by its id, or by its features.

    The features are not held here: they are read from the message, as from any example.
    """

    partition: int | None = None
    offset: int | None = None
    index: int | None = None  # Of the row within an Arrow message.
    id: Any = None
    label: str = msgspec.field(name="class")


class Relay(msgspec.Struct, frozen=True):
    """Labelled rows that shard 0 has looked up, passed on to the other shards of that moment."""

    relay: bytes
    epoch: int
    shards: int


Action = NamePattern | Merge | Unmerge
LabelMessage = Action | LabelRow | Relay

encode = msgspec.json.encode


class _Fields(msgspec.Struct):
    pattern: Any = None
    into: Any = None
    unmerge: Any = None
    partition: Any = None
    offset: Any = None
    index: Any = None
    id: Any = None
    relay: Any = None
    label: str | int | float | bool | msgspec.UnsetType | None = msgspec.field(
        name="class", default=msgspec.UNSET
    )


_decode = msgspec.json.Decoder(_Fields).decode


def parse(value: bytes | None) -> LabelMessage:
    """Read a message of the labels topic. A ValueError says what is wrong with it.

    >>> parse(b'{"pattern": "NP-3", "class": 7.0}')
    NamePattern(pattern='NP-3', label='7')
    >>> parse(b'{"partition": 0, "offset": 41, "class": "scan"}').offset
    41
    """
    try:
        fields = _decode(value or b"")
    except RecursionError:
        raise ValueError("the message nests too deeply") from None
    if fields.label is msgspec.UNSET:
        if fields.relay is not None:
            return msgspec.json.decode(value or b"", type=Relay)
        if fields.unmerge is True:
            return Unmerge(_pattern(fields.pattern))
        if fields.into is not None:
            return Merge(_pattern(fields.pattern), _pattern(fields.into))
        raise ValueError('the message has no "class", "into" or "unmerge"')

    label = class_name(fields.label)
    check_length(label)
    place = fields.partition, fields.offset
    if fields.pattern is not None and None in place:  # A decision has both, and is about a row.
        return NamePattern(_pattern(fields.pattern), label or None)
    if not label:
        raise ValueError("a row's class cannot be empty; to correct it, send the right one")
    if None in place:  # Either could be a feature's name.
        return LabelRow(id=fields.id, label=label)
    partition, offset = _whole("partition", place[0], 2**15), _whole("offset", place[1], 2**47)
    index = None if fields.index in (None, -1) else _whole("index", fields.index, 2**31)
    return LabelRow(partition=partition, offset=offset, index=index, label=label)


def _pattern(name: object) -> str:
    if isinstance(name, str) and MINTED.fullmatch(name):
        return name
    raise ValueError(f"{repr(name)[:40]} is not a pattern's name, such as NP-3")


def _whole(field: str, value: object, limit: int) -> int:
    if type(value) is int and 0 <= value < limit:
        return value
    raise ValueError(f"the {field} must be a whole number from 0 to {limit - 1:,}")
