"""An Arrow message gives what its rows would as JSON, and a bad one costs little."""

import io
import json
import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from firstsight import Minas, limits
from firstsight.schema import Feature, Schema
from firstsight_worker.formats.messages import (
    REASONS,
    Decoder,
    Unusable,
    encode_arrow_decisions,
    encode_decisions,
    is_arrow,
    read_decisions,
)

PLANE = Schema((Feature("x"), Feature("y")))
FLOWS = Schema(
    (Feature("at.x"), Feature("kind", ("1", "tcp")), Feature("v[0]"), Feature("v[1]", fill=5.0))
)
ROWS = [
    {
        "id": f"r{n}",
        "at": {"x": n / 2},
        "kind": ("tcp", "1", "icmp")[n % 3],
        "v": [n, -n],
        "label": ("a", None)[n % 2],
    }
    for n in range(12)
]


def stream(data, compression=None, rows=None):
    table, sink = pa.table(data), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def by_library(name):
    library = pytest.importorskip(name)
    if name == "polars":  # It writes string views and large lists.
        return library.DataFrame(ROWS).write_ipc_stream(None).getvalue()
    return stream(pa.Table.from_pandas(library.DataFrame(ROWS).astype({"kind": "category"})))


WRITERS = {
    "plain": lambda: stream(pa.Table.from_pylist(ROWS)),
    "several batches": lambda: stream(pa.Table.from_pylist(ROWS), rows=5),
    "lz4": lambda: stream(pa.Table.from_pylist(ROWS), "lz4"),
    "zstd": lambda: stream(pa.Table.from_pylist(ROWS), "zstd"),
    "pandas": lambda: by_library("pandas"),
    "polars": lambda: by_library("polars"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_are_read_as_they_would_be_from_json(writer):
    decoder = Decoder(FLOWS)
    block = decoder.decode_arrow(WRITERS[writer]())
    examples = decoder.decode([json.dumps(row).encode() for row in ROWS])
    assert (block.X.tolist(), block.index.tolist()) == (examples.X.tolist(), list(range(12)))
    assert (block.ids.to_pylist(), block.labels.tolist()) == (examples.ids, examples.labels)


@pytest.mark.parametrize(
    "columns",
    [
        {"y": pa.array([7], pa.uint8()), "x": pa.array([1], pa.float32()), "other": [b"\xff"]},
        {"X": [True], "Y": ["7.0"]},
        {"x": [1], "y": [7], "label": pa.array([(1, 1, 1)], pa.month_day_nano_interval())},
        {
            "x": pa.array([1], pa.float16()),
            "y": pa.array([7], pa.int32()).cast(pa.decimal128(12, 2)),
        },
        {"features": pa.array([[1, 7]], pa.list_(pa.float32(), 2))},
        {"features": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 7]]))},
        {"features": [{"x": 1, "y": 7}]},
    ],
)
def test_other_ways_to_hold_the_features(columns):
    assert Decoder(PLANE).decode_arrow(stream(columns)).X.tolist() == [[1, 7]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"at": {"x": None}}, "missing_feature"),
        ({"at": None}, "missing_feature"),
        ({"at": {"x": float("nan")}}, "missing_feature"),
        ({"at": {"x": 1e308}}, "out_of_range"),
        ({"kind": None}, "missing_feature"),
        ({"v": [1, 2, 3]}, "wrong_length"),
        ({"v": None}, "missing_feature"),
        ({"label": "a" * 1001}, "too_large"),
        ({"id": "a" * 1001}, "too_large"),
    ],
)
def test_one_bad_row_is_rejected_alone(change, reason):
    decoder, rows = Decoder(FLOWS), [*ROWS[:4], ROWS[4] | change, *ROWS[5:]]
    block = decoder.decode_arrow(stream(pa.Table.from_pylist(rows)))
    examples = decoder.decode([json.dumps(row).encode() for row in rows])
    assert (block.X.tolist(), block.index.tolist()) == (examples.X.tolist(), examples.rows)
    assert (block.ids.to_pylist(), block.labels.tolist()) == (examples.ids, examples.labels)
    [reject] = block.rejects
    assert (reject.index, reject.reason) == (4, reason)
    assert decoder.decode([reject.value]).rejects[0].reason == reason


def test_a_word_among_numbers_is_named():
    block = Decoder(PLANE).decode_arrow(stream({"x": ["1", "oops"], "y": [7, 7]}))
    [reject] = block.rejects
    assert (reject.reason, reject.detail) == ("wrong_type", "feature 'x': 'oops' is not a number")


def test_arrow_messages_in_a_batch_are_left_for_their_own_decoder():
    small, large = (stream({"x": np.full(n, 0x7B), "y": np.ones(n)}) for n in (1, 9_000))
    examples = Decoder(PLANE).decode([small, b'{"x": 1, "y": 2}', large, None])
    assert (examples.arrow, examples.rows, examples.rejects[0].index) == ([0, 2], [1], 3)
    assert (is_arrow(small), is_arrow(b"{}"), is_arrow(None)) == (True, False, False)


def views(rows, length):
    """A column whose every cell shows the same long text."""
    view = pa.py_buffer(struct.pack("<i4sii", length, b"aaaa", 0, 0) * rows)
    return pa.Array.from_buffers(pa.string_view(), rows, [None, view, pa.py_buffer(b"a" * length)])


ONES = {"x": np.ones(1_000), "y": np.ones(1_000)}
REFUSED = {
    "cut short": (lambda: stream(ONES)[:-100], "bad_arrow"),
    "only the mark": (lambda: b"\xff\xff\xff\xff", "bad_arrow"),
    "two streams": (lambda: stream(ONES) * 2, "bad_arrow"),
    "no such column": (lambda: stream({"x": [1]}), "missing_feature"),
    "arrays as labels": (lambda: stream({"x": [1], "y": [1], "label": [[1]]}), "wrong_type"),
    "over a mebibyte": (lambda: stream(ONES | {"z": ["a" * 1_100] * 1_000}), "too_large"),
    "too many rows": (
        lambda: stream({"x": np.ones(70_000), "y": np.ones(70_000)}, "zstd"),
        "too_large",
    ),
    "too many batches": (lambda: stream(ONES, rows=1), "too_large"),
    "compressed bomb": (lambda: stream(ONES | {"z": ["a" * 70_000] * 1_000}, "zstd"), "too_large"),
    "a false length": (
        lambda: stream(ONES, "zstd").replace(struct.pack("<q", 8_000), struct.pack("<q", 2**40)),
        "too_large",
    ),
    "a billion nulls": (
        lambda: stream(
            {
                "x": [1],
                "y": [1],
                "z": pa.ListArray.from_arrays(
                    [0, 10**9], pa.NullArray.from_buffers(pa.null(), 10**9, [None])
                ),
            }
        ),
        "too_large",
    ),
    "shared text": (lambda: stream(ONES | {"id": views(1_000, 500_000)}), "too_large"),
    "nothing but bad rows": (
        lambda: stream({"x": pa.nulls(20_000), "y": np.ones(20_000)}),
        "missing_feature",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_message_is_refused_before_it_takes_memory(case):
    make, reason = REFUSED[case]
    value, usual = make(), pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(usual))
    try:
        with pytest.raises(Unusable) as caught:
            Decoder(PLANE).decode_arrow(value)
        refusal, most = caught.value.reason, pool.max_memory()
        del caught
    finally:
        pa.set_memory_pool(usual)
        POOLS.append(pool)
    assert (refusal, most < 2**21) == (reason, True)


POOLS = []  # A pool must outlive whatever it gave out.


def test_the_matrix_counts_towards_the_limit():
    schema = Schema((Feature("kind", tuple(map(str, range(1_000)))),))
    with pytest.raises(Unusable, match=f"{limits.MAX_UNPACKED_BYTES >> 20} MiB"):
        Decoder(schema).decode_arrow(stream({"kind": ["1"] * 9_000}))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_damaged_message_is_refused_or_gives_usable_rows(writer):
    whole, decoder, choose, outcomes = WRITERS[writer](), Decoder(FLOWS), random.Random(0), set()
    numbers = [0, 1, -1, 2**31 - 1, 2**31, 2**40, 2**63 - 1]
    for _ in range(600):
        value = bytearray(whole)
        for _ in range(choose.randint(1, 3)):
            at = choose.randrange(4, len(value))
            if choose.random() < 0.5:
                value[at] = choose.randrange(256)
            else:
                value[at & ~3 : (at & ~3) + 8] = struct.pack("<q", choose.choice(numbers))
        try:
            block = decoder.decode_arrow(bytes(value))
        except Unusable as error:
            outcomes.add(error.reason)
            continue
        assert block.X.shape == (len(block.index), FLOWS.width)
        assert (np.abs(block.X) <= limits.MAX_MAGNITUDE).all()
        zeros = np.zeros(len(block))
        [answers] = encode_arrow_decisions(block, *[zeros.astype(int)] * 3, LEGEND, zeros, zeros)
        for answer in answers:
            assert len(pa.ipc.open_stream(answer).read_all()) == len(block)
        outcomes |= {"rows", *(reject.reason for reject in block.rejects)}
    assert {"rows", "bad_arrow"} <= outcomes <= {"rows", *REASONS}


class LEGEND:
    labels = np.array(["unknown", "a", "NP-1", "scan", "scan"], object)
    kinds = np.array(["unknown", "known", "pattern", "known", "known"], object)
    origins = np.array(["unknown", "a", "NP-1", "NP-2", "scan"], object)


def test_decisions_have_the_usual_fields_as_columns():
    block = Decoder(PLANE).decode_arrow(
        stream({"id": range(6), "x": [1, None, 1, 1, 1, 1], "y": [1] * 6})
    )
    codes, scores = np.array([4, 0, 3, 2, 1]), np.array([0.5, np.inf, 1, 2, 3])
    columns = np.full(5, 3), np.full(5, 41), codes, LEGEND, scores, np.ones(5)
    [[answer]] = encode_arrow_decisions(block, *columns)
    alike, labels = encode_decisions([0, 2, 3, 4, 5], *columns), LEGEND.labels[codes]
    decisions = read_decisions(answer)
    assert [decision.pop("index") for decision in decisions] == [0, 2, 3, 4, 5]
    assert decisions == [decision for value in alike for decision in read_decisions(value)]
    assert [decision.get("pattern") for decision in decisions] == [None, None, "NP-2", None, None]
    assert pa.ipc.open_stream(answer).read_pandas()["label"].tolist() == labels.tolist()


def test_the_decisions_on_the_most_rows_still_fit_a_topic():
    X = np.random.default_rng(0).normal(size=(limits.MAX_ARROW_ROWS, 2)).astype(np.float32)
    block = Decoder(PLANE).decode_arrow(stream({"x": X[:, 0], "y": X[:, 1]}))
    result = Minas().fit(X[:200], ["a"] * 200).process_encoded(block.X[:1])
    scores = np.random.default_rng(1).random((2, len(X)))
    places, codes = np.zeros((2, len(X)), int), result.codes.repeat(len(X))
    [answers] = encode_arrow_decisions(block, *places, codes, result.legend, *scores)
    assert max(map(len, answers)) < 1_000_000
    indices = [pa.ipc.open_stream(answer).read_all()["index"].to_numpy() for answer in answers]
    assert np.array_equal(np.concatenate(indices), np.arange(len(X)))


def test_messages_that_are_read_together_get_what_each_would_alone():
    def outcomes(block):
        if isinstance(block, Unusable):
            return [(block.reason, block.detail)]
        zeros = np.zeros(len(block), int)
        codes, scores = block.index % 5, block.X[:, 0]
        answers = encode_arrow_decisions(block, zeros, zeros, codes, LEGEND, scores, scores)
        parts = np.split(np.arange(len(block)), np.cumsum(block.lengths)[:-1])
        return [
            (block.X[rows].tolist(), block.labels[rows].tolist(), block.rejects, decisions)
            for rows, values in zip(parts, answers, strict=True)
            for decisions in [list(map(read_decisions, values))]
        ]

    table, bad = pa.Table.from_pylist(ROWS), pa.Table.from_pylist([*ROWS, ROWS[0] | {"v": [1]}])
    words = table.set_column(2, "kind", table["kind"].dictionary_encode())
    good = [stream(table[3:]), stream(table[:0]), stream(table[:1])]
    values = [*good, b"\xff" * 9, *good, stream(bad), *good, stream(words), stream(words[1:])]
    blocks = list(Decoder(FLOWS).decode_arrows(values))
    assert (blocks[0].lengths, blocks[-1].lengths) == ([9, 0, 1], [12, 11])
    alone = [block for value in values for block in Decoder(FLOWS).decode_arrows([value])]
    together, alone = ([o for block in some for o in outcomes(block)] for some in (blocks, alone))
    assert together == alone


def test_a_row_s_fields_can_be_shown():
    decoder = Decoder(FLOWS)
    expected = {"id": "r2", "at.x": 1.0, "kind": "icmp", "v": [2, -2], "label": "a"}
    assert (
        decoder.fields(WRITERS["plain"](), 2)
        == decoder.fields(json.dumps(ROWS[2]).encode())
        == expected
    )
    with pytest.raises(Unusable, match="none is row 12"):
        decoder.fields(WRITERS["plain"](), 12)
