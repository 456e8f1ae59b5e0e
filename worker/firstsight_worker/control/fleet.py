"""A fleet of workers, as its topics show it."""

import threading
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import KafkaException
from firstsight import Detector, Event
from firstsight.schema import Schema

from firstsight_worker.control.catalogue import Catalogue
from firstsight_worker.control.export import current_model
from firstsight_worker.control.originals import Original, read_originals
from firstsight_worker.control.places import Place
from firstsight_worker.control.spans import Tail, extents
from firstsight_worker.control.traffic import Decision, Traffic
from firstsight_worker.formats.messages import Decoder
from firstsight_worker.kafka.connection import Connection
from firstsight_worker.kafka.reading import place, read_spans
from firstsight_worker.kafka.topics import Topics
from firstsight_worker.logs import Stop
from firstsight_worker.runtime.checkpoint import Checkpoint, Saved, read_shards
from firstsight_worker.runtime.lookup import Archive
from firstsight_worker.runtime.receipts import workers

# Rows to decide again after a snapshot, which comes about every 200,000 messages. Arrow messages
# can hold far more, and then the snapshot has to do, since catching up would be slow.
_MAX_REPLAY = 250_000
_MODEL_SECONDS = 2, 30  # A detector is kept for at least the first, and at most the second.

_decode_event = msgspec.json.Decoder(Event).decode


class _Loaded(NamedTuple):
    model: Detector[Any]
    checkpoint: Checkpoint
    time: float


class Fleet(ExitStack):
    """One thread calls the `read_` methods, each of which takes in what is new since its last call.

    Any thread may call the others, and use the catalogue within `catalogued`.
    """

    def __init__(
        self, connection: Connection, topics: Topics, decoder_for: Callable[[Schema], Decoder]
    ) -> None:
        super().__init__()
        self.connection, self.topics = connection, topics
        self.traffic = Traffic()
        self.shards: Sequence[Saved] = ()
        self.reader, self._lookup = (
            self.enter_context(closing(connection.reader(topics.name, "earliest", **_QUICK)))
            for _ in range(2)
        )
        self._decoder_for = decoder_for
        self._catalogue = Catalogue()
        self._state = Tail(connection, self.reader, topics.state)
        self._events = Tail(connection, self.reader, topics.patterns)
        self._decisions = Tail(connection, self.reader, topics.decisions)
        self._loaded: dict[int, _Loaded] = {}
        self._catalogue_lock, self._lookup_lock = threading.Lock(), threading.Lock()

    def read_state(self) -> bool:
        """Says whether any shard has committed."""
        if spans := self._state.unread():
            shards = read_shards(self.connection, self.topics)
            sightings = [saved.sightings() for saved in shards]
            with self.catalogued() as catalogue:
                catalogue.count(sightings)
            self.shards = shards
            self._state.passed(spans)
        return bool(spans)

    def read_events(self) -> None:
        spans = self._events.unread()
        for message in read_spans(self.reader, self.topics.patterns, spans):
            with suppress(ValueError, RecursionError), self.catalogued() as catalogue:
                catalogue.apply(_decode_event(message.value() or b""), message.timestamp()[1])
            partition, offset = place(message)
            self._events.passed({partition: range(offset + 1)})
        self._events.passed(spans)

    def read_decisions(self, stretches: int) -> Iterator[None]:
        """Pauses after each stretch of the topic, from the newest back."""
        if spans := self._decisions.unread():
            self._decisions.passed(spans)
            yield from self.traffic.sample(self.reader, self.topics.decisions, spans, stretches)

    def lag(self) -> int:
        """The input's offsets that are still to be decided, less a last commit marker."""
        decided = ChainMap(*(saved.checkpoint.offsets for saved in self.shards))
        wholes = extents(self.connection, self.reader, self.topics.examples).items()
        lags = (whole.stop - max(whole.start, decided.get(p, 0)) for p, whole in wholes)
        return sum(lag for lag in lags if lag > 1)

    def has_no_worker(self) -> bool:
        """False where the broker will not say."""
        with suppress(KafkaException):
            return not self.connection.is_embedded and not workers(self.connection, self.topics)
        return False

    @contextmanager
    def catalogued(self) -> Iterator[Catalogue]:
        with self._catalogue_lock:
            yield self._catalogue

    def detector(self, needed: Iterable[Place] = ()) -> Detector[Any]:
        """A recent copy of the detector that decided these rows, which are all on one shard."""
        if not (shards := self.shards):
            raise Stop(f"{self.topics.state} holds no state yet; has a worker started?")
        needed = list(needed)
        shard = needed[0].partition % len(shards) if needed else 0
        loaded, saved = self._loaded.get(shard), shards[shard]
        if not loaded or _outdated(loaded, saved, needed):
            model, checkpoint = saved.model(), saved.start
            behind = saved.checkpoint.position - model.position
            if needed and saved.commits and behind <= _MAX_REPLAY:
                where = self.connection, self.topics, needed[0].partition
                model, checkpoint = current_model(*where, self._decoder_for)[0], saved.checkpoint
            made = time.monotonic() if needed else 0  # A bare snapshot is replaced when needed.
            self._loaded[shard] = loaded = _Loaded(model, checkpoint, made)
        return loaded.model

    def has_seen(self, row: Place) -> bool:
        """Whether the copy that `detector` last gave for this row was made after the row came."""
        loaded = self._loaded.get(row.partition % len(self.shards))
        return loaded is not None and _covers(loaded.checkpoint, row)

    def originals(self, places: Iterable[Place]) -> list[Original]:
        topic, decoder = self.topics.examples, self._decoder_for(self.detector().schema)
        with self._lookup_lock:
            held = extents(self.connection, self._lookup, topic)
            return read_originals(self._lookup, topic, held, decoder, list(places))

    def decision(self, row: Place) -> Decision | None:
        with self._lookup_lock:
            found = Archive(self._lookup, self.topics).decisions(
                row.partition, [row.offset], [row.row]
            )
        decision = found.get((row.offset, row.row))
        return msgspec.convert(decision, Decision) if decision else None


# Stretches are short, and a fetch that is under way delays the jump to the next.
_QUICK = {"fetch_wait_max_ms": 5, "max_partition_fetch_bytes": 256 << 10}


def _covers(checkpoint: Checkpoint, row: Place) -> bool:
    return row.offset < checkpoint.offsets.get(row.partition, 0)


def _outdated(loaded: _Loaded, saved: Saved, needed: list[Place]) -> bool:
    then, now, age = loaded.checkpoint, saved.checkpoint, time.monotonic() - loaded.time
    if (then.epoch, then.shards) != (now.epoch, now.shards):
        return True
    seen = all(_covers(then, row) for row in needed)
    current = (then.position, then.cursors) == (now.position, now.cursors)
    return bool(needed) and not current and age > _MODEL_SECONDS[seen]
