"""Follows a fleet's topics in the background, so that a page seldom has to wait for Kafka."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from confluent_kafka import KafkaException
from firstsight import InputError

from firstsight_worker.console.feeds import Feeds
from firstsight_worker.control.catalogue import Pattern
from firstsight_worker.control.fleet import Fleet
from firstsight_worker.control.labelling import ControlMessage, check
from firstsight_worker.control.places import Place
from firstsight_worker.control.sample import Example, PatternSample, sample_of
from firstsight_worker.display.wording import sentence
from firstsight_worker.formats.messages import RegistryUnavailable
from firstsight_worker.kafka.sender import Sender
from firstsight_worker.kafka.topics import partition_count
from firstsight_worker.logs import Stop, log, masked
from firstsight_worker.runtime.labels import encode

KEY = b"console"  # Of the messages that it sends.

_STRETCHES = 100  # Of the decisions that were there before the console started.
_SECONDS = {"pending": 0.1, "watched": 1.0, "idle": 10.0}  # From one look at Kafka to the next.
_SILENT_SECONDS, _STALLED_SECONDS, _SAMPLE_SECONDS = 6, 60, 30
_MAX_EXCERPTS = 20_000


class Trouble(NamedTuple):
    title: str
    advice: str  # Commands in it are in backticks.
    serious: bool = False  # Kafka cannot be read or written.


class Watch:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self.feeds = fleet, Feeds(fleet)
        self.ready = False  # There is a worker's state to show.
        self.lag = 0
        self._trouble: Trouble | None = None
        self._looking = self._prepared = False
        self._heard = self._watched = self._moved = self._sampled = time.monotonic()
        self._looks, self._looked = 0, threading.Condition()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._backlog: Iterator[None] = iter(())
        self._excerpts: dict[str, str | None] = {}
        self._sender = cache(lambda: Sender(fleet.connection, fleet.topics.labels))
        self._sample = lru_cache(32)(self._read_sample)

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [threading.Thread(target=job, daemon=True) for job in (self._run, self._listen)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._wake.set()
            for thread in threads:
                thread.join(2)

    def trouble(self) -> Trouble | None:
        """What stands in the way, if anything. Asking counts as watching."""
        now = time.monotonic()
        if now - self._watched > _SECONDS["idle"]:
            self._wake.set()
        self._watched = now
        if self.ready and now - self._heard > _SILENT_SECONDS:
            return self._unreachable(f"{self.fleet.connection.brokers} has stopped answering")
        return self._trouble

    def wait_until_ready(self) -> bool:
        """Whether there is anything to show, once the first look at Kafka is over or overdue."""
        with self._looked:
            self._looked.wait_for(lambda: self._looks or self.ready, _SILENT_SECONDS)
        return self.ready

    def require_kafka(self) -> None:
        if (trouble := self.trouble()) and trouble.serious:
            raise Stop("this needs Kafka, which cannot be reached")

    def send(self, message: ControlMessage) -> None:
        """Send it to the workers, and return once it shows as pending or applied."""
        self.require_kafka()
        with self.fleet.catalogued() as catalogue:
            check(catalogue.history, message)
        sender = self._sender()
        try:
            sender.send([encode(message)], KEY)
            sender.flush()
        except Stop:
            self._sender.cache_clear()  # A sender that has failed once stays failed.
            raise
        with self._looked:
            enough = self._looks + 1 + self._looking  # One under way may have missed it.
            self._wake.set()
            self._looked.wait_for(lambda: self._looks >= enough, 2)

    def sample(self, pattern: Pattern) -> PatternSample:
        self.require_kafka()
        return self._sample(tuple(pattern.members), time.monotonic() // _SAMPLE_SECONDS)

    def excerpt(self, pattern: Pattern) -> str | None:
        """The text of a typical message: empty if it has none, and None until that is known."""
        return self._excerpts.setdefault(pattern.rows[0], None) if pattern.rows else ""

    def _read_sample(self, members: tuple[str, ...], period: float) -> PatternSample:
        with self.fleet.catalogued() as catalogue:
            pattern = catalogue.find(members[0])
        return sample_of(self.fleet, pattern) if pattern else PatternSample()

    def _listen(self) -> None:
        """Notes when Kafka last answered. A look may take long for other reasons than silence."""
        while not self._stopping.is_set():
            with suppress(KafkaException, Stop):
                partition_count(self.fleet.connection, self.fleet.topics.state)
                self._heard = time.monotonic()
            self._stopping.wait(1)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            busy = False
            try:
                self._looking = True
                self._trouble = self._look()
                self._done_looking()
                busy = self.ready and self._fill_in()
            except (KafkaException, Stop, InputError, RegistryUnavailable) as error:
                cause = error.args[0].str() if isinstance(error, KafkaException) else error
                self._trouble = self._unreachable(masked(str(cause)))
                self._done_looking()
            except Exception:
                log.exception("the console could not follow the topics")
                self._trouble = Trouble("The console has a fault.", "Its log says more.")
                self._done_looking()
            self._wake.wait(0 if busy else _SECONDS[self._pace()])

    def _done_looking(self) -> None:
        with self._looked:
            self._looks, self._looking = self._looks + 1, False
            self._looked.notify_all()

    def _pace(self) -> str:
        if time.monotonic() - self._watched > _SECONDS["idle"]:
            return "idle"
        pending = any(action.state == "pending" for action in self.feeds.actions)
        return "pending" if pending and not self._trouble else "watched"

    def _look(self) -> Trouble | None:
        fleet, name = self.fleet, self.fleet.topics.name
        if not self._looks or (self._trouble and self._trouble.serious):
            fleet.connection.check()
        if not partition_count(fleet.connection, fleet.topics.state):
            advice = (
                "Start one with `firstsight run`, or give the console the workers' `--name`. "
                f"A worker does nothing until the topic `{fleet.topics.examples}` exists."
            )
            return Trouble(f"No worker has run under the name {name}.", advice)
        if fleet.read_state():
            self._moved = time.monotonic()
        fleet.read_events()
        self.feeds.update(time.time())
        if fleet.shards and not self.ready:
            self._backlog = fleet.read_decisions(_STRETCHES)
            list(islice(self._backlog, 3))
            self.ready = True
        elif fleet.shards:
            list(fleet.read_decisions(min(math.ceil(time.monotonic() - self._sampled), 10)))
        self._sampled = time.monotonic()
        self.lag = fleet.lag()
        if fleet.has_no_worker():
            advice = "Rows and your changes will wait for it. Start one with `firstsight run`."
            return Trouble("No worker is running.", advice)
        if not fleet.shards:
            advice = f"It is waiting for `{fleet.topics.examples}`, or for enough rows to warm up."
            return Trouble("The worker has no model yet.", advice)
        if not self.lag:
            self._moved = time.monotonic()
        if time.monotonic() - self._moved > _STALLED_SECONDS:
            return Trouble("The workers have stalled.", "Their logs and `/readyz` say why.")
        return None

    def _fill_in(self) -> bool:
        """Do a little of what can wait, and say whether there is more."""
        if not self._prepared:
            self._prepare()
        wanted = [row for row, excerpt in self._excerpts.copy().items() if excerpt is None][-50:]
        schema = self.fleet.detector().schema
        excerpts = dict.fromkeys(wanted, "")
        for original in self.fleet.originals(map(Place.parse, wanted)) if wanted else ():
            excerpts[str(original.place)] = Example.of(original, schema).text[:200]
        if len(self._excerpts) > _MAX_EXCERPTS:
            self._excerpts.clear()
        self._excerpts.update(excerpts)
        return bool(list(islice(self._backlog, 10)))

    def _prepare(self) -> None:
        """Make the producer and load the detector's compiled code, so that no page waits for it."""
        self._sender()
        detector = self.fleet.detector()
        detector.explain_encoded(np.zeros((1, detector.schema.width)))
        self._prepared = True

    def _unreachable(self, cause: str) -> Trouble:
        advice = "Check `--brokers` and `--kafka-config`. The console keeps trying"
        stale = ", and shows what it last read" if self.ready else ""
        return Trouble("Kafka cannot be read.", f"{sentence(cause)} {advice}{stale}.", True)
