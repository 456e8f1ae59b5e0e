"""Many partitions are read as one stream, in bounded memory."""

import tracemalloc
from contextlib import closing

import firstsight
import numpy as np
import pytest
from confluent_kafka import Message
from firstsight_worker.runtime import merge
from firstsight_worker.runtime.holding import RUN_BYTES, Holding, merge_order
from firstsight_worker.runtime.merge import MergedInput
from firstsight_worker.runtime.run import Run
from hypothesis import given
from hypothesis import strategies as st

from tests.brokers import wait_for
from tests.rig import expected, messages
from tests.runtime.dealing import deal
from tests.streams import blobs, eventful, trained


@pytest.fixture
def patient(monkeypatch):
    """So that a slow machine cannot change the order."""
    monkeypatch.setattr(merge, "PATIENCE_SECONDS", 600)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 2**50)), min_size=1))
def test_the_merge_keeps_each_partitions_order_whatever_the_timestamps(arrivals):
    partitions, times = np.array(arrivals).T
    order = merge_order(partitions, np.arange(len(times)) * 2**19, times)
    assert sorted(order) == list(range(len(times)))
    assert all((np.diff(order[partitions[order] == p]) > 0).all() for p in set(partitions))


@given(st.lists(st.lists(st.integers(1, 4), max_size=12).map(sorted), max_size=4), st.randoms())
def test_the_order_does_not_depend_on_how_messages_are_fetched_or_dropped(times, random):
    logs = [
        [Message(partition=p, offset=n, timestamp=(1, time)) for n, time in enumerate(log)]
        for p, log in enumerate(times)
    ]
    held, read, taken = Holding(), [0] * len(logs), []

    def unread():
        return [p for p, log in enumerate(logs) if read[p] < len(log)]

    while awaited := unread():
        p = random.choice([p for p in awaited if p not in held.sizes])
        fetched = logs[p][read[p] : read[p] + random.randint(1, 6)]
        held.add(Run.of(fetched), np.ones(len(fetched), np.int64))
        read[p] = held.trim(p, random.randint(0, 6)) or read[p] + len(fetched)
        held.release(unread())
        while held.has_run:
            run = held.take()
            taken += zip(run.offsets.tolist(), run.partitions.tolist(), strict=True)
    in_order = sorted((time, n, p) for p, log in enumerate(times) for n, time in enumerate(log))
    assert taken == [(n, p) for _, n, p in in_order]


LAYOUTS = {
    "in turn": lambda rows: rows % 64,
    "one after the other": lambda rows: 63 - rows * 64 // len(rows),
    "one busy partition": lambda rows: np.where(rows % 7, 40, rows % 64),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_backlog_in_large_batches_comes_in_order_and_in_bounded_memory(
    rig, monkeypatch, patient, layout
):
    monkeypatch.setattr(merge, "HELD_BYTES", 4 << 20)
    count, numbers = 16_000, []
    rig.prepare(trained("minas"), partitions=64)
    deal(rig, [b"%-4000d" % n for n in range(count)], LAYOUTS[layout](np.arange(count)))

    def has_read_all():
        while (run := source.take(0.1)) or not source.drained:
            numbers.extend(map(int, run.values if run else ()))
        return len(numbers) >= count

    with closing(MergedInput(rig.connection, rig.topics, dict.fromkeys(range(64), 0))) as source:
        tracemalloc.start()
        rig.callback(tracemalloc.stop)
        wait_for(has_read_all)
        _, peak = tracemalloc.get_traced_memory()
    rig.connection.admin.delete_topics([rig.topics.examples])[rig.topics.examples].result()
    assert peak < merge.HELD_BYTES + 3 * RUN_BYTES  # A quarter of the backlog.
    assert numbers == list(range(count))


def test_what_is_dropped_at_the_end_of_a_partition_is_decided_once(rig, monkeypatch, patient):
    monkeypatch.setattr(merge, "HELD_BYTES", 100_000)
    X, y = blobs(("ab", 6000))
    rig.prepare(trained("minas"), partitions=4)
    deal(rig, messages(X, y), np.arange(len(X)) % 4, transactional=True)
    worker = rig.thread()
    rig.read("decisions", 1)
    worker.crash()
    rig.thread()
    assert sorted(d["id"] for d in rig.read("decisions", len(X))) == list(range(len(X)))


def test_a_backlog_on_many_partitions_is_decided_as_one_stream(rig, patient):
    X, y = eventful()
    rig.prepare(trained(firstsight.DEFAULT), partitions=9)  # The last one stays empty.
    deal(rig, messages(X, y), np.random.default_rng(0).integers(8, size=len(X)))
    rig.thread()
    decisions = sorted(rig.read("decisions", len(X)), key=lambda decision: decision["id"])
    assert [decision["label"] for decision in decisions] == expected(rig.model, X)[0]
    assert {record.partition() for record in rig.records("decisions")} == set(range(8))


def test_an_open_transaction_on_one_partition_holds_up_no_other(rig):
    values = messages(*blobs(("ab", 3001)))
    rig.prepare(trained("minas"), partitions=2).send(values[:-1])
    upstream = rig.connection.producer(f"{rig.name}-upstream", transaction_timeout_ms=120_000)
    upstream.init_transactions(30)
    upstream.begin_transaction()
    upstream.produce(rig.topics.examples, values[-1], partition=1)
    upstream.flush()
    worker = rig.thread()
    rig.wait_until_at(3000)
    worker.stop()
    upstream.commit_transaction(30)
    rig.thread()
    assert sorted(d["id"] for d in rig.read("decisions", 3001)) == list(range(3001))
