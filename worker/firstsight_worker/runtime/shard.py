"""A shard: one detector for a set of input partitions. It reads and writes nothing itself.

Only the steps of the journal change it, so a snapshot and the steps since give the same shard.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Message
from firstsight import Detector, Event, InputError, Result
from firstsight.columns import Text
from firstsight.events import EventType

from firstsight_worker.runtime import labels
from firstsight_worker.runtime.batch import Batch
from firstsight_worker.runtime.checkpoint import Checkpoint
from firstsight_worker.runtime.journal import (
    Act,
    Adopt,
    Announce,
    Ask,
    Control,
    Decide,
    Source,
    Step,
    Teach,
)
from firstsight_worker.runtime.run import Run
from firstsight_worker.runtime.tally import Sighting, Tally

MAX_OPEN_QUESTIONS = 100


class Shard:
    def __init__(self, checkpoint: Checkpoint, model: Detector[Any], tally: Tally) -> None:
        self.checkpoint, self.model, self.tally = checkpoint, model, tally
        self.steps: list[Step] = []  # Since the last commit.
        self.sighted: dict[str, Sighting] = {}  # Since the last commit.
        self.last_message: Message | None = None
        self._events: list[Event] = []

    def decide(self, batch: Batch, teach: bool) -> Result | None:
        """Decide a batch's rows, if it has any. With `teach`, then learn from their labels."""
        self.steps.append(Decide.of(batch.run.partitions, teach))
        self._advance(batch.run)
        if not len(batch.X):
            return None
        result = self.model.process_encoded(batch.X, batch.sources)
        self.checkpoint.position = self.model.position
        self._count(batch, result)
        self.publish(result.events)
        if teach and batch.truth is not None:
            self._learn_from(batch)
        return result

    def apply(self, step: Control) -> None:
        """Take a step between two rows. After an InputError, nothing has changed."""
        match step:
            case Announce():
                early = self.unannounced()
                self.publish(early)
                self.tally.announced += [event.id for event in early]
            case Adopt():
                self.publish(self.model.adopt(msgspec.json.decode(step.event, type=Event)))
            case Act():
                self.publish(self._act(labels.parse(step.message), step.revision))
            case Teach():
                self._teach(step)
            case Ask():
                self.tally.questions = [*self.tally.questions, step.source][-MAX_OPEN_QUESTIONS:]
                self.tally.asked_at = step.time
                self._publish_question("asked", step.source)
        self.steps.append(step)

    def unannounced(self) -> list[Event]:
        """The events of the discovery in flight that have yet to be published."""
        return [event for event in self.model.upcoming() if event.id not in self.tally.announced]

    def publish(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.id in self.tally.announced:
                self.tally.announced.remove(event.id)
            else:
                self._events.append(event)
                self._add_to_digest(event.id, event.type, event.pattern, event.fingerprint)

    def take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _advance(self, run: Run) -> None:
        self.checkpoint.offsets.update(run.next_offsets())
        self.last_message = run.message(-1)

    def _count(self, batch: Batch, result: Result) -> None:
        tally, codes, legend = self.tally, result.codes, result.legend
        tally.confusion.add_coded(batch.truth, Text(legend.labels.tolist(), codes))
        rows = np.bincount(codes)
        used = rows.nonzero()[0]
        tally.count_decisions(batch.sources[:, 0], codes, legend.kinds)
        self.sighted |= tally.sight(
            codes, {c: legend.origins[c] for c in used.tolist()}, batch.timestamp
        )
        self._add_to_digest(*sorted(zip(legend.labels[used], rows[used].tolist(), strict=True)))

    def _add_to_digest(self, *facts: object) -> None:
        self.checkpoint.digest = zlib.crc32(ascii(facts).encode(), self.checkpoint.digest)

    def _learn_from(self, batch: Batch) -> None:
        classes = np.array(batch.labels(), object)
        if (rows := np.flatnonzero(classes != "")).size:
            with suppress(InputError):  # Such as one class too many. The rows are decided anyway.
                self.publish(self.model.teach_encoded(batch.X[rows], classes[rows].tolist()))

    def _act(self, action: labels.LabelMessage, revision: int) -> list[Event]:
        match action:
            case labels.NamePattern():
                return self.model.label(action.pattern, action.label, revision)
            case labels.Merge():
                return self.model.merge(action.pattern, action.into, revision)
            case labels.Unmerge():
                return self.model.unmerge(action.pattern, revision)
        return []

    def _teach(self, step: Teach) -> None:
        sources = step.sources
        if self.model.takes_labels:
            self.publish(self.model.teach_encoded(step.rows(), step.labels))
        for source, label, scored in zip(sources, step.labels, step.scored, strict=False):
            if source and scored:
                self.tally.relabel(source, scored[0], label, own_label=scored[1])
        answers = dict(zip(sources, step.labels, strict=False))
        for source in [source for source in self.tally.questions if source in answers]:
            self.tally.questions.remove(source)
            self._publish_question("answered", source, answers[source])

    def _publish_question(self, type: EventType, source: Source, label: str | None = None) -> None:
        now, row = self.checkpoint, source if source[2] >= 0 else source[:2]
        event = Event(
            id=f"e{now.epoch}-s{now.shard}-{type}-{now.position}-{'-'.join(map(str, row))}",
            type=type,
            pattern="",
            position=now.position,
            partition=source[0],
            shard=now.shard,
            epoch=now.epoch,
            rows=(row,),
            label=label,
        )
        self.publish([event])
