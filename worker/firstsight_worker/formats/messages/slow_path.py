"""The slow path, which reads one message at a time.

It has the full rules of what an example is, and a reason for each refusal.
"""

import json
import math
import re
from typing import Any, NamedTuple

import numpy as np
from firstsight import limits
from firstsight.columns import folded, listed, number, shown
from firstsight.schema import Schema, fault

from firstsight_worker.formats.messages import envelopes
from firstsight_worker.formats.messages.fields import ROW_FIELD, Fields, code_of, label_of
from firstsight_worker.formats.messages.rejects import Unusable

UNMEASURED = "the row has none of the measured features"

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ABSENT: Any = object()


class Example(NamedTuple):
    coded: list[float]
    id: Any
    label: str


class _Decimal(str):
    """A JSON number as it was written, which matters if it is a category, such as `1.10`."""

    __slots__ = ()


# Python's parser, unlike msgspec, takes the NaN that Python's producers write.
_parse = json.JSONDecoder(parse_float=_Decimal).decode


def parse(value: bytes | None) -> Any:
    """A message's JSON, once it is known to be within the limits."""
    if not value:
        raise Unusable("empty", "the message is " + ("a tombstone" if value is None else "empty"))
    check_size(value)
    if value.count(b"[") + value.count(b"{") > limits.MAX_NESTING:
        marks = np.frombuffer(_STRING.sub(b"", value), np.uint8) | 0x20  # "[" becomes "{"
        depths = np.cumsum((marks == ord("{")).astype(np.int32) - (marks == ord("}")))
        if depths.max(initial=0) > limits.MAX_NESTING:
            raise Unusable("too_deep", f"the message nests over {limits.MAX_NESTING} levels deep")
    try:
        return envelopes.without_schema(_parse(value.decode("utf-8-sig")))
    except ValueError as error:
        raise Unusable("not_json", f"the message is not JSON: {str(error)[:100]}") from None


def check_size(value: bytes) -> None:
    if len(value) > limits.MAX_MESSAGE_BYTES:
        detail = f"the message has {len(value):,} bytes; the limit is {limits.MAX_MESSAGE_BYTES:,}"
        raise Unusable("too_large", detail)


def flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record's values, with those of nested objects under dotted names."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value
    return cells


def as_object(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        detail = f"expected an object, got {_described(record)}"
        raise Unusable("not_object", detail, vacant=record is None)
    return record


def read(record: Any, fields: Fields) -> Example:
    """The example in a parsed message."""
    schema, record = fields.schema, as_object(record)
    values, sources = _unwrapped(record, fields)
    coded = []
    for at, (feature, value) in enumerate(zip(schema.features, values, strict=True)):
        codes = schema.categorical.get(at)
        given = None if value is _ABSENT else value
        cell = _number(given) if codes is None else code_of(given, codes)
        if cell is None:
            expected = "a number" if codes is None else "a category"
            detail = f"feature {shown(feature.name)} must be {expected}, got {_described(value)}"
            raise Unusable("wrong_type", detail)
        if abs(cell) > limits.MAX_MAGNITUDE and not (math.isinf(cell) and feature.fill is not None):
            raise Unusable("out_of_range", f"feature {shown(feature.name)}: {fault(cell)}")
        coded.append(cell)
    if gaps := [at for at, cell in enumerate(coded) if cell != cell]:
        absent = all(values[at] is _ABSENT for at in schema.measured)
        if absent or schema.unmeasured(np.array([coded]))[0] or envelopes.is_delete(record):
            raise _vacant(record, UNMEASURED)
        for at in gaps:
            if schema.features[at].fill is None:
                got = "absent" if values[at] is _ABSENT else _described(values[at])
                raise Unusable("missing_feature", f"feature {shown(schema.names[at])} is {got}")
    return Example(coded, _id(_first(sources, fields.ids)), _label(_first(sources, fields.labels)))


def _unwrapped(record: dict[str, Any], fields: Fields) -> tuple[list[Any], list[dict[str, Any]]]:
    """Each feature's value, from within any envelope, and where to look for the id and label."""
    partial, refusal = None, None
    for scope in envelopes.scopes(record):
        row = _respelt(scope, fields)
        try:
            values, cells = _features(row, fields)
        except Unusable as error:
            refusal = refusal or error
            continue
        if _ABSENT not in values:
            return values, [cells, row, record]
        if values.count(_ABSENT) < len(values):
            partial = partial or (values, [cells, row, record])
    if partial:
        return partial
    names = fields.schema.names
    expected = f"expected an array {shown(fields.features)} or the fields {listed(names[:3])}"
    raise refusal or _vacant(record, expected + (", ..." if len(names) > 3 else ""))


def _vacant(record: dict[str, Any], detail: str) -> Unusable:
    deleted = "it is a delete event, which has no row to decide"
    return Unusable("missing_feature", deleted if envelopes.is_delete(record) else detail, True)


def _features(record: dict[str, Any], fields: Fields) -> tuple[list[Any], dict[str, Any]]:
    """Each feature's value, and if they came as a file's row, all its cells by name."""
    names, layouts = fields.schema.names, fields.schema.layouts
    named = _named(record, fields.schema)
    if _ABSENT not in named:
        return named, {}
    [group] = _values(record, (fields.features,))
    if isinstance(group, list) and len(group) == len(names):
        return group, {}
    grouped = _named(group, fields.schema) if isinstance(group, dict) else []
    if grouped.count(_ABSENT) < len(grouped):
        return grouped, {}
    row = record.get(ROW_FIELD)
    if isinstance(row, list) and len(row) not in layouts and row[-1:] == [None]:
        row = row[:-1]  # the file's rows ended with a separator
    if isinstance(row, list) and len(row) in layouts:
        cells = dict(zip(layouts[len(row)], row, strict=True))
        return [cells[name] for name in names], cells
    array = group if isinstance(group, list) else row
    if isinstance(array, list) and named.count(_ABSENT) == len(names):
        raise Unusable("wrong_length", f"expected {len(names)} features, got {len(array)}")
    return named, {}


def _named(record: dict[str, Any], schema: Schema) -> list[Any]:
    """Each feature's value, under its own name or in the array that it came in at training."""
    values = _values(record, schema.names)
    for name, span in schema.arrays.items():
        [array], length = _values(record, (name,)), span.stop - span.start
        if values[span.start] is _ABSENT and isinstance(array, list):
            if len(array) != length:
                detail = f"expected {length} values in {shown(name)}, got {len(array)}"
                raise Unusable("wrong_length", detail)
            values[span] = array
    return values


def _respelt(record: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """A record whose features are named in another letter case, with the model's names added."""
    renamed = {fields.spellings.get(folded(key), key): value for key, value in record.items()}
    names = (*fields.schema.names, *fields.schema.arrays)
    differs = any(name in renamed and name not in record for name in names)
    return renamed | record if differs else record


def _values(record: dict[str, Any], names: tuple[str, ...]) -> list[Any]:
    """Each name's value, under that key or else along that dotted path."""
    return [record[name] if name in record else _nested(record, name) for name in names]


def _nested(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _first(records: list[dict[str, Any]], names: tuple[str, ...]) -> Any:
    values = (value for record in records for value in _values(record, names))
    return next((value for value in values if value is not _ABSENT and value is not None), None)


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return number(value)
    if isinstance(value, int | float):
        try:
            return float(value)
        except OverflowError:
            return np.inf
    return np.nan if value is None else None


def _label(value: Any) -> str:
    if isinstance(value, list | dict):
        raise Unusable("wrong_type", f"the label must be one value, got {_described(value)}")
    label = label_of(value)
    _check_name("label", label)
    return label


def _id(value: Any) -> Any:
    id = plain(value)
    _check_name("id", id if isinstance(id, str) else json.dumps(id, ensure_ascii=False))
    return id


def plain(value: Any) -> Any:
    """A parsed value with its decimals as floats."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, _Decimal) else value


def _check_name(what: str, text: str) -> None:
    """A label or an id is copied into outputs, so it must be short and must be valid text."""
    if len(text) > limits.MAX_NAME_LENGTH:
        raise Unusable("too_large", f"the {what} is over {limits.MAX_NAME_LENGTH:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Unusable("not_json", f"the {what} has half of a surrogate pair") from None


def _described(value: Any) -> str:
    if isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    return shown(value) if type(value) is str else json.dumps(plain(value))[:60]
