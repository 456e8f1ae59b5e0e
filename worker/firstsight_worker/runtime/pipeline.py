"""A shard at work. `Pipeline.turn` follows an example from consume to produce."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing

import numpy as np

from firstsight_worker.formats.messages import RegistryUnavailable
from firstsight_worker.kafka.topics import Role, Shape
from firstsight_worker.monitoring import Monitor
from firstsight_worker.monitoring.status import Status
from firstsight_worker.runtime.batch import Batch, batches
from firstsight_worker.runtime.committer import Committer
from firstsight_worker.runtime.config import Config
from firstsight_worker.runtime.control import ControlFeed
from firstsight_worker.runtime.journal import Announce, Ask
from firstsight_worker.runtime.merge import MergedInput
from firstsight_worker.runtime.outbox import Outbox
from firstsight_worker.runtime.rows import RowFinder
from firstsight_worker.runtime.run import Run
from firstsight_worker.runtime.shard import MAX_OPEN_QUESTIONS, Shard

REJECTS_IN_A_ROW = 100
_REPORT_SECONDS = 0.5


class Pipeline(ExitStack):
    def __init__(
        self,
        config: Config,
        shapes: Mapping[Role, Shape],
        shard: Shard,
        outbox: Outbox,
        monitor: Monitor,
    ) -> None:
        super().__init__()
        self.shard, self.committer = shard, Committer(config, shard, outbox)
        self._config, self._outbox, self._monitor = config, outbox, monitor
        self._decoder = config.decoder_for(shard.model.schema)
        self._shapes = shapes
        self._undecided: Run | None = None
        self._arrivals: list[int] = []  # A sample of the uncommitted examples' timestamps.
        self._rejects_in_a_row = 0
        self._registry_outage: str | None = None
        self._reported = 0.0
        self._looked_at = 0.0  # When the detector was last asked for a question.

    def start(self, check: Callable[[], None]) -> None:
        config, shard = self._config, self.shard
        rows = RowFinder(config, shard.model.schema, lambda: self.committer.committed.offsets)
        self._rows = self.enter_context(closing(rows))
        source = MergedInput(config.connection, config.topics, shard.checkpoint.offsets)
        self._input = self.enter_context(closing(source))
        control = ControlFeed(config, self._shapes, shard, self._outbox, rows)
        self._control = self.enter_context(closing(control))
        self._control.catch_up(check)
        self.commit()

    def turn(self) -> None:
        """Apply the control messages that have come, decide some input, and commit if it is due."""
        try:
            self._control.poll()
            if run := self._undecided or self._input.take(self.committer.seconds_left()):
                self._undecided = run
                for batch in batches(run, self._decoder):
                    self._decide(batch)
                    self._undecided = self._undecided.part(len(batch.run.values))
            self._undecided = self._registry_outage = None
        except RegistryUnavailable as outage:  # The rest of the run waits for the next turn.
            self._registry_outage = str(outage)
            self.commit()
            time.sleep(0.5)
        if self.committer.is_due(self._input):
            self.commit()

    def _decide(self, batch: Batch) -> None:
        if result := self.shard.decide(batch, self._config.teach_from_examples):
            self._outbox.decisions(batch.decisions(result))
            self._rows.remember(batch, result)
            self._arrivals += map(batch.timestamp, (0, len(batch.X) // 2, len(batch.X) - 1))
        for refusal in batch.refusals:
            self._outbox.reject(refusal, self.shard.checkpoint.counts)
        self._rejects_in_a_row = 0 if result else self._rejects_in_a_row + len(batch.refusals)

    def commit(self, snapshot: bool = False, leaving: bool = False) -> None:
        shard, offsets = self.shard, self.shard.checkpoint.offsets
        if (leaving or not shard.model.busy) and shard.unannounced():
            shard.apply(Announce())
        self._ask()
        if self._input.is_empty and not self._undecided:  # Pass any transaction markers.
            offsets.update((p, end) for p, end in self._input.ends.items() if end > offsets[p])
        if self.committer.commit(snapshot, leaving):
            self._monitor.observe_commit(self.committer.seconds)
            self._monitor.observe_latency(time.time() - np.array(self._arrivals) / 1000)
            self._arrivals.clear()
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._monitor.report(self._status())
            self._reported = time.monotonic()

    def add_partitions(self, offsets: Mapping[int, int]) -> None:
        self.shard.checkpoint.offsets |= offsets
        self._input.add(offsets)
        self.commit(snapshot=True)  # A replay begins at its snapshot's offsets.

    @property
    def problem(self) -> str | None:
        if self._rejects_in_a_row >= REJECTS_IN_A_ROW:
            return "nothing but rejects is arriving; is this the right topic for the model?"
        return self._registry_outage

    def _ask(self) -> None:
        """Publish the row that the detector most wants labelled, if the budget has room."""
        model, tally, now = self.shard.model, self.shard.tally, time.time()
        budget = self._config.questions_per_hour / self.shard.checkpoint.shards
        if (now - max(tally.asked_at, self._looked_at)) * budget < 3600 or not model.takes_labels:
            return
        self._looked_at = now
        wanted = model.questions(min(len(tally.questions) + 1, MAX_OPEN_QUESTIONS)).sources
        for source in map(tuple, wanted.tolist()):
            if source not in tally.questions:
                self.shard.apply(Ask(source, now))
                break

    def _status(self) -> Status:
        shard, now = self.shard, self.committer.committed
        ends = {partition: self._input.known_end(partition) for partition in now.offsets}
        return Status(
            shard=now.shard,
            confusion=shard.tally.confusion.copy(),
            decisions={p: dict(shard.tally.decisions.get(p, {})) for p in now.offsets},
            rejects={p: now.counts.rejects.get(p, {}) for p in now.offsets},
            lag={p: max(0, end - now.offsets[p]) for p, end in ends.items() if end is not None},
            events=now.counts.events,
            found=now.counts.found,
            row_labels=now.counts.row_labels,
            labels_refused=now.counts.labels_refused,
            gaps=now.counts.gaps,
            census=shard.model.census(),
            seconds_waited=shard.model.seconds_waited,
            snapshot_bytes=self.committer.snapshot_bytes,
        )
