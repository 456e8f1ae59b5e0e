"""Finds past examples and their decisions in Kafka."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import count
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Consumer, Message

from firstsight_worker.formats.messages import is_arrow
from firstsight_worker.kafka.connection import REQUEST_SECONDS
from firstsight_worker.kafka.reading import bounds, place, read_to_end
from firstsight_worker.kafka.topics import Topics
from firstsight_worker.runtime.journal import Source

ID_REACH = 1_000_000  # How many of the latest decisions are searched for an id.
_SEEK_BYTES = 2 << 20  # Reading on through this much costs about as much as a seek.
_PART_BYTES = 16 << 20


class _Head(msgspec.Struct, gc=False):
    partition: int
    offset: int
    id: Any = None


_decode_head = msgspec.json.Decoder(_Head).decode


class Answer(NamedTuple):
    """A message of the decisions topic: one decision, or those of one Arrow message."""

    partition: int
    offset: int  # Of the input message that it answers.
    message: Message
    id: Any  # Its id, or all of them as an Arrow array.
    table: Any  # An Arrow table, or None.

    def decisions(self, indices: Collection[int] | None = None) -> list[dict[str, Any]]:
        if self.table is None:
            return [msgspec.json.decode(self.message.value() or b"")]
        table = self.table
        if indices is not None:
            table = table.filter(np.isin(table["index"].to_numpy(), list(indices)))
        return list(table.to_pylist())


class Archive:
    def __init__(
        self, reader: Consumer, topics: Topics, check: Callable[[], None] | None = None
    ) -> None:
        self._reader, self._topics, self._check = reader, topics, check
        found = reader.list_topics(topics.decisions, REQUEST_SECONDS).topics[topics.decisions]
        self._decision_partitions = len(found.partitions) or 1

    def messages(self, partition: int, offsets: Iterable[int]) -> dict[int, Message]:
        """The input messages at these offsets, less those that are gone."""
        return {place(m)[1]: m for part in self.messages_in_parts(partition, offsets) for m in part}

    def messages_in_parts(self, partition: int, offsets: Iterable[int]) -> Iterator[list[Message]]:
        """The same messages in order, a few megabytes at a time."""
        wanted = sorted(set(offsets), reverse=True)
        while wanted:
            found, size = [], 0
            with closing(self.input_from(partition, wanted[-1])) as messages:
                for message in messages:
                    if (offset := place(message)[1]) < wanted[-1]:
                        continue
                    while wanted and wanted[-1] <= offset:
                        if wanted.pop() == offset:
                            found.append(message)
                            size += len(message)
                    if not wanted or _is_far(wanted[-1] - offset, message) or size > _PART_BYTES:
                        break
                else:
                    wanted.clear()
            if found:
                yield found

    def decisions(
        self, partition: int, offsets: Iterable[int], indices: Collection[int] | None = None
    ) -> dict[tuple[int, int], dict[str, Any]]:
        """The decisions on these input messages, by offset and index (-1 unless Arrow).

        `indices` leaves out the other rows of Arrow messages.
        """
        wanted, found = sorted(set(offsets), reverse=True), {}
        while wanted:
            sought = wanted[-1]
            with closing(self.answers_from(partition, sought)) as answers:
                for answer in answers:
                    while wanted and wanted[-1] < answer.offset:
                        wanted.pop()
                    if wanted and wanted[-1] == answer.offset:
                        for decision in answer.decisions(indices):
                            found[answer.offset, decision.get("index", -1)] = decision
                    elif not wanted or (
                        wanted[-1] != sought and _is_far(wanted[-1] - answer.offset, answer.message)
                    ):
                        break
                else:
                    break
        return found

    def places(self, ids: Collection[str]) -> dict[str, Source]:
        """The latest row that has each id, as text, among the latest `ID_REACH` decisions."""
        topic, found, rows = self._topics.decisions, dict[str, Source](), 0
        spans = {p: bounds(self._reader, topic, p) for p in range(self._decision_partitions)}
        span = 16
        while spans and rows < ID_REACH and len(found) < len(ids):
            missing = set(ids) - found.keys()
            for partition, (first, end) in spans.items():
                start = max(first, end - span)
                for answer in self._answers(partition, start, end):
                    rows += 1 if answer.table is None else len(answer.table)
                    found |= _places_in(answer, missing)
                spans[partition] = first, start
            spans = {p: (first, end) for p, (first, end) in spans.items() if first < end}
            # Go on with eight times as many, but with no more than the reach has room for.
            span = max(16, min(8 * span, span * (ID_REACH - rows) // max(1, rows)))
        return found

    def input_from(self, partition: int, offset: int) -> Generator[Message]:
        return read_to_end(self._reader, self._topics.examples, [partition], offset, self._check)

    def answers_from(self, partition: int, offset: int) -> Generator[Answer]:
        """An input partition's decisions in order, from an input offset on."""
        where = partition % self._decision_partitions
        for answer in self._answers(where, self._seek(partition, offset)):
            if answer.partition == partition and answer.offset >= offset:
                yield answer

    def _seek(self, partition: int, offset: int) -> int:
        """A place in the decisions topic that is a little before the decision on an offset.

        Most input messages have one decision, which gives a good guess. Every third probe
        halves the range instead, so the search ends even where the guesses are bad.
        """
        where = partition % self._decision_partitions
        low, high = bounds(self._reader, self._topics.decisions, where)
        guess = offset - 16
        for probe in count(1):
            if high - low <= 32:
                break
            if probe % 3 == 0 or not low <= guess < high:
                guess = (low + high) // 2
            with closing(self._answers(where, guess, high)) as answers:
                answer = next((a for a in answers if a.partition == partition), None)
            if answer is None or answer.offset >= offset:
                high = guess
            else:
                low = place(answer.message)[1] + 1
                if not _is_far(offset - answer.offset, answer.message):
                    break
            if answer:
                guess = place(answer.message)[1] + offset - answer.offset - 16
        return low

    def _answers(self, partition: int, start: int, stop: float = 2**63) -> Generator[Answer]:
        topic = self._topics.decisions
        with closing(read_to_end(self._reader, topic, [partition], start, self._check)) as messages:
            for message in messages:
                if place(message)[1] >= stop:
                    return
                if answer := _answer(message):
                    yield answer


def rows_with_ids(ids: Any, wanted: Collection[str]) -> Iterator[tuple[str, int]]:
    """Each wanted id, and its row in an Arrow array, if there is one. Ids are compared as text."""
    if ids is not None:
        import pyarrow as pa
        import pyarrow.compute as pc

        with suppress(pa.ArrowException):  # Such as structs, which have no text.
            column = ids.cast(pa.string())
            rows = pc.indices_nonzero(pc.is_in(column, pa.array(list(wanted), pa.string())))
            yield from zip(column.take(rows).to_pylist(), rows.to_pylist(), strict=True)


def _places_in(answer: Answer, ids: Collection[str]) -> dict[str, Source]:
    if answer.table is None:
        text = str(answer.id)
        return {text: (answer.partition, answer.offset, -1)} if text in ids else {}
    indices = answer.table["index"]
    return {
        text: (answer.partition, answer.offset, indices[row].as_py())
        for text, row in rows_with_ids(answer.id, ids)
    }


def _answer(message: Message) -> Answer | None:
    """None for a message that no worker wrote."""
    value = message.value() or b""
    with suppress(ValueError, LookupError, OSError, RecursionError):
        if not is_arrow(value):
            head = _decode_head(value)
            return Answer(head.partition, head.offset, message, head.id, None)
        import pyarrow as pa

        table = pa.ipc.open_stream(value).read_all()
        at = table["partition"][0].as_py(), table["offset"][0].as_py()
        return Answer(*at, message, table["id"], table)
    return None


def _is_far(messages: int, sample: Message) -> bool:
    return messages * (len(sample) + 100) > _SEEK_BYTES
