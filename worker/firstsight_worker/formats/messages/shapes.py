"""The usual shapes of a message: where it keeps each feature, and where it must have nothing.

No message fits two shapes, so the order in which they are tried cannot change a result.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from firstsight_worker.formats.messages.envelopes import SCOPES
from firstsight_worker.formats.messages.fields import ROW_FIELD, Fields

Path = tuple[str, ...]


class Shape(NamedTuple):
    single: dict[str, Path]  # The path of each value that stands alone, by its name.
    arrays: Mapping[Path, Sequence[str]]  # The names of the items of each array, by its path.
    absent: list[Path]
    scope: Path = ()  # The envelope that `single` and `arrays` are within.


def shapes(fields: Fields) -> Iterator[Shape]:
    """Each shape rules out those before it, by a field that they need and it must not have."""
    names, arrays = fields.schema.names, fields.schema.arrays
    yield (named := Shape({name: (name,) for name in names}, {}, []))
    absent: list[Path] = [(names[0],)]
    if nested := [name for name in names if "." in name] + [names[s][0] for s in arrays.values()]:
        spread = {name for span in arrays.values() for name in names[span]}
        single = {name: _split(name) for name in names if name not in spread}
        absent = [(nested[0],), *((names[span][0],) for span in arrays.values())]
        keys = [(name,) for name in single if "." in name]  # A key counts before a path.
        spans = {_split(name): names[span] for name, span in arrays.items()}
        yield (named := Shape(single, spans, list(dict.fromkeys([*absent, *keys]))))
        first = next(iter(arrays), nested[0])
        absent = list(dict.fromkeys([*absent, *spellings((first,))]))
    group = _split(fields.features)
    yield Shape({}, {group: names}, absent)
    yield Shape({name: (*group, name) for name in names}, {}, absent)
    for layout in fields.schema.layouts.values():
        yield Shape({}, {(ROW_FIELD,): layout}, [*absent, group])
    outer = [*absent, group, (ROW_FIELD,)]
    for depth, scope in enumerate(SCOPES[1:], 1):
        outside = [s + path for s in SCOPES[:depth] for path in outer]
        yield named._replace(absent=outside + [scope + path for path in named.absent], scope=scope)


def _split(name: str) -> Path:
    return tuple(name.split("."))


def spellings(names: tuple[str, ...], scope: Path = ()) -> list[Path]:
    """Each name as one key and as a path, within the scope and then outside it."""
    paths = [path for name in names for path in [(name,), _split(name)]]
    return list(dict.fromkeys([*(scope + path for path in paths), *paths]))
