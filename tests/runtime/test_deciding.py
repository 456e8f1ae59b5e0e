"""An undisturbed worker."""

import base64
import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import firstsight
import numpy as np
import psutil
import pytest
from confluent_kafka import TopicPartition
from firstsight.scores import Confusion
from firstsight_worker.formats.messages import Decoder, RegistryUnavailable, read_decisions
from firstsight_worker.runtime.outbox import Outbox

from tests.brokers import wait_for
from tests.deploy.tools import program
from tests.rig import arrow, expected, messages
from tests.streams import blobs, eventful, trained

GOOD = b'{"id": "good", "features": [0, 0, 0]}'


@pytest.mark.parametrize("name", firstsight.DETECTORS)
def test_the_worker_publishes_what_the_library_decides(rig, name):
    X, y = eventful()
    rig.prepare(trained(name), partitions=2).send(messages(X, y))
    worker = rig.thread()
    rig.check(X)
    confusion = Confusion()
    confusion.add(y, expected(rig.model, X)[0])
    scores = confusion.scores()
    wait_for(lambda: worker.metric("firstsight_unkr") == pytest.approx(scores.unkr))
    assert worker.metric("firstsight_cer") == pytest.approx(scores.cer)


def test_a_scrape_leaves_the_state_as_it_was(rig):
    X, y = eventful()
    rig.prepare(trained(firstsight.DEFAULT)).send(messages(X, y))
    worker = rig.thread()
    rig.check(X)
    wait_for(lambda: worker.metric("firstsight_decisions_total") == len(X))
    worker.stop()
    rig.model.process_encoded(X)
    assert rig.saved().model().to_bytes() == rig.model.to_bytes()


def test_decisions_flow_while_discovery_is_held_until_the_lag_runs_out(rig):
    X, y = blobs(("abc", 1500))
    rig.prepare(trained("minas", discovery_lag=400))
    due = min(event["position"] for event in expected(rig.model, X)[1].values())
    release = threading.Event()

    class Held(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            return super().submit(lambda: release.wait(60) and work(*arguments))

    rig.thread(discovery=Held())
    rig.callback(release.set)
    rig.send(messages(X, y)[: due - 1])
    assert len(rig.read("decisions", due - 1)) == due - 1
    rig.send(messages(X, y)[due - 1 :])
    assert not release.wait(0.5)
    assert (len(rig.read("decisions")), rig.read("patterns")) == (due - 1, [])
    release.set()
    rig.check(X)


def test_a_discovery_is_published_on_an_idle_topic_and_only_once(rig):
    X, y = blobs(("abc", 2500))
    rig.prepare(trained("minas", discovery_lag=1000)).send(messages(X, y)[:600])
    worker = rig.thread()
    assert rig.read("patterns", 1)[0]["position"] > 1000
    worker.stop()
    rig.thread()
    rig.send(messages(X, y)[600:])
    rig.check(X)


def test_bad_messages_are_rejected_and_their_neighbours_decided(rig):
    bad = [
        (None, "empty"),
        (b"", "empty"),
        (b"null", "not_object"),
        (b'{"features": [1, 2', "not_json"),
        (b"[" * 100_000, "too_deep"),
        (b'{"features": [1, 2]}', "wrong_length"),
        (b'{"x1": 1, "x2": 2}', "missing_feature"),
        (b'{"features": [1, 2, 1e308]}', "out_of_range"),
        (b"\x00\x00\x00\x00\x07avro", "no_schema_registry"),
    ]
    rig.prepare(trained("minas")).send([value for row, _ in bad for value in (row, GOOD)])
    rig.send([b'{"features": [1, 2, NaN]}', GOOD])
    rig.thread()
    assert [d["offset"] for d in rig.read("decisions", 10)] == list(range(1, 20, 2))
    *rejects, not_a_number = rig.read("rejects", 10)
    assert [(r["value"] and base64.b64decode(r["value"]), r["reason"]) for r in rejects] == [
        (value if value != b"" else "", reason) for value, reason in bad
    ]
    assert (not_a_number["topic"], not_a_number["offset"]) == (rig.topics.examples, 18)
    assert rig.saved().checkpoint.position == 10


def test_keys_and_tracing_headers_pass_through(rig):
    headers = [("traceparent", b"00-abc-def-01"), ("authorization", b"private")]
    rig.prepare(trained("minas")).send([GOOD], key=b"\xff\xfe", headers=headers)
    rig.send([GOOD])
    rig.thread()
    rig.read("decisions", 2)
    traced, plain = rig.records("decisions")
    assert (traced.key(), traced.headers()) == (b"\xff\xfe", headers[:1])
    assert (plain.key(), plain.headers() or None) == (None, None)
    assert json.loads(plain.value()).keys() == {
        *("id", "partition", "offset", "label", "kind", "score", "threshold")
    }


def test_a_header_name_that_is_not_utf8_stops_nothing(rig):
    rig.prepare(trained("minas")).send([GOOD], headers=[("b3", b"1")])
    odd = [program("kcat"), "-b", rig.broker.address, "-t", rig.topics.examples, "-P"]
    subprocess.run([*odd, "-H", b"gr\xf6sse=1"], input=GOOD, check=True, timeout=30)
    rig.send([GOOD], headers=[("b3", b"3")])
    rig.thread()
    rig.read("decisions", 3)
    traces = [dict(record.headers() or ()).get("b3") for record in rig.records("decisions")]
    assert traces == [b"1", None, b"3"]


@pytest.mark.parametrize("existing", [False, True], ids=["our-topic", "a-smaller-topic"])
def test_the_largest_rejects_are_forwarded_whole(rig, existing):
    if existing:
        rig.create("rejects", {})
    huge = bytes(range(2, 252)) * 4190
    rig.prepare(trained("minas")).send([huge], key=b"k")
    rig.send([GOOD], key=huge)
    rig.send([GOOD])
    rig.thread()
    assert [d["offset"] for d in rig.read("decisions", 1)] == [2]
    rejects = rig.read("rejects")
    assert len(rejects) == (4 if existing else 2)

    def joined(offset, field):
        return b"".join(base64.b64decode(r[field]) for r in rejects if r["offset"] == offset)

    assert (joined(0, "key"), joined(0, "value")) == (b"k", huge)
    assert (joined(1, "key"), joined(1, "value")) == (huge, GOOD)


def test_a_run_of_rejects_shows_in_the_log_and_in_health(rig, caplog):
    rig.prepare(trained("minas")).send([b'{"order": 7}'] * 150)
    health = rig.thread().worker.health
    wait_for(lambda: "nothing but rejects" in (health.ready() or ""))
    assert health.live() is None
    assert "reject 100 for missing_feature" in caplog.text
    rig.send([GOOD])
    wait_for(lambda: health.ready() is None)


def test_a_registry_outage_is_waited_out(rig):
    X, y = eventful()
    rig.prepare(trained("minas")).send(messages(X, y))

    class Flaky(Decoder):
        down = True

        def decode(self, values):
            if self.down:
                raise RegistryUnavailable("the Schema Registry cannot be used")
            return super().decode(values)

    decoder = Flaky(rig.model.schema)
    health = rig.thread(decoder_for=lambda _: decoder).worker.health
    wait_for(lambda: "Schema Registry" in (health.ready() or ""))
    decoder.down = False
    rig.check(X)
    assert rig.read("rejects") == []


def test_aborted_input_is_skipped_and_markers_leave_no_lag(rig):
    rig.prepare(trained("minas"))
    upstream = rig.connection.producer(f"{rig.name}-upstream")
    upstream.init_transactions(30)
    for end in (upstream.abort_transaction, upstream.commit_transaction):
        upstream.begin_transaction()
        upstream.produce(rig.topics.examples, GOOD, partition=0)
        upstream.flush()
        end(30)
    rig.thread()
    rig.wait_until_at(4)
    assert [d["offset"] for d in rig.read("decisions")] == [2]


def test_sigterm_and_restart_give_each_record_one_decision_and_no_lag(rig):
    X, y = blobs(("ab", 10))
    rig.prepare(trained("minas"))
    worker = rig.process("--log-format", "json").ready()
    assert worker.metric("firstsight_cer") is None
    rig.send(messages(X, y))
    rig.read("decisions", 10)
    worker.stop()
    assert {json.loads(line)["level"] for line in worker.log.splitlines()} == {"info"}
    assert (rig.saved().start.offsets, rig.saved().commits) == ({0: 10}, [])
    (committed,) = rig.reader.committed([TopicPartition(rig.topics.examples, 0)], 10)
    assert committed.offset == 10

    worker = rig.process().ready()
    wait_for(lambda: worker.metric("firstsight_lag_messages") == 0)
    assert worker.metric("firstsight_cer") == 0
    worker.stop()
    rig.check(X)


def test_the_worker_waits_for_its_input_topic(rig):
    rig.model = trained("minas")
    health = rig.thread().worker.health
    wait_for(lambda: health.ready() == f"waiting for the topic {rig.topics.examples} to be created")
    rig.prepare(rig.model).send([GOOD])
    assert rig.read("decisions", 1)[0]["id"] == "good"


def test_batches_grow_when_commits_are_slow(rig, monkeypatch):
    commit, commits = Outbox.commit, []
    monkeypatch.setattr(
        Outbox, "commit", lambda self: commits.append(time.sleep(0.2) or commit(self))
    )
    rig.prepare(trained("minas")).send([GOOD] * 40_000)
    rig.thread()
    rig.wait_until_at(40_000)
    assert len(commits) < 15


def test_a_backlog_of_large_messages_is_not_held_in_memory(apache_rig):
    """The bound rests on the broker's keeping to the size that a fetch asks for."""
    rig = apache_rig.prepare(trained("minas"), partitions=2)
    worker = rig.process().ready()
    idle = psutil.Process(worker.pid).memory_info().rss
    worker.send_signal(signal.SIGSTOP)
    padded = json.dumps({"features": [0, 0, 0], "padding": "x" * 990_000}).encode()
    for partition in range(2):
        rig.send([padded] * 200, partition)
    worker.send_signal(signal.SIGCONT)
    peak = 0
    while sum(rig.offsets().values()) < 400:
        peak = max(peak, psutil.Process(worker.pid).memory_info().rss)
    rig.connection.admin.delete_topics([rig.topics.examples])[rig.topics.examples].result()
    assert peak - idle < 300 << 20


def test_an_arrow_message_gets_one_arrow_message_of_decisions(rig):
    X, y = eventful()
    rig.prepare(trained(firstsight.DEFAULT))
    glitched = np.insert(X[1000:], 7, np.inf, axis=0)
    rig.send([arrow(X[:999], y[:999]), messages(X, y)[999], b"\xff\xff\xff\xffnot Arrow"])
    rig.send([arrow(glitched, [*y[1000:1007], "a", *y[1007:]])], key=b"k")
    worker = rig.thread()
    rig.wait_until_at(4)
    records = rig.records("decisions")
    assert [record.key() for record in records] == [None, None, b"k"]
    decisions = [decision for record in records for decision in read_decisions(record.value())]
    assert [decision["label"] for decision in decisions] == expected(rig.model, X)[0]
    places = [(decision["offset"], decision.get("index")) for decision in decisions]
    assert places[998:1001] + places[1006:1008] == [(0, 998), (1, None), (3, 0), (3, 6), (3, 8)]
    assert [(r["offset"], r.get("index"), r["reason"]) for r in rig.read("rejects")] == [
        (2, None, "bad_arrow"),
        (3, 7, "out_of_range"),
    ]
    truth = {(0, *place) for place, label in zip(places, y, strict=True) if label == "c"}
    founders = {(*row, None)[:3] for row in rig.events("new")[0]["rows"]}
    assert founders
    assert founders <= truth
    wait_for(lambda: worker.metric("firstsight_confusion_total") == len(X))
