import json

import msgspec
import numpy as np
import pytest
from firstsight import limits
from firstsight.schema import Feature, Schema
from firstsight_worker.formats.messages import REASONS, Decoder, slow_path
from firstsight_worker.formats.messages.fields import Fields
from firstsight_worker.formats.messages.rejects import Unusable
from hypothesis import given, settings
from hypothesis import strategies as st

SCHEMA = Schema(
    (Feature("a.size"), Feature("kind", ("1", "1.5", "tcp", "true")), Feature("rate", fill=0.5)),
    label_column="class",
    file_columns=("a.size", "kind", "rate", "class"),
)

numbers = st.integers(-2, 2) | st.floats(-1e3, 1e3)
words = st.sampled_from(["tcp", " tcp", "1", "1.0", "", "NA", "null", "true", "1e400", "unknown"])
scalars = numbers | words | st.none() | st.booleans() | st.floats() | st.integers() | st.text()
cells = st.one_of(numbers, numbers, words, scalars, st.lists(scalars, max_size=1))
named = {"a.size": cells, "kind": cells, "rate": cells}
anywhere = named | {
    "a": st.fixed_dictionaries({"size": cells}) | cells,
    "features": st.lists(cells, min_size=2, max_size=4) | st.fixed_dictionaries(named),
    "_row": st.lists(cells, min_size=3, max_size=4),
    "id": cells,
    "label": cells,
    "class": cells,
}
rows = st.fixed_dictionaries({}, optional=anywhere) | st.fixed_dictionaries(
    {"a": st.fixed_dictionaries({"size": numbers}), "kind": words, "rate": numbers},
    optional={"id": cells, "class": cells},
)
changes = st.fixed_dictionaries({"after": rows | st.none()}, optional={"id": cells, "label": cells})
records = rows | changes | st.fixed_dictionaries({"payload": rows | changes}, optional=anywhere)
valid = records.map(lambda record: json.dumps(record).encode())
damaged = st.builds(
    lambda value, at, junk: value[: at % len(value)] + junk + value[at % len(value) + 1 :],
    valid,
    st.integers(0, 999),
    st.binary(max_size=2),
)
batches = st.lists(st.one_of(valid, valid, damaged, st.binary(), st.none()), max_size=8)


def outcomes(examples):
    rows = zip(examples.X.tolist(), map(repr, examples.ids), examples.labels, strict=True)
    found = dict(zip(examples.rows, rows, strict=True))
    found |= {reject.index: (reject.reason, reject.detail) for reject in examples.rejects}
    return [found[at] for at in range(len(found))]


@given(batches)
def test_every_message_is_a_usable_example_or_a_reject(values):
    examples = Decoder(SCHEMA).decode(values)
    assert sorted(examples.rows + [r.index for r in examples.rejects]) == list(range(len(values)))
    assert examples.rows == sorted(examples.rows)
    assert examples.X.shape == (len(examples.rows), SCHEMA.width)
    assert (np.abs(examples.X) <= limits.MAX_MAGNITUDE).all()
    assert all(r.reason in REASONS and len(r.detail) < 300 for r in examples.rejects)
    assert msgspec.json.encode([examples.ids, examples.labels, examples.rejects])


@given(batches, batches)
def test_a_result_depends_on_neither_neighbours_nor_earlier_batches(earlier, values):
    decoder = Decoder(SCHEMA)
    decoder.decode(earlier)
    alone = [outcomes(Decoder(SCHEMA).decode([value]))[0] for value in values]
    assert outcomes(decoder.decode(values)) == alone


def slowly(value, schema):
    try:
        example = slow_path.read(
            slow_path.parse(value), Fields.of(schema, "features", "label", "id")
        )
    except Unusable as error:
        return error.reason, error.detail
    return schema.expand(np.array([example.coded])).tolist()[0], repr(example.id), example.label


@settings(max_examples=300)
@given(valid)
def test_the_fast_path_agrees_with_the_slow_one(value):
    assert outcomes(Decoder(SCHEMA).decode([value])) == [slowly(value, SCHEMA)]


@pytest.mark.parametrize(
    ("message", "row"),
    [
        ({"a.x": None, "a": {"x": 1, "y": 2}}, [7, 2]),
        ({"a.y": 5, "a": {"x": 1, "y": 2}}, [1, 5]),
        ({"a.x": None, "a.y": 5, "features": [1, 2]}, [7, 5]),
        ({"a.y": 5, "after": {"a.y": 3, "a": {"x": 1, "y": 2}}}, [1, 3]),
    ],
)
def test_a_feature_that_is_given_twice_is_read_from_its_own_key(message, row):
    schema = Schema((Feature("a.x", fill=7), Feature("a.y", fill=7)))
    assert Decoder(schema).decode([json.dumps(message).encode()]).X.tolist() == [row]


ODD = ["-0", "1E2", "1e999", str(2**64), "01", "true", "null", '"7"', '"1,2"', "[]", "[1]", "[1,2]"]
items = st.one_of(
    *[st.floats(-1e38, 1e38).map(repr), st.integers().map(str)] * 2, st.sampled_from(ODD)
)
arrays = st.lists(items, max_size=3).map(lambda items: f"[{', '.join(items)}]") | items
labels = st.sampled_from(["0", "1", "true", "false", "1.0", '"1"', "null", "[1]"])


@settings(max_examples=200)
@given(st.lists(st.tuples(arrays, labels), max_size=8), st.sampled_from([1, 2]), st.booleans())
def test_no_array_of_numbers_lends_any_to_its_neighbours(parts, length, beside_a_field):
    names = [f"v[{at}]" for at in range(length)] + ["w"] * beside_a_field
    schema = Schema(tuple(map(Feature, names)))
    values = [f'{{"v": {array}, "w": 3, "label": {label}}}'.encode() for array, label in parts]
    assert outcomes(Decoder(schema).decode(values)) == [slowly(v, schema) for v in values]
