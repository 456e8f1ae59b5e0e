"""Training from a file, and deciding a stream as the worker would."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import firstsight
from firstsight import Detector, InputError, Result
from firstsight.columns import Text

from firstsight_worker.formats.files import Chunk, DecisionWriter, Training
from firstsight_worker.offline.evaluation.record import Record
from firstsight_worker.offline.evaluation.specialist import Specialist
from firstsight_worker.offline.evaluation.teacher import Teacher, Teaching


class Candidate(NamedTuple):
    """A detector to train, under the name by which it was asked for."""

    name: str
    model: Detector[Any]

    @classmethod
    def parse(cls, spec: str | None, settings: Mapping[str, object]) -> Self:
        """`NAME` or `NAME:KEY=VALUE,...`, whose own settings override the shared ones."""
        spec = firstsight.DEFAULT if spec is None else spec
        name, _, pairs = spec.partition(":")
        own = dict(settings)
        for pair in filter(None, pairs.split(",")):
            key, equals, value = pair.partition("=")
            if not equals:
                raise InputError(f"the detector is {spec!r}; expected NAME or NAME:KEY=VALUE,...")
            own[key.strip()] = value.strip()
        return cls(spec, firstsight.create(name.strip(), **own))

    def fit(self, training: Training) -> Detector[Any]:
        return self.model.fit(training.X, training.labels, training.schema)


def run_stream(
    records: Sequence[Record],
    chunks: Iterable[Chunk],
    *,
    decisions: DecisionWriter | None = None,
    specialist: bool = False,
    teaching: Teaching | None = None,
) -> None:
    """Give every chunk to each record's model. `decisions` gets those of the first."""
    people: list[Specialist | Teacher | None] = [None] * len(records)
    if teaching:
        people = [Teacher(record.model, teaching) for record in records]
    elif specialist:
        people = [Specialist(r.model) if Specialist.is_asked_by(r.model) else None for r in records]
        if not any(people):
            raise InputError("no detector here asks a specialist; try minas:ask_every=10000")
    for chunk in chunks:
        for record, person in zip(records, people, strict=True):
            for rows, result in _decide(record, chunk, person):
                if decisions and record is records[0]:
                    ids = chunk.ids and chunk.ids[rows]
                    decisions.write(
                        ids, result.labels, result.kinds, result.scores, result.thresholds
                    )
    for record in records:
        record.note(record.model.upcoming())


def _decide(
    record: Record, chunk: Chunk, person: Specialist | Teacher | None
) -> Iterator[tuple[slice, Result]]:
    """Decide a chunk whole, or in parts that end where a person has something to do."""
    start = 0
    while start < len(chunk.X):
        rows = slice(start, start + (person.rows_to_next() if person else len(chunk.X)))
        X, truth = chunk.X[rows], chunk.truth and chunk.truth[rows]
        result = record.model.process_encoded(X)
        record.add_coded(X, truth, Text(result.legend.labels.tolist(), result.codes), result.events)
        if person:
            if truth is None:
                raise InputError("answers come from the true labels, and the stream has none")
            record.note(person.answer(X, truth, result.events))
            record.taught = person.taught
        yield rows, result
        start = rows.stop
