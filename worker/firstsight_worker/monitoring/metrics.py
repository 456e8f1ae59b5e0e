"""Every metric that a worker exports. A test holds docs/metrics.md to this list."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from firstsight.events import EventType
from firstsight.names import Kind, kind_of

from firstsight_worker.formats.messages import REASONS
from firstsight_worker.monitoring import caps
from firstsight_worker.monitoring.status import Status


@dataclass(frozen=True)
class Metric:
    name: str
    type: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()


# A number, None if there is none yet, or numbers by label value (a tuple, for several labels).
Reading = float | Mapping[Any, float] | None

CER = Metric(
    "firstsight_cer",
    "gauge",
    "Combined error rate since the start, over this worker's shards.",
)
UNKR = Metric(
    "firstsight_unkr",
    "gauge",
    "Unknown rate since the start, the mean over true classes, on this worker's shards.",
)
SILENCE = Metric(
    "firstsight_loop_silence_seconds", "gauge", "Time since the worker was last running and ready."
)
FAILURES = Metric(
    "firstsight_failures_total",
    "counter",
    "Times that a shard had to start again from its last commit.",
)
LATENCY = Metric(
    "firstsight_latency_seconds",
    "histogram",
    "Time from an example's Kafka timestamp to the commit of its decision, for a sample.",
    buckets=(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800),
)
COMMIT = Metric(
    "firstsight_commit_seconds",
    "histogram",
    "Time taken to commit a transaction.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
DISCOVERY = Metric(
    "firstsight_discovery_seconds",
    "histogram",
    "Time taken by one search for patterns among the unknowns.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
SHARDS = Metric("firstsight_shards", "gauge", "The number of shards, over all workers.")
STANDBY = Metric("firstsight_standby", "gauge", "1 if this worker has no shard, and stands by.")
HALTED = Metric(
    "firstsight_shard_halted",
    "gauge",
    "1 if the shard cannot go on until an operator acts. The log says why.",
    ("shard",),
)
OF_WORKER = (CER, UNKR, SILENCE, FAILURES, LATENCY, COMMIT, DISCOVERY, SHARDS, STANDBY, HALTED)


# Why a label is refused, apart from the reasons for which its features would be.
_LABEL_REASONS = "bad_label", "refused", "no_such_row", "takes_no_labels"


def _from_zero(keys: Iterable[str], counts: Mapping[str, int]) -> dict[str, int]:
    """Prometheus misses a counter's first increase unless it has seen the zero before it."""
    return {**dict.fromkeys(keys, 0), **counts}


def _confusion(status: Status) -> dict[tuple[str, str, str], int]:
    cells = caps.confusion_cells(status.confusion)
    return {(true, kind_of(given), given): count for (true, given), count in cells.items()}


def _counter(name: str, help: str, *labels: str) -> Metric:
    return Metric(f"firstsight_{name}_total", "counter", help, ("partition", "shard", *labels))


def _gauge(name: str, help: str, *labels: str) -> Metric:
    return Metric(f"firstsight_{name}", "gauge", help, ("partition", "shard", *labels))


# Their `partition` is an input partition.
OF_PARTITION: tuple[tuple[Metric, Callable[[Status], Mapping[int, Reading]]], ...] = (
    (
        _counter("decisions", "Decisions, by kind.", "kind"),
        lambda status: {p: _from_zero(get_args(Kind), n) for p, n in status.decisions.items()},
    ),
    (
        _counter("rejects", "Messages and rows that could not be used, by reason.", "reason"),
        lambda status: {p: _from_zero(REASONS, n) for p, n in status.rejects.items()},
    ),
    (
        _gauge("lag_messages", "Messages not yet decided. Absent until the broker has said."),
        lambda status: status.lag,
    ),
)

# Their `partition` is the shard's first input partition, which has the shard's own number.
OF_SHARD: tuple[tuple[Metric, Callable[[Status], Reading]], ...] = (
    (
        _counter("labels_given", "Decisions, by the class or pattern given.", "kind", "label"),
        lambda status: caps.decisions_by_label(status.confusion.given()),
    ),
    (
        _counter(
            "confusion",
            "Labelled examples, by true class and the label given on arrival.",
            "class",
            "kind",
            "label",
        ),
        _confusion,
    ),
    (
        _counter("row_labels", "Late labels that were learned from."),
        lambda status: status.row_labels,
    ),
    (
        _counter("labels_refused", "Messages of the labels topic that were refused.", "reason"),
        lambda status: _from_zero(_LABEL_REASONS, status.labels_refused),
    ),
    (
        _counter("events", "Events on the patterns topic, by type.", "type"),
        lambda status: _from_zero(get_args(EventType), status.events),
    ),
    (
        _counter("gaps", "Times that a shard went on from a snapshot with no replay."),
        lambda status: status.gaps,
    ),
    (
        _counter(
            "discovery_wait_seconds",
            "Time that classification has waited for discovery, on this worker.",
        ),
        lambda status: status.seconds_waited,
    ),
    (
        _gauge(
            "pattern_found_timestamp_seconds",
            "When each of the latest patterns was found, in Unix time.",
            "pattern",
        ),
        lambda status: caps.latest_patterns(status.found),
    ),
    (
        _gauge("patterns", "Patterns in the model, awake or asleep.", "state"),
        lambda status: {
            "awake": status.census.patterns_awake,
            "asleep": status.census.patterns_asleep,
        },
    ),
    (
        _gauge("micro_clusters", "Micro-clusters in the model, awake or asleep.", "state"),
        lambda status: {
            "awake": status.census.clusters_awake,
            "asleep": status.census.clusters_asleep,
        },
    ),
    (
        _gauge("unknowns_held", "Unknown examples that are kept for discovery."),
        lambda status: status.census.unknowns_held,
    ),
    (
        _gauge(
            "drift", "How far a trained class has moved. At 1 it is reported as drifted.", "class"
        ),
        lambda status: caps.most_drifted(status.census.drift),
    ),
    (
        _gauge("snapshot_bytes", "Size of the latest snapshot."),
        lambda status: status.snapshot_bytes,
    ),
)

METRICS = (*OF_WORKER, *(metric for metric, _ in (*OF_PARTITION, *OF_SHARD)))
