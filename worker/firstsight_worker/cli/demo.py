"""`firstsight demo`."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from firstsight_worker.cli import groups, options
from firstsight_worker.cli.console import PORT, Port, until_interrupted
from firstsight_worker.terminal import console, plain, progress

if TYPE_CHECKING:
    from firstsight import Detector, Event
    from firstsight.schema import Schema

    from firstsight_worker.formats.files import Chunk, Columns
    from firstsight_worker.offline.evaluation import Record

_EXPLORING_RATE, _REPEATING_RATE = 2_000, 100  # Rows a second.
_REPEATED_ROWS = 10_000
_QUESTIONS_PER_HOUR = 360


def demo(
    context: typer.Context,
    dataset: options.Dataset = None,
    train: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own labelled rows.")
    ] = None,
    stream: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own stream.")] = None,
    detector: options.DetectorName = None,
    sets: options.Sets = None,
    rate: options.Rate = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page on what happened.")
    ] = None,
    explore: Annotated[
        bool, typer.Option("--console", help="Serve the console too, and stay up until Ctrl-C.")
    ] = False,
    port: Port = PORT,
    json: options.Json = False,
    *,
    reading: groups.TrainingFile,
) -> None:
    """Watch the worker find new classes, with no Kafka to install.

    It trains a model, starts a broker and the real worker, and replays a stream through them. The
    default stream has drift, two new classes, and one that leaves and returns.
    """
    from firstsight_worker.cli.results import present
    from firstsight_worker.offline.datasets import materialise
    from firstsight_worker.offline.evaluation import Candidate, Record

    if (train is None) != (stream is None) or (train and dataset):
        context.fail("give --dataset, or both --train and --stream")
    if explore and (report or json):
        context.fail("--console runs until it is stopped, so it gives no --report or --json")
    options.check_outputs([report], [train, stream])
    columns, title = reading.columns(), stream.name if stream else dataset or "demo"
    with TemporaryDirectory() as folder:
        if not (train and stream):
            train, stream = materialise(title, folder)
        stream.stat()  # A mistyped name is better heard of now than after training.
        with console().status("Training. The first run also compiles the detector."):
            candidate = Candidate.parse(detector, options.parse_settings(sets))
            model = candidate.fit(training := reading.read(train))
        for note in training.notes:
            console().print(plain(note), soft_wrap=True)
        classes = plain(", ".join(model.classes[:20]))
        console().print(f"Trained {model.name} on {len(training.X):,} rows of {classes}")
        checked = _Stream(stream, columns, model.schema)
        if explore:
            _explore(model, checked, rate, port)
            return
        record = Record(model)
        _through_kafka(record, checked, rate)
    console().print()
    present([record], title, json, report)


class _Stream:
    """A file that is read through once at the start, so that a bad row is named at once."""

    def __init__(self, path: Path, columns: Columns, schema: Schema) -> None:
        self.path, self._columns, self._schema = path, columns, schema
        self.rows, self._skipped = 0, set[int]()
        for chunk in self.chunks():
            self.rows += len(chunk.X)
            self._skipped.update(chunk.skipped)

    def chunks(self) -> Iterator[Chunk]:
        from firstsight_worker.formats.files import read_stream

        return read_stream(self.path, self._schema, self._columns)

    def messages(self, whole: bool) -> Iterator[list[bytes]]:
        """The rows that will get a decision: whole, or only the fields that the model reads."""
        from firstsight_worker.formats.files import read_messages

        start, schema = 0, None if whole else self._schema
        for batch in read_messages(self.path, self._columns, schema=schema):
            yield [value for row, value in enumerate(batch, start) if row not in self._skipped]
            start += len(batch)


def _through_kafka(record: Record, stream: _Stream, rate: float | None) -> None:
    from firstsight.labels import UNKNOWN

    from firstsight_worker.demo import Demo

    def on_event(event: Event) -> None:
        record.note([event])
        _announce(event)

    with Demo(record.model, on_event) as kafka, progress() as bar:
        console().print(f"Replaying {plain(stream.path.name)} through a broker at {kafka.address}")
        task = bar.add_task("Starting the worker", total=None)
        labels = kafka.decide(stream.messages(whole=False), rate)
        for chunk in stream.chunks():
            for start in range(0, len(chunk.X), 1000):
                rows = slice(start, start + 1000)
                X, truth = chunk.X[rows], chunk.labels and chunk.labels[rows]
                record.add(X, truth, list(islice(labels, len(X))))
                decided, unknown = record.confusion.rows, record.confusion.given()[UNKNOWN]
                status = f"{decided:,} decided, {unknown:,} unknown"
                bar.update(task, description=status, completed=decided, total=stream.rows)
        record.model = kafka.finish()


def _explore(model: Detector[Any], stream: _Stream, rate: float | None, port: int) -> None:
    """The stream's last rows are sent over and over, so that a name shows in new decisions."""
    from firstsight_worker.console.guards import Access
    from firstsight_worker.console.server import serving
    from firstsight_worker.control.fleet import Fleet
    from firstsight_worker.demo import Demo
    from firstsight_worker.formats.messages import Decoder

    last: deque[bytes] = deque(maxlen=_REPEATED_ROWS)
    with (
        until_interrupted(),
        Demo(model, _announce, _QUESTIONS_PER_HOUR) as kafka,
        Fleet(kafka.connection, kafka.topics, Decoder) as fleet,
        serving(fleet, Access(), port) as address,
    ):
        console().print(f"The console is at {address}. Ctrl-C stops it.", soft_wrap=True)
        where = f"--brokers {kafka.address} --name {kafka.topics.name}"
        console().print(f"Other commands reach this demo with {where}", soft_wrap=True)
        for batch in stream.messages(whole=True):
            list(kafka.decide([batch], rate or _EXPLORING_RATE))
            last.extend(batch)
        console().print(f"The stream has ended. Its last {len(last):,} rows now repeat, slowly.")
        rows = cycle(last)
        while True:
            list(kafka.decide([list(islice(rows, _REPEATING_RATE // 5))], None))
            time.sleep(1 / 5)


def _announce(event: Event) -> None:
    if news := _news(event):
        console().print(plain(f"row {event.position:>9,}  {event.pattern} {news}"), soft_wrap=True)


def _news(event: Event) -> str | None:
    from firstsight_worker.display.wording import differences

    match event.type:
        case "new":
            return f"is new: unlike {event.nearest_class} in {differences(event.features[:2])}"
        case "recurred":
            return "is back"
        case "slept":
            return "has gone quiet"
        case "drifted":
            return f"has drifted: {differences(event.features[:2])}"
        case "labelled" if event.label:
            return f"is now called {event.label}"
        case "merged":
            return f"is the same as {event.into}"
    return None
