"""A worker: it joins the consumer group, and runs each shard that the group gives it."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from firstsight_worker.formats.messages import RegistryUnavailable
from firstsight_worker.kafka.errors import stop_if_hopeless
from firstsight_worker.kafka.preflight import check_cluster
from firstsight_worker.kafka.topics import Role, Shape, ensure, partition_count
from firstsight_worker.logs import Stop, log
from firstsight_worker.monitoring import Monitor
from firstsight_worker.runtime.config import Config
from firstsight_worker.runtime.group import Group
from firstsight_worker.runtime.health import Cancelled, Health
from firstsight_worker.runtime.layout import Layout
from firstsight_worker.runtime.runner import Halted, Runner, Surroundings
from firstsight_worker.runtime.watch import Watch

_FENCED = KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH
_POLL_SECONDS = 0.1
_REPORT_SECONDS = 1.0
_HAND_OVER_SECONDS = 20.0  # For all of a worker's shards together.


class Worker:
    def __init__(
        self,
        config: Config,
        monitor: Monitor,
        stopping: threading.Event,
        discovery: Executor | None = None,
    ) -> None:
        self.stopping = stopping
        self.health = Health()
        self._config, self._monitor = config, monitor
        self._discovery = discovery or _TimedPool(monitor.observe_discovery)
        self._assignment: set[int] = set()  # Partitions of the state topic. Some may be no shard.
        self._runners: dict[int, Runner] = {}
        self._leaving: set[int] = set()  # Runners that were told to stop, and have yet to.
        self._halted: dict[int, str] = {}
        self._role = ""

    def run(self) -> None:
        """Work until `stopping` is set. Then commit, with a snapshot, and leave the group."""
        with suppress(Cancelled), ExitStack() as stack:
            stack.callback(self._discovery.shutdown, wait=False)
            shapes, shards = self._prepare()
            parts = self.health, self._monitor, self._discovery
            self._surroundings = Surroundings(self._config, shapes, *parts)
            self._watch = stack.enter_context(closing(Watch(self._surroundings, shards)))
            self._watch.start()
            group = Group(self._config, self._assignment.update, self._hand_over, self._drop)
            self._group = stack.enter_context(closing(group))
            stack.callback(lambda: self._hand_over(set(self._assignment)))
            self._loop()
        log.info("stopped")

    def _prepare(self) -> tuple[dict[Role, Shape], int]:
        """Make the topics and the state ready, and return their shapes and the count of shards."""
        connection, topics = self._config.connection, self._config.topics
        connection.check()
        pause = 0.5
        while True:
            try:
                shapes = self._topics()
                self.health.wait("worker", "reading the state")
                with closing(connection.reader(topics.name, fetch_wait_max_ms=10)) as reader:
                    layout = Layout(self._config, shapes, reader, self.health, self._check)
                    return shapes, layout.establish()
            except KafkaException as error:
                stop_if_hopeless(error)
                if error.args[0].code() in _FENCED:
                    self.health.wait("worker", "waiting for another worker that is starting")
                else:
                    problem = f"starting again after a failure: {error.args[0].str()}"
                    self.health.wait("worker", problem, logging.WARNING)
            except RegistryUnavailable as outage:
                self.health.wait("worker", str(outage), logging.WARNING)
            self.stopping.wait(pause := min(2 * pause, 30))
            self._check()

    def _topics(self) -> dict[Role, Shape]:
        connection, topics = self._config.connection, self._config.topics
        while not (partitions := partition_count(connection, topics.examples)):
            reason = f"waiting for the topic {topics.examples} to be created"
            self.health.wait("worker", reason, logging.WARNING)
            self.stopping.wait(0.5)
            self._check()
        roles: dict[Role, int] = {"examples": partitions, "decisions": partitions}
        roles |= {"state": min(self._config.shards or 1, partitions)}
        roles |= {"patterns": 1, "labels": 1, "rejects": 1}
        shapes = {role: ensure(connection, topics, role, n) for role, n in roles.items()}
        check_cluster(connection, topics)
        return shapes

    def _loop(self) -> None:
        next_report = 0.0
        while not self.stopping.is_set():
            self._group.poll(_POLL_SECONDS)
            self._collect_ended()
            self._start_runners()
            if (now := time.monotonic()) >= next_report:
                self._report(list(self._runners.values()))
                next_report = now + _REPORT_SECONDS
            if self._group.waiting:
                self.health.wait("worker", self._watch.problem or self._group.waiting)
            else:
                self.health.turn("worker", self._watch.problem or self._halted_problem())
            self._announce_role()
            if not self.health.ready():
                self._monitor.beat()

    def _start_runners(self) -> None:
        shards = {number for number in self._assignment if number < self._watch.shards}
        for number in shards - self._runners.keys() - self._halted.keys():
            self._runners[number] = runner = Runner(number, self._surroundings)
            runner.start()
        self._watch.spare = min(self._assignment - shards, default=None)
        if not self._group.waiting:
            self._monitor.assign(self._watch.shards, {n: n in self._halted for n in shards})

    def _collect_ended(self) -> None:
        for number, runner in list(self._runners.items()):
            if runner.shards:
                self._watch.shards, runner.shards = runner.shards, None
            if runner.is_alive():
                continue
            del self._runners[number]
            if number in self._leaving:
                self._leaving.remove(number)
            elif isinstance(runner.error, Halted):
                self._halted[number] = str(runner.error)
                if len(self._halted) >= self._watch.shards:
                    raise Stop(str(runner.error))
            elif runner.error:
                raise runner.error

    def _halted_problem(self) -> str | None:
        return "; ".join(f"halted: {reason}" for reason in self._halted.values()) or None

    def _announce_role(self) -> None:
        if not self.health.ready():
            numbers = ", ".join(map(str, sorted(self._runners)))
            role = f"ready, with shard {numbers} of {self._watch.shards}"
            if not numbers:
                role = "ready, and standing by: other workers have every shard (see --shards)"
            if role != self._role:
                log.info("%s", role)
            self._role = role

    def _hand_over(self, numbers: set[int]) -> None:
        self._report(self._stop(numbers, commit=True))

    def _drop(self, numbers: set[int]) -> None:
        self._stop(numbers, commit=False)

    def _stop(self, numbers: set[int], commit: bool) -> list[Runner]:
        self._assignment -= numbers
        self._halted = {n: reason for n, reason in self._halted.items() if n not in numbers}
        runners = [self._runners[number] for number in numbers & self._runners.keys()]
        for runner in runners:
            self._leaving.add(runner.number)
            runner.stop(commit)
        self.health.wait("worker", "handing shards over" if runners else None, logging.DEBUG)
        deadline = time.monotonic() + (_HAND_OVER_SECONDS if commit else 0)
        for runner in runners:
            runner.join(max(0, deadline - time.monotonic()))
        return runners

    def _report(self, runners: list[Runner]) -> None:
        self._group.report({p: at for runner in runners for p, at in runner.offsets.items()})

    def _check(self) -> None:
        if self.stopping.is_set():
            raise Cancelled


class _TimedPool(ThreadPoolExecutor):
    """One thread for every shard's discovery, so that a worker needs at most two cores."""

    def __init__(self, observe: Callable[[float], None]) -> None:
        super().__init__(1, "discovery")
        self._observe = observe

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def timed() -> Any:
            began = time.monotonic()
            result = fn(*args, **kwargs)
            self._observe(time.monotonic() - began)
            return result

        return super().submit(timed)
