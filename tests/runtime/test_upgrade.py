"""State that earlier releases really wrote opens whole. `record_release` made the recordings."""

import gzip
import json
from collections import Counter
from pathlib import Path

import pytest
from firstsight.scores import Confusion
from firstsight_worker.kafka.topics import ensure
from firstsight_worker.logs import Stop

from tests.brokers import wait_for
from tests.streams import trained

RELEASED = Path(__file__).with_name("released")
# An event that changes nothing. It stands in for a commit marker, so that offsets stay the same.
MARKER = b'{"id": "", "type": "extended", "pattern": "a", "position": 0, "partition": 0}'


def load(rig, file):
    """Fill the rig's topics from a recording, and give its model file."""
    recording = json.loads(gzip.decompress((RELEASED / file).read_bytes()))
    producer = rig.connection.producer()
    for role, records in recording["topics"].items():
        ensure(rig.connection, rig.topics, role, 1 if role in ("patterns", "labels") else 3)
        topic, end = getattr(rig.topics, role), 0
        for partition, offset, timestamp, key, value in records:
            for _ in range(offset - end if role == "patterns" else 0):
                producer.produce(topic, MARKER, None, partition)
            if role == "state" and value and not key.startswith("snapshot"):
                value = value.replace(recording["name"], rig.name)
            key, value = (text and text.encode("latin-1") for text in (key, value))
            producer.produce(topic, value, key, partition, timestamp=timestamp)
            end = offset + 1
    assert producer.flush(30) == 0
    return recording["model"].encode("latin-1")


def scores_so_far(rig):
    examples = {(r.partition(), r.offset()): r.value() for r in rig.records("examples")}
    decisions, confusion = rig.read("decisions"), Confusion()
    truth = [json.loads(examples[d["partition"], d["offset"]]).get("label") for d in decisions]
    confusion.add(truth, [decision["label"] for decision in decisions])
    return confusion


@pytest.mark.parametrize("ending", ["stopped", "killed"])
@pytest.mark.parametrize(("release", "had"), [("0.1.0", 3), ("0.2.0", 2)])
def test_a_release_s_shards_go_on_as_they_were_and_then_as_one(rig, release, had, ending):
    model = load(rig, f"{release}-{ending}.json.gz")
    last, before = rig.events("new")[-1]["pattern"], rig.history().current.patterns
    behind = [rig.saved(n).start.offsets != rig.saved(n).checkpoint.offsets for n in range(had)]
    assert any(behind) == (ending == "killed")

    for asked, shards in [(None, had), (1, 1)]:
        worker = rig.thread(model=model, shards=asked).ready()
        assert worker.metric("firstsight_shards") == shards
        assert rig.probe("c", range(3)) == {("scan", "known")}
        wait_for(lambda: rig.probe("d", range(3)) == {(last, "pattern")})
        assert rig.probe("a", range(3)) == {("a", "known")}
        wait_for(lambda: worker.metric("firstsight_rejects_total") == 3)  # noqa: B023
        worker.stop()
        tallies = [rig.saved(shard).tally() for shard in range(shards)]
        assert Confusion.pooled(tally.confusion for tally in tallies) == scores_so_far(rig)
        counted = {p: sum(n.values()) for tally in tallies for p, n in tally.decisions.items()}
        assert counted == Counter(decision["partition"] for decision in rig.read("decisions"))
        assert rig.history().current.patterns == before

    decided = [(decision["partition"], decision["offset"]) for decision in rig.read("decisions")]
    assert len(decided) == len(set(decided)) == len(rig.records("examples")) - 3


def test_state_from_a_newer_release_is_refused(rig):
    rig.prepare(trained("minas")).thread().ready().stop()
    rig.send([b'{"format": 3}'], role="state", key=b"progress")
    with pytest.raises(Stop, match="format 3, from a newer release"):
        rig.thread().future.result(60)
