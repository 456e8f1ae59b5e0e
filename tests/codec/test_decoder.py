import json

import numpy as np
import pytest
from firstsight import limits
from firstsight.engine.codebook import Legend
from firstsight.schema import UNSEEN, Feature, Schema
from firstsight_worker.formats.messages import REASONS, Decoder, encode_decisions

PLANE = Schema((Feature("x"), Feature("y")))
GOOD = b'{"id": "a1", "features": [0.5, 7], "label": "normal"}'


def decode(schema, *messages, **options):
    values = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
    return Decoder(schema, **options).decode(values)


def nested(depth):
    return b'{"x": 1, "y": 2, "z": %s%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))


BAD = {
    "tombstone": (None, "empty"),
    "no bytes": (b"", "empty"),
    "null": (b"null", "not_object"),
    "bare array": (b"[0.5, 7]", "not_object"),
    "cut short": (GOOD[:-9], "not_json"),
    "two messages": (GOOD + GOOD, "not_json"),
    "not UTF-8": (b'{"x": 1, "y": 2, "label": "\xff"}', "not_json"),
    "half a character": (b'{"x": 1, "y": 2, "id": "\\ud800"}', "not_json"),
    "only brackets": (b"[" * 100_000, "too_deep"),
    "deep extra field": (nested(limits.MAX_NESTING + 1), "too_deep"),
    "huge": (GOOD + b" " * limits.MAX_MESSAGE_BYTES, "too_large"),
    "long label": (b'{"x": 1, "y": 2, "label": "%s"}' % (b"a" * 1001), "too_large"),
    "long id": (b'{"x": 1, "y": 2, "id": "%s"}' % (b"a" * 1001), "too_large"),
    "too few": (b'{"features": [1]}', "wrong_length"),
    "too many": (b'{"features": [1, 2, 3]}', "wrong_length"),
    "a field short": (b'{"x": 1}', "missing_feature"),
    "null feature": (b'{"x": 1, "y": null}', "missing_feature"),
    "NaN": (b'{"features": [1, NaN]}', "missing_feature"),
    "NaN as text": (b'{"features": [1, "nan"]}', "missing_feature"),
    "a word": (b'{"x": 1, "y": "seven"}', "wrong_type"),
    "array as label": (b'{"x": 1, "y": 2, "label": [1]}', "wrong_type"),
    "1e308": (b'{"features": [1, 1e308]}', "out_of_range"),
    "1e999": (b'{"features": [1, 1e999]}', "out_of_range"),
    "400 digits": (b'{"features": [1, %s]}' % (b"9" * 400), "out_of_range"),
    "Infinity": (b'{"features": [1, -Infinity]}', "out_of_range"),
    "framed": (b"\0\0\0\0\x07" + GOOD, "no_schema_registry"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_rejected_and_its_neighbours_are_read(case):
    message, reason = BAD[case]
    examples = decode(PLANE, GOOD, message, {"y": 2, "x": 1})
    [reject] = examples.rejects
    assert (reject.index, reject.reason) == (1, reason)
    assert reason in REASONS
    assert len(reject.detail.encode()) < 200
    assert examples.X.tolist() == [[0.5, 7], [1, 2]]
    assert (examples.rows, examples.ids, examples.labels) == ([0, 2], ["a1", None], ["normal", ""])


@pytest.mark.parametrize(
    "message",
    [
        {"y": 7, "other": {"x": [1, "a"]}, "x": 1},
        {"X": 1, "Y": 7},
        {"x": True, "y": "7.0"},
        {"features": {"x": 1, "y": 7}},
        {"x": 1, "y": 7, "features": [3, 4]},
        {"x": 1, "y": 7, "unused": float("nan")},
        {"x": 1, "y": 7, "text": "[" * 500, "wide": [[]] * 500},
        b'\xef\xbb\xbf {"x": 1, "y": 7}\n',
    ],
)
def test_other_ways_to_write_an_example(message):
    assert decode(PLANE, message).X.tolist() == [[1, 7]]


def test_nesting_up_to_the_limit_is_allowed():
    assert decode(PLANE, nested(limits.MAX_NESTING)).rows == [0]


def test_a_class_has_one_name():
    labels = [1, 1.0, "1", None, "NA", "unknown", True]
    examples = decode(PLANE, *({"features": [0, 0], "label": label} for label in labels))
    assert examples.labels == ["1", "1", "1", "", "", "class:unknown", "true"]


def test_ids_keep_their_type():
    ids = [7, "7", 2**70, 1.5, 2.0, True, {"$oid": "a", "at": [0.5]}]
    examples = decode(PLANE, *({"features": [0, 0], "id": id} for id in ids))
    assert repr(examples.ids) == repr(ids)


def test_dotted_names_are_keys_or_paths():
    schema = Schema((Feature("flow.bytes"), Feature("flow.protocol", ("tcp", "udp"))))
    examples = decode(
        schema,
        {"flow": {"bytes": 1, "protocol": "udp"}, "meta": {"truth": "dos", "key": 5}},
        {"flow.bytes": 2, "flow.protocol": "icmp", "label": "not this one"},
        {"flow.bytes": 3, "flow": {"protocol": "tcp"}, "meta": "no object"},
        label_field="meta.truth",
        id_field="meta.key",
    )
    assert examples.X.tolist() == [[1, 0, 1, 0], [2, 0, 0, UNSEEN], [3, 1, 0, 0]]
    assert (examples.labels, examples.ids) == (["dos", "", ""], [5, None, None])


def test_the_training_file_s_label_and_id_columns_are_found():
    schema = Schema(PLANE.features, label_column="species", id_column="tag")
    examples = decode(schema, {"x": 1, "y": 2, "species": "owl", "tag": 3}, GOOD)
    assert (examples.labels, examples.ids) == (["owl", "normal"], [3, "a1"])


def test_features_may_have_any_name():
    names = ("label", "features", 'a "b"\\', "a", "a.b")
    examples = decode(Schema(tuple(map(Feature, names))), dict(zip(names, range(5), strict=True)))
    assert (examples.X.tolist(), examples.labels) == ([[0, 1, 2, 3, 4]], [""])


def test_gaps_are_filled_but_a_message_of_another_kind_is_not():
    schema = Schema((Feature("x", fill=5.0), Feature("kind", ("a", "b"), "b")))
    examples = decode(schema, {"x": None, "kind": "a"}, {"x": 1}, {"event": "login"})
    assert examples.X.tolist() == [[5, 1, 0, 0], [1, 0, 1, 0]]
    assert [(r.index, r.reason) for r in examples.rejects] == [(2, "missing_feature")]


def test_an_empty_batch_is_an_empty_matrix():
    assert decode(PLANE).X.shape == (0, 2)


def test_decisions_are_json():
    scores, thresholds = np.array([0.25, np.inf]), np.array([1.0, 2.0])
    labels, kinds = np.array([['a"\n', "unknown"], ["known", "unknown"]], object)
    places, legend = np.array([[3, 3], [10, 12]]), Legend(labels, kinds, labels)
    values = encode_decisions(["a1", None], *places, np.arange(2), legend, scores, thresholds)
    first, second = map(json.loads, values)
    assert first == {
        "id": "a1",
        "partition": 3,
        "offset": 10,
        "label": 'a"\n',
        "kind": "known",
        "score": 0.25,
        "threshold": 1.0,
    }
    assert (second["id"], second["offset"], second["score"]) == (None, 12, None)


def test_a_delete_event_is_refused_by_a_model_that_took_the_envelope_for_features():
    names = ("after.temp", "source.lsn", "ts_ms")
    schema = Schema(tuple(Feature(name, fill=1.0) for name in names))
    event = {"before": {"temp": 3}, "after": None, "source": {"lsn": 7}, "ts_ms": 9, "op": "d"}
    examples = decode(schema, event, event | {"after": {"temp": 2}, "op": "u"})
    assert (examples.X.tolist(), examples.rejects[0].reason) == ([[2, 7, 9]], "missing_feature")
