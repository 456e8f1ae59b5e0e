"""`firstsight evaluate`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from firstsight_worker.cli import groups, options
from firstsight_worker.offline.datasets import materialise
from firstsight_worker.terminal import console, plain, progress

if TYPE_CHECKING:
    from rich.progress import Progress

    from firstsight_worker.formats.files import Chunk


def evaluate(
    context: Context,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="The stream, with or without true labels.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A model from `firstsight train`.")
    ] = None,
    train: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled rows to train on, in place of --model.")
    ] = None,
    dataset: options.Dataset = None,
    detectors: Annotated[
        list[str] | None,
        Option("--detector", metavar="NAME", help=f"{options.DETECTOR_HELP} Repeat to compare."),
    ] = None,
    sets: options.Sets = None,
    specialist: Annotated[
        bool, Option("--specialist", help="Answer MINAS-AL's questions from the true labels.")
    ] = False,
    teach_every: Annotated[
        int | None, Option(min=1, metavar="N", help="Teach it the true label of every Nth row.")
    ] = None,
    ask_every: Annotated[
        int | None, Option(min=1, metavar="N", help="Every N rows, label a row that it asks for.")
    ] = None,
    teach_delay: Annotated[
        int, Option(min=0, metavar="ROWS", help="How many rows later each label arrives.")
    ] = 0,
    decisions: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write the decision on each row.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page of charts and tables.")
    ] = None,
    as_json: options.Json = False,
    *,
    reading: groups.TrainingFile,
) -> None:
    """Decide a file's rows without Kafka, and score the decisions.

    They are the decisions that the worker would make.

    With several detectors, --json prints {"rows": ..., "detectors": [one object each]}.
    """
    if dataset and (file or train):
        context.fail("--dataset takes the place of FILE and --train; give one or the other")
    if not dataset and not (file and bool(model) != bool(train)):
        context.fail("give FILE with either --model or --train, or else --dataset NAME")
    training_only = reading.categorical, reading.keep, reading.fill_missing, reading.one_class
    if model and (detectors or sets or any(training_only)):
        context.fail(
            "--detector, --set, --categorical, --keep, --fill-missing and --one-class are fixed "
            "at training, so they do not go with --model"
        )
    if decisions and detectors and len(detectors) > 1:
        context.fail("--decisions takes one detector at a time")
    if sum(map(bool, (teach_every, ask_every, specialist))) > 1:
        context.fail("give only one of --teach-every, --ask-every and --specialist")
    if teach_delay and not (teach_every or ask_every):
        context.fail("--teach-delay goes with --teach-every or --ask-every")
    if str(file) == str(train) == "-":
        context.fail("standard input can be the stream or the training rows, but not both")
    settings = options.parse_settings(sets)
    options.check_outputs([decisions, report], [file, model, train])

    with ExitStack() as stack:
        bar = stack.enter_context(progress())
        starting = bar.add_task("Loading" if model else "Training", total=None)
        import firstsight

        from firstsight_worker.cli.results import present
        from firstsight_worker.formats.files import DecisionWriter, read_stream
        from firstsight_worker.offline.evaluation import Candidate, Record, Teaching, run_stream

        columns = reading.columns()
        candidates = [Candidate.parse(spec, settings) for spec in detectors or [firstsight.DEFAULT]]
        if dataset:
            train, file = materialise(dataset, stack.enter_context(TemporaryDirectory()))
        assert file
        if str(file) != "-":
            file.stat()  # A mistyped name should not have to wait for training.
        detail = {"timeline": bool(as_json or report), "sample": bool(report)}
        if model:
            records = [Record(firstsight.load(model), None, **detail)]
        else:
            assert train
            training = reading.read(train)
            for note in [] if dataset else training.notes:
                console().print(plain(note), style="dim", soft_wrap=True)
            records = [Record(c.fit(training), c.name, **detail) for c in candidates]
        bar.remove_task(starting)

        chunks = _tracked(read_stream(file, records[0].model.schema, columns), bar)
        writer = stack.enter_context(DecisionWriter(decisions)) if decisions else None
        every = teach_every or ask_every
        teaching = Teaching(every, teach_delay, asks=bool(ask_every)) if every else None
        run_stream(records, chunks, decisions=writer, specialist=specialist, teaching=teaching)

    present(records, dataset or file.name, as_json, report)


def _tracked(chunks: Iterable[Chunk], bar: Progress) -> Iterator[Chunk]:
    task, rows = bar.add_task("Deciding", total=None), 0
    skipped, first = 0, 0
    for chunk in chunks:
        yield chunk
        first = first or (chunk.skipped[0] + 1 if chunk.skipped else 0)
        skipped += len(chunk.skipped)
        rows += len(chunk.X)
        total = None if chunk.progress is None else 1
        bar.update(
            task, description=f"Decided {rows:,} rows", completed=chunk.progress, total=total
        )
    if skipped:
        console().print(
            f"Left out {skipped:,} row(s), from data row {first:,}, that have none of the measured "
            "features, such as delete events. The worker rejects these as missing_feature.",
            soft_wrap=True,
        )
