"""One detector for many partitions, and changing how many detectors there are."""

import signal
import sys

import firstsight
import numpy as np
import pytest
from confluent_kafka import TopicPartition
from firstsight_worker.logs import Stop
from firstsight_worker.runtime import runner

from tests.brokers import wait_for
from tests.rig import messages
from tests.runtime.dealing import deal
from tests.streams import blobs, trained

# A worker that is killed when it has written a change of layout, and is about to commit it.
KILLED_IN_A_CHANGE = """
import os, signal, firstsight_worker.cli
from firstsight_worker.runtime import layout
write = layout.write_snapshot
def dying(shard, outbox):
    write(shard, outbox)
    os.kill(os.getpid(), signal.SIGKILL)
layout.write_snapshot = dying
firstsight_worker.cli.main()
"""


def assert_one_decision_a_row(rig):
    decided = sorted((d["partition"], d["offset"]) for d in rig.read("decisions"))
    assert decided == [(p, n) for p, end in sorted(rig.offsets().items()) for n in range(end)]


def test_a_second_worker_stands_by_and_takes_over(rig, caplog):
    caplog.set_level("INFO")
    workers = [rig.prepare(trained("minas"), partitions=3).thread() for _ in range(2)]
    wait_for(lambda: {worker.metric("firstsight_standby") for worker in workers} == {0, 1})
    wait_for(lambda: "standing by" in caplog.text)
    owner, standby = sorted(workers, key=lambda worker: worker.ready().metric("firstsight_standby"))
    assert rig.probe("a", range(3)) == {("a", "known")}
    owner.stop()
    assert rig.probe("b", range(3)) == {("b", "known")}
    wait_for(lambda: standby.metric("firstsight_decisions_total", partition="2", shard="0") == 2)


def test_of_two_workers_that_start_with_different_models_one_is_refused(rig):
    rig.prepare(trained("minas"), partitions=2)
    workers = [rig.thread(model=trained("minas", seed=n).to_bytes(), shards=2) for n in range(2)]
    refused, *_ = wait_for(lambda: [worker for worker in workers if worker.future.done()])
    with pytest.raises(Stop, match="another model file"):
        refused.future.result()
    assert rig.probe("a", range(2)) == {("a", "known")}


def test_more_shards_than_partitions_are_refused(rig):
    with pytest.raises(Stop, match="--shards 3 is more than the 2 partitions"):
        rig.prepare(trained("minas"), partitions=2).thread(shards=3).future.result(60)


def test_from_one_shard_to_four_and_back_with_a_kill_in_each_change(rig):
    rig.prepare(trained(firstsight.DEFAULT), partitions=4)
    names, rows = {}, 0
    for seed, (shards, new) in enumerate([(1, "c"), (4, "d"), (1, "e")]):
        if names:
            dying = [sys.executable, "-c", KILLED_IN_A_CHANGE]
            assert rig.process("--shards", shards, command=dying).wait(90) == -signal.SIGKILL
            assert rig.saved().sealed
        values = messages(*blobs((f"ab{new}", 4800), seed=seed))
        deal(rig, values, np.arange(len(values)) % 4)
        worker, rows = rig.thread(shards=shards), rows + len(values)
        wait_for(lambda: len(labels := rig.probe(new, range(4))) == 1 and "NP" in str(labels))  # noqa: B023
        ((pattern, _),) = rig.probe(new, range(4))
        rig.name_pattern(pattern, names.setdefault(new, new * 3))
        for known, name in names.items():
            wait_for(lambda: rig.probe(known, range(4)) == {(name, "known")})  # noqa: B023
        assert worker.metric("firstsight_shards") == shards
        wait_for(lambda: worker.metric("firstsight_confusion_total") == rows)  # noqa: B023
        worker.crash()
    assert_one_decision_a_row(rig)
    events, record = rig.read("patterns"), rig.history().current
    assert len({event["id"] for event in events}) == len(events)
    assert sorted(map(record.label_of, record.patterns)) == ["ccc", "ddd", "eee"]
    rig.thread().ready()
    assert rig.saved().start.shards == 1


def test_running_workers_follow_a_change_that_another_makes(rig):
    values = messages(*blobs(("ab", 300)))
    first = rig.prepare(trained("minas"), partitions=3).thread(shards=1).ready()
    for shards in (3, 2):
        other = rig.thread(shards=shards)
        for start in range(0, 300, 10):
            rig.send(values[start : start + 10], start // 10 % 3)
        other.ready().stop()
        assert rig.probe("a", range(3)) == {("a", "known")}
        wait_for(lambda: first.metric("firstsight_shards") == shards)  # noqa: B023
    assert_one_decision_a_row(rig)
    assert rig.offsets() == {0: 202, 1: 202, 2: 202}


def test_owners_call_off_a_change_that_has_died(rig, monkeypatch):
    monkeypatch.setattr(runner, "SEAL_SECONDS", 1)
    worker = rig.prepare(trained("minas"), partitions=2).thread().ready()
    dying = [sys.executable, "-c", KILLED_IN_A_CHANGE]
    assert rig.process("--shards", 2, command=dying).wait(90) == -signal.SIGKILL
    assert rig.probe("a", range(2)) == {("a", "known")}
    assert (rig.saved().sealed, worker.metric("firstsight_shards")) == (False, 1)


def test_one_shard_that_must_stop_does_not_stop_the_others(rig):
    rig.prepare(trained("minas"), partitions=2).thread(shards=2).ready().stop()
    rig.send(messages(*blobs(("ab", 10))), partition=1)
    request = [TopicPartition(rig.topics.examples, 1, 5)]
    for deleted in rig.connection.admin.delete_records(request).values():
        deleted.result()
    worker = rig.thread()
    wait_for(lambda: "--accept-gap" in (worker.worker.health.ready() or ""))
    assert rig.probe("a", [0]) == {("a", "known")}
    halted = [worker.metric("firstsight_shard_halted", shard=shard) for shard in "01"]
    assert (halted, worker.worker.health.live()) == ([0, 1], None)
