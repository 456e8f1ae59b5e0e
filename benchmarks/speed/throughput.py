"""The worker as a process on Apache Kafka, working through a backlog."""

import json
import math
import random
import signal
import threading
import time
from contextlib import contextmanager
from itertools import cycle, islice

import numpy as np
from firstsight_worker.kafka.connection import produce

from benchmarks.speed.bench import Stream, header, note, process_rate, rate, row, send
from benchmarks.speed.drain import drain, megabytes, output_meter, start_peer, start_worker
from tests.waiting import wait_for

ROWS = 1_800_000
WARM_ROWS = 20_000
ARROW_ROWS, FEW_ARROW_ROWS = 2000, 100  # In a message.
LABELS_A_SECOND = 1000
MILLIONS = (1, 5, 10, 15, 20, 25, 30)  # Of rows, at which memory is measured.


def _worker_rates(bench, values, count, partitions=1, stream=None, **variables):
    with bench.rig(bench.backlog(values, count, partitions), partitions, stream) as rig:
        return drain(rig, [start_worker(rig, **variables)], WARM_ROWS, count * 0.97)


def _peer_rates(bench, name, values, count, partitions=1):
    warm = count if name == "Kafka Streams" else WARM_ROWS  # The JVM gets a whole run to warm up.
    with bench.rig(bench.backlog(values, warm + count, partitions), partitions) as rig:
        return drain(rig, [start_peer(rig, bench.peers[name])], warm, warm + count * 0.97, 5)


def _arrow_rates(bench, rows, passes):
    values = bench.messages("--arrow", rows)
    with bench.rig(bench.backlog(values, passes * len(values))) as rig:
        last = passes * len(values) * 0.95
        rates = drain(rig, [start_worker(rig)], WARM_ROWS // rows, last, exact=True)
    return rates.times(len(bench.stream.X) / len(values))


def _compare(peers, others):
    header(
        "", "Rows per CPU second", "Rows/s", *(f"Times {n.replace('The', 'the')}" for n in peers)
    )
    for name, rates in (peers | others).items():
        ratios = (f"{rates.cpu / peer.cpu:.2f}" for peer in peers.values())
        row(name, rate(rates.cpu), rate(rates.wall), *ratios)


def beside_peers(bench):
    """The worker and its peers, on one partition unless a row says otherwise"""
    values, passes = bench.messages(), -(-2 * ROWS // len(bench.stream.X))
    peers = {name: _peer_rates(bench, name, values, ROWS) for name in bench.peers}
    text, arrow = _worker_rates(bench, values, ROWS), _arrow_rates(bench, ARROW_ROWS, passes)
    others = {
        "Worker, JSON": text,
        f"Worker, Arrow, {ARROW_ROWS:,} rows a message": arrow,
        f"Worker, Arrow, {FEW_ARROW_ROWS} rows a message": _arrow_rates(bench, FEW_ARROW_ROWS, 3),
        "Worker, JSON, 64 partitions": _worker_rates(bench, values, ROWS, 64),
    }
    for name in ("The bare loop", "Kafka Streams"):
        others[f"{name}, 64 partitions"] = _peer_rates(bench, name, values, ROWS, 64)
    _compare(peers, others)
    library = process_rate(bench.stream.model, np.tile(bench.stream.X, (passes, 1)), repeats=1)
    size, cores = np.mean(list(map(len, values))), [math.ceil(1e7 / r.cpu) for r in (arrow, text)]
    note(
        f"A JSON message has {size:.0f} bytes. On the same rows, the library decides "
        f"{rate(library)} per CPU second, so the worker with {ARROW_ROWS:,} rows a message has "
        f"{arrow.cpu / library:.0%} of its rate. Ten million rows a second would keep {cores[0]} "
        f"cores busy as Arrow, or {cores[1]} as JSON."
    )


def long_messages(bench):
    """JSON messages with many features, or with named ones"""
    intents = Stream(bench.streams / "intents")
    kinds = {
        "384 features in an array (intents)": (bench.messages(stream=intents), 100_000, intents),
        "Flat objects": (bench.messages(flat=True), 600_000, None),
    }
    header("", "Bytes", "The bare loop", "Worker", "Share")
    for name, (values, count, stream) in kinds.items():
        bare = _peer_rates(bench, "The bare loop", values, count).cpu
        ours = _worker_rates(bench, values, count, stream=stream).cpu
        size = np.mean(list(map(len, values)))
        row(name, rate(size), rate(bare), rate(ours), f"{ours / bare:.0%}")


def slow_link(bench):
    """A JSON backlog through a proxy that delays each round trip"""
    header("Added, ms", "Rows/s", "Share")
    values, rates = bench.messages(), []
    for milliseconds in (0, 10):
        with bench.link.open(milliseconds / 1000, bench.scratch):
            far = {"FIRSTSIGHT_BROKERS": bench.link.address}
            rates.append(_worker_rates(bench, values, ROWS, **far).wall)
        row(milliseconds, rate(rates[-1]), f"{rates[-1] / rates[0]:.0%}")


def shards(bench):
    """A JSON backlog in two partitions, with a worker for each shard"""
    header("Shards", "Rows per CPU second", "Rows/s", "MB a worker")
    for count in (1, 2):
        with bench.rig(partitions=2) as rig:
            workers = [start_worker(rig, "--shards", str(count)) for _ in range(count)]
            wait_for(lambda: all(_has_a_shard(worker) for worker in workers))  # noqa: B023
            for worker in workers:  # For less time than it takes to be evicted.
                worker.send_signal(signal.SIGSTOP)
            send(rig, list(islice(cycle(bench.messages()), ROWS)), 2)
            for worker in workers:
                worker.send_signal(signal.SIGCONT)
            rates = drain(rig, workers, WARM_ROWS, ROWS * 0.9)
            row(count, rate(rates.cpu), rate(rates.wall), max(map(megabytes, workers)))


def _has_a_shard(worker):
    return worker.ready().metric("firstsight_standby") == 0


@contextmanager
def _labelling(rig, message_for):
    """Send `message_for(decisions so far)` to the labels topic, a thousand times a second."""
    producer, written, over = rig.connection.producer(), output_meter(rig), threading.Event()

    def keep_sending():
        began, sent = time.monotonic(), 0
        while not over.wait(0.05):
            so_far, due = written(), int((time.monotonic() - began) * LABELS_A_SECOND)
            for _ in range(due - sent):
                produce(producer, rig.topics.labels, message_for(so_far), partition=0)
            sent = due

    thread = threading.Thread(target=keep_sending)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _label_makers(bench):
    """Each gives the true class of one of the last 50,000 rows that were decided."""
    values, rng = bench.messages(), random.Random(0)

    def recent(decided):
        offset = max(0, int(decided * 0.99) - rng.randrange(50_000))
        return offset, json.loads(values[offset % len(values)])

    def by_offset(decided):
        offset, example = recent(decided)
        return json.dumps({"partition": 0, "offset": offset, "class": example["label"]})

    def by_features(decided):
        _, example = recent(decided)
        return json.dumps({"features": example["features"], "class": example["label"]})

    return {"With their features": by_features, "By partition and offset": by_offset}


def labels(bench):
    """A JSON backlog, while a thousand labels a second arrive"""
    header("Labels", "Rows per CPU second", "Share", "Rows/s", "Share", "Labels applied")
    values = bench.messages()
    plain = _worker_rates(bench, values, ROWS)
    row("None", rate(plain.cpu), "", rate(plain.wall), "", "")
    for name, message_for in _label_makers(bench).items():
        with bench.rig(bench.backlog(values, ROWS)) as rig:
            worker = start_worker(rig)
            wait_for(output_meter(rig))
            with _labelling(rig, message_for):
                taught = drain(rig, [worker], 5 * WARM_ROWS, ROWS * 0.97)
            applied = worker.metric("firstsight_row_labels_total") / len(rig.records("labels"))
        cpu, wall = (f"{a / b:.0%}" for a, b in zip(taught, plain, strict=True))
        row(name, rate(taught.cpu), cpu, rate(taught.wall), wall, f"{applied:.0%}")


def memory(bench):
    """The worker's resident MB over 30 million Arrow rows, with a thousand labels a second"""
    values, length = bench.messages("--arrow", ARROW_ROWS), len(bench.stream.X)
    sizes, sent = [], 0
    by_features = _label_makers(bench)["With their features"]
    with bench.rig() as rig:
        worker = start_worker(rig).ready()
        with _labelling(rig, lambda decided: by_features(decided * ARROW_ROWS)):
            for million in MILLIONS:
                while (decided := worker.metric("firstsight_decisions_total") or 0) < million * 1e6:
                    if sent - decided < 2 * length:
                        send(rig, values)
                        sent += length
                    else:
                        time.sleep(0.1)
                sizes.append(megabytes(worker))
        taught = worker.metric("firstsight_row_labels_total")
    header("Million rows", *MILLIONS)
    row("MB", *sizes)
    note(f"It learned from {taught:,.0f} labels on the way.")
