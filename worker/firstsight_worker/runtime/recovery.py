"""From a shard's committed state back to the shard: load the snapshot, and replay the journal."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from firstsight import InputError
from firstsight.names import History, kind_of
from firstsight.numeric.kernel import Indices

from firstsight_worker.formats.messages import Decoder
from firstsight_worker.kafka.errors import PATIENCE_SECONDS, timed_out
from firstsight_worker.kafka.reading import bounds, is_end, place, read_to_end
from firstsight_worker.kafka.topics import Topics, partition_count
from firstsight_worker.logs import Stop, log
from firstsight_worker.runtime.batch import batches
from firstsight_worker.runtime.checkpoint import FORMAT, Checkpoint, Saved, copy_of, landmark_of
from firstsight_worker.runtime.config import Config
from firstsight_worker.runtime.events import published_events
from firstsight_worker.runtime.journal import Adopt, Decide, Teach
from firstsight_worker.runtime.lookup import Archive
from firstsight_worker.runtime.run import Run
from firstsight_worker.runtime.shard import Shard

Check = Callable[[], None]  # Called now and then. It may raise to give up.


class InputChanged(Exception):
    """The input since the snapshot is not what the last owner read."""


class DecidedDifferently(Exception):
    """The input is the same, but this release's detector answers otherwise."""


def restore(config: Config, saved: Saved, reader: Consumer, compacted: bool, check: Check) -> Shard:
    """The shard as of its last commit, or as near to that as the input allows."""
    now = saved.checkpoint
    problem, offsets = _gap(config, saved, reader, compacted, check)
    if not problem and now.format == FORMAT:
        try:
            return replay(saved, reader, config.topics, config.decoder_for, check)
        except InputChanged:
            problem = "the input since the last snapshot was compacted, or is now read differently"
        except DecidedDifferently:
            advice = "going on from the snapshot, with the patterns and names published since"
            log.warning("shard %d: the replay decides differently; %s", now.shard, advice)
    if problem and not config.accept_gap:
        raise Stop(f"shard {now.shard}: {problem}; --accept-gap goes on without it")
    shard = Shard(copy_of(now), saved.model(), saved.tally())
    if problem:
        log.warning("shard %d: gap: %s; going on from %s", now.shard, problem, offsets)
        shard.checkpoint.offsets, shard.checkpoint.landmark = offsets, None
    else:
        _recount(shard, saved, config, check)
    _catch_up_on_names(shard, saved, config, reader, check)
    shard.checkpoint.counts.gaps += bool(problem) or now.format == FORMAT
    return shard


def replay(
    saved: Saved,
    reader: Consumer,
    topics: Topics,
    decoder_for: Callable[..., Decoder],
    check: Check,
) -> Shard:
    """Take the recorded steps again. Their outputs are committed already, and are dropped."""
    shard = Shard(copy_of(saved.start), saved.model(), saved.tally())
    decoder = decoder_for(shard.model.schema)
    source = _RecordedInput(reader, topics, saved.start, saved.checkpoint, check)
    with closing(source):
        for commit in saved.commits:
            for step in commit.steps:
                check()
                if isinstance(step, Decide):
                    for batch in batches(source.take(step.partitions()), decoder):
                        shard.decide(batch, step.teach)
                else:
                    with suppress(InputError):  # The digest will show it.
                        shard.apply(step)
            if shard.model.position != commit.position:
                raise InputChanged
            if shard.checkpoint.digest != commit.digest:
                raise DecidedDifferently
    return Shard(copy_of(saved.checkpoint), shard.model, shard.tally)


class _RecordedInput:
    """The input between two checkpoints, in whichever order of partitions is asked for."""

    def __init__(
        self, reader: Consumer, topics: Topics, start: Checkpoint, stop: Checkpoint, check: Check
    ) -> None:
        self._reader, self._topic, self._check = reader, topics.examples, check
        self._stops = {p: end for p, end in stop.offsets.items() if start.offsets[p] < end}
        self._queues = {partition: deque[Message]() for partition in stop.offsets}
        reader.assign([TopicPartition(self._topic, p, start.offsets[p]) for p in self._stops])

    def take(self, partitions: Indices) -> Run:
        heard = time.monotonic()
        for partition, needed in enumerate(np.bincount(partitions).tolist()):
            while needed and len(self._queues[partition]) < needed:
                if partition not in self._stops:
                    raise InputChanged
                if self._fetch(max(needed, 8)):
                    heard = time.monotonic()
                elif time.monotonic() - heard > PATIENCE_SECONDS:
                    raise timed_out(f"no answer for {self._topic}")
        return Run.of([self._queues[partition].popleft() for partition in partitions.tolist()])

    def close(self) -> None:
        self._reader.unassign()

    def _fetch(self, count: int) -> bool:
        self._check()
        messages = self._reader.consume(count, 0.01)
        for message in messages:
            error, (partition, offset) = message.error(), place(message)
            if error and not is_end(error):
                raise KafkaException(error)
            if (stop := self._stops.get(partition)) is None:
                continue
            if not error and offset < stop:
                self._queues[partition].append(message)
            if error or offset + 1 >= stop:
                del self._stops[partition]
                self._reader.incremental_unassign([TopicPartition(self._topic, partition)])
        return bool(messages)


def _gap(
    config: Config, saved: Saved, reader: Consumer, compacted: bool, check: Check
) -> tuple[str | None, dict[int, int]]:
    """Why the input cannot be taken up where the snapshot left it, if so, and where it can."""
    topic, now = config.topics.examples, saved.checkpoint
    count = partition_count(config.connection, topic)
    if not count:
        raise timed_out(f"there is no topic {topic}")
    spans = {p: bounds(reader, topic, p) for p in now.offsets if p < count}
    shrunk = any(p not in spans or offset > spans[p][1] for p, offset in now.offsets.items())
    if shrunk or not _has_landmark(reader, topic, now, compacted, check):
        problem = f"{topic} no longer has the input that was read, so it was recreated"
        return problem, {partition: first for partition, (first, _) in spans.items()}
    offsets = {p: max(first, now.offsets[p]) for p, (first, _) in spans.items()}
    for partition, (first, _) in spans.items():
        if (needed := saved.start.offsets[partition]) < first:
            lost = f"offsets {needed} to {first - 1} of partition {partition} of {topic}"
            return f"{lost} are needed but have aged out", offsets
    return None, offsets


def _has_landmark(
    reader: Consumer, topic: str, checkpoint: Checkpoint, compacted: bool, check: Check
) -> bool:
    """Whether the last message that was read is still the same one, as far as can be told."""
    if checkpoint.landmark is None:
        return True
    partition, offset, _ = checkpoint.landmark
    if offset < bounds(reader, topic, partition)[0]:
        return True
    with closing(read_to_end(reader, topic, [partition], offset, check)) as messages:
        message = next(messages, None)
    if message is None or message.offset() != offset:
        return compacted
    return landmark_of(message) == checkpoint.landmark


def _catch_up_on_names(
    shard: Shard, saved: Saved, config: Config, reader: Consumer, check: Check
) -> None:
    """Give a shard that cannot be replayed the labels and the patterns since its snapshot.

    It goes on in a new generation, so no name or event id that is in use can be given again.
    """
    now, model = shard.checkpoint, shard.model
    now.format, now.position = FORMAT, model.position
    shard.tally.sightings = saved.sightings()
    upcoming = {event.id for event in model.upcoming()}
    history, shard.tally.announced, since = History(), [], []
    for event in published_events(reader, config.topics, check):
        history.apply(event)
        if event.id in upcoming:
            shard.tally.announced.append(event.id)
        elif event.summary and event.shard == now.shard and event.position > now.position:
            since.append(Adopt(msgspec.json.encode(event)))
    generation = max(history.generation, now.epoch) + 1
    shard.publish(model.serve(now.shard, now.shards, now.epoch, generation, history))
    recorded = (step for commit in saved.commits for step in commit.steps)
    for step in (*since, *(step for step in recorded if isinstance(step, Adopt | Teach))):
        with suppress(InputError):
            shard.apply(step)


def _recount(shard: Shard, saved: Saved, config: Config, check: Check) -> None:
    """Add the decisions since the snapshot to the scores, as the decisions topic has them."""
    topics, tally = config.topics, shard.tally
    decoder = config.decoder_for(shard.model.schema)
    with closing(config.connection.reader(topics.name, fetch_wait_max_ms=10)) as reader:
        archive = Archive(reader, topics, check)
        for partition, stop in saved.checkpoint.offsets.items():
            offsets = range(saved.start.offsets[partition], stop)
            own_labels: dict[tuple[int, ...], str] = {}
            for messages in archive.messages_in_parts(partition, offsets):
                for batch in batches(Run.of(messages), decoder):
                    rows = zip(map(tuple, batch.sources.tolist()), batch.labels(), strict=True)
                    own_labels.update((source, label) for source, label in rows if label)
            truth, given = [], []
            for answer in archive.answers_from(partition, offsets.start) if offsets else ():
                for decision in answer.decisions():
                    source = partition, answer.offset, decision.get("index", -1)
                    truth.append(own_labels.get(source, ""))
                    given.append(decision["label"])
            tally.confusion.add(truth, given)
            by_kind = Counter(tally.decisions.get(partition, {}))
            by_kind.update(map(kind_of, given))
            tally.decisions[partition] = dict(by_kind)
