"""Finds the row that a late label is about: its features, and the decision that it was given.

The latest rows are in memory. Older ones are read from Kafka on another thread, so that
decisions never wait for them.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Consumer, Message, TopicPartition
from firstsight import Result
from firstsight.columns import Text
from firstsight.numeric.kernel import Floats, Indices, Records
from firstsight.schema import Schema

from firstsight_worker.formats.messages import Decoder
from firstsight_worker.kafka.connection import REQUEST_SECONDS
from firstsight_worker.kafka.reading import bounds
from firstsight_worker.kafka.topics import partition_count
from firstsight_worker.runtime.batch import Batch, Refusal, batches
from firstsight_worker.runtime.config import Config
from firstsight_worker.runtime.health import Cancelled
from firstsight_worker.runtime.journal import Source, Teach
from firstsight_worker.runtime.labels import LabelRow
from firstsight_worker.runtime.lookup import ID_REACH, Archive, rows_with_ids
from firstsight_worker.runtime.run import Run

RECENT_BYTES = 64 << 20
_RECENT_BATCHES = 1000
_ROW_OVERHEAD = 50  # The bytes of a remembered row's source, id and labels.
_TEACH_BYTES = 500_000  # In base64, a step of this size still fits one message.


class Request:
    """A row's label, and the message that brought it."""

    def __init__(self, message: Message, row: LabelRow) -> None:
        self.message, self.label = message, row.label
        self.id = None if row.id is None else str(row.id)
        self.source: Source | None = None
        if row.partition is not None and row.offset is not None:
            self.source = row.partition, row.offset, -1 if row.index is None else row.index


class Row(NamedTuple):
    features: Floats
    source: Source | None = None
    given: str | None = None  # None if its decision is no longer kept.
    own_label: str = ""  # The one in its message.


Outcome = Row | Refusal


class _Decided(NamedTuple):
    """A batch, without its messages."""

    X: Floats
    sources: Indices
    ids: Any  # Their hashes, or an Arrow array, or None.
    truth: Text | None
    codes: Indices
    labels: Records

    @property
    def size(self) -> int:
        return self.X.nbytes + _ROW_OVERHEAD * len(self.X)

    def rows_with(self, ids: set[str], hashes: Indices) -> dict[str, int]:
        """The last row that has each of these ids, whose sorted hashes are given too."""
        if not isinstance(self.ids, np.ndarray):
            return dict(rows_with_ids(self.ids, ids))
        rows = {int(self.ids[at]): at for at in _among(self.ids, hashes)}
        return {id: rows[hash(id)] for id in ids if hash(id) in rows} if rows else {}

    def row(self, at: int) -> Row:
        return _row(self.X, self.sources, self.truth, at, self.labels[self.codes[at]])


class RowFinder:
    def __init__(
        self, config: Config, schema: Schema, committed: Callable[[], Mapping[int, int]]
    ) -> None:
        """`committed` gives the shard's committed offsets."""
        self._config, self._schema, self._committed = config, schema, committed
        self._decoder = config.decoder_for(schema)
        self._recent: deque[_Decided] = deque()
        self._recent_bytes = 0
        self._in_use = False  # Whether a label has named a past row. Until then, none is kept.
        self._ids_in_use = False  # Whether one has done so by its id.
        self._outcomes: dict[Request, Outcome] = {}
        self._wanted: set[Request] = set()
        self._search: Future[dict[Request, Outcome]] | None = None
        self._thread = ThreadPoolExecutor(1, "lookup")
        self._closed = threading.Event()

    def remember(self, batch: Batch, result: Result) -> None:
        if self._in_use:
            ids = batch.ids if self._ids_in_use else None
            # Small objects that outlived their batch would scatter the parser's, and slow it down.
            ids = _hashes(map(str, ids)) if isinstance(ids, list) else ids
            rows = batch.X, batch.sources, ids, batch.truth
            self._recent.append(_Decided(*rows, result.codes, result.legend.labels))
            self._recent_bytes += self._recent[-1].size
            while self._recent_bytes > RECENT_BYTES or len(self._recent) > _RECENT_BATCHES:
                self._recent_bytes -= self._recent.popleft().size

    def find(self, requests: Sequence[Request]) -> list[Outcome]:
        """The outcomes of as many of the first requests as are known. Ask again for the rest."""
        self._ids_in_use |= any(request.id is not None for request in requests)
        self._in_use |= self._ids_in_use or any(request.source for request in requests)
        outcomes = self._outcomes
        if self._search and self._search.done():
            search, self._search = self._search, None
            outcomes = search.result() | outcomes
        unknown = [request for request in requests if request not in outcomes]
        unnamed = [r for r in unknown if r.source is None and r.id is None]
        outcomes |= _from_features(unnamed, self._decoder) | self._from_memory(unknown)
        self._wanted = {request for request in unknown if request not in outcomes}
        if self._wanted and not self._search:
            self._search = self._thread.submit(self._from_kafka, self._wanted)
        known = list(takewhile(outcomes.__contains__, requests))
        self._outcomes = {r: outcomes[r] for r in requests[len(known) :] if r in outcomes}
        return [outcomes[request] for request in known]

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False)

    def _from_memory(self, requests: list[Request]) -> dict[Request, Outcome]:
        wanted = {request.source for request in requests if request.source}
        wanted_ids = {request.id for request in requests if request.id is not None}
        keys = np.unique(_keys(np.array(list(wanted), np.int64).reshape(-1, 3)))
        hashes = np.unique(_hashes(wanted_ids))
        rows: dict[Source | str | None, Row] = {}
        for batch in reversed(self._recent):
            if wanted:
                for at in _among(_keys(batch.sources), keys):
                    if (row := batch.row(at)).source in wanted and row.source:
                        rows[row.source] = row
                        wanted.remove(row.source)
            if wanted_ids:
                for id, at in batch.rows_with(wanted_ids, hashes).items():
                    rows[id] = batch.row(at)
                    wanted_ids.remove(id)
            if not (wanted or wanted_ids):
                break
        return {r: rows[key] for r in requests if (key := r.source or r.id) in rows}

    def _from_kafka(self, requests: set[Request]) -> dict[Request, Outcome]:
        connection, topics = self._config.connection, self._config.topics
        decoder = self._config.decoder_for(self._schema)
        partitions = partition_count(connection, topics.examples)
        tuning = {"fetch_wait_max_ms": 10, "queued_min_messages": 2000}
        with closing(connection.reader(topics.name, "earliest", **tuning)) as reader:
            self._wait_until_decided(reader, partitions, requests)
            requests = requests & self._wanted  # The others were found in memory meanwhile.
            archive = Archive(reader, topics, self._check)
            ids = {request.id for request in requests if request.id is not None}
            places = archive.places(ids) if ids else {}
            sources = {r: r.source if r.id is None else places.get(r.id) for r in requests}
            by_partition = defaultdict(set)
            for known in filter(None, sources.values()):
                if known[0] < partitions:
                    by_partition[known[0]].add(known)
            rows: dict[Source, Row] = {}
            for partition, wanted in by_partition.items():
                rows |= dict(_read_rows(archive, decoder, partition, wanted))
        # A row that never was in the stream may still have an id, beside its features.
        strangers = _from_features([r for r, source in sources.items() if not source], decoder)
        outcomes: dict[Request, Outcome] = {
            request: found for request, found in strangers.items() if isinstance(found, Row)
        }
        for request, source in sources.items():
            row = rows.get(source) if source else None
            outcomes.setdefault(request, row or _no_such_row(request.message, source))
        return outcomes

    def _wait_until_decided(
        self, reader: Consumer, partitions: int, requests: set[Request]
    ) -> None:
        """A label may overtake its row. One that gives only an id waits for all input so far."""
        topic, by_id = self._config.topics.examples, any(r.id is not None for r in requests)
        sources = [request.source for request in requests if request.source]
        named = {source[0] for source in sources}
        spans = {p: bounds(reader, topic, p) for p in range(partitions) if by_id or p in named}
        needed = {p: end if by_id and first < end else 0 for p, (first, end) in spans.items()}
        for partition, offset, _ in sources:
            if partition in spans and offset in range(*spans[partition]):
                needed[partition] = max(needed[partition], offset + 1)
        while True:
            decided = dict(self._committed())
            if others := [TopicPartition(topic, p) for p in needed.keys() - decided.keys()]:
                for group in reader.committed(others, REQUEST_SECONDS):
                    decided[group.partition] = max(0, group.offset)
            if all(decided[partition] >= offset for partition, offset in needed.items()):
                return
            self._closed.wait(0.1)
            self._check()

    def _check(self) -> None:
        if self._closed.is_set():
            raise Cancelled


def rows_per_step(found: Sequence[tuple[Request, Row]]) -> int:
    """How many of these rows one step can teach, and still be relayed in one message."""
    size = max((row.features.nbytes + len(r.label.encode()) for r, row in found), default=0)
    return max(1, _TEACH_BYTES // (size + 30))


def teach_step(found: Sequence[tuple[Request, Row]]) -> Teach:
    requests, rows = zip(*found, strict=True)
    return Teach(
        np.array([row.features for row in rows], "<f8").tobytes(),
        [request.label for request in requests],
        [row.source for row in rows],
        [(row.given, row.own_label) if row.given else None for row in rows],
    )


def _row(X: Floats, sources: Indices, truth: Text | None, at: int, given: str | None) -> Row:
    label = "" if truth is None else truth.words[truth.codes[at]]
    return Row(X[at].copy(), tuple(sources[at].tolist()), given, label)


def _keys(sources: Indices) -> Indices:
    """One number for each source. Two sources seldom share one."""
    return sources[:, 1] * 1_000_003 + sources[:, 0] * 65_537 + sources[:, 2]


def _hashes(ids: Iterable[str]) -> Indices:
    return np.fromiter(map(hash, ids), np.int64)


def _among(values: Indices, wanted: Indices) -> list[int]:
    """Where `values` has one of the sorted `wanted`. For so few, it is faster than `np.isin`."""
    rows: list[int] = (
        (wanted[wanted.searchsorted(values) % len(wanted)] == values).nonzero()[0].tolist()
    )
    return rows


def _from_features(requests: list[Request], decoder: Decoder) -> dict[Request, Outcome]:
    if not requests:
        return {}
    examples = decoder.decode([request.message.value() for request in requests])
    outcomes: dict[Request, Outcome] = {
        requests[at]: Row(features) for at, features in zip(examples.rows, examples.X, strict=True)
    }
    for reject in examples.rejects:
        detail = f"it has no partition and offset, no id, and no usable features: {reject.detail}"
        request = requests[reject.index]
        outcomes[request] = Refusal(request.message, reject.reason, detail)
    return outcomes


def _read_rows(
    archive: Archive, decoder: Decoder, partition: int, wanted: set[Source]
) -> Iterator[tuple[Source, Row]]:
    offsets, indices = sorted({s[1] for s in wanted}), {s[2] for s in wanted}
    given = archive.decisions(partition, offsets, indices)
    keys = np.unique(_keys(np.array(list(wanted))))
    for messages in archive.messages_in_parts(partition, offsets):
        for batch in batches(Run.of(messages), decoder):
            for at in _among(_keys(batch.sources), keys):
                source = tuple(batch.sources[at].tolist())
                label = given.get(source[1:], {}).get("label")
                yield source, _row(batch.X, batch.sources, batch.truth, at, label)


def _no_such_row(message: Message, source: Source | None) -> Refusal:
    if source is None:
        detail = f"none of the latest {ID_REACH:,} decisions has that id; give partition and offset"
    else:
        row = ":".join(str(number) for number in source if number >= 0)
        detail = (
            f"the input has no valid row {row}: it has not come, has aged out or was rejected, "
            "or it needs an index because it is in an Arrow message"
        )
    return Refusal(message, "no_such_row", detail)
