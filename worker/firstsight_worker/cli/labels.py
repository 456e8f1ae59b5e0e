"""`firstsight label`, `merge` and `unmerge`: what people tell a running fleet."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firstsight_worker.cli import groups, options
from firstsight_worker.terminal import console, plain

if TYPE_CHECKING:
    from firstsight_worker.control.fleet import Fleet
    from firstsight_worker.control.labelling import ControlMessage
    from firstsight_worker.runtime.receipts import Receipt

Wait = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for a worker to apply it.")
]

_LISTED_REFUSALS = 10


def label(
    context: typer.Context,
    subject: Annotated[
        str,
        typer.Argument(metavar="WHAT", help="A pattern (NP-3), a row (0:41 or id=a1), or MC-17."),
    ] = "",
    answer: Annotated[
        str, typer.Argument(metavar="CLASS", help="A new name, or an existing class.")
    ] = "",
    clear: Annotated[bool, typer.Option("--clear", help="Take the pattern's name back.")] = False,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            metavar="FILE",
            help="Many rows, each with a class and with partition and offset, an id, or features.",
        ),
    ] = None,
    *,
    wait: Wait = 10,
    kafka: groups.Kafka,
    reading: groups.File,
) -> None:
    """Give a class to a pattern, to a row, or to each row in a file.

    Giving a pattern the name of an existing class folds it into that class. To correct a mistake,
    label the pattern or the row again.
    """
    from firstsight_worker.control.labelling import label_for

    if bool(file) == bool(subject):
        context.fail("give either WHAT to label or --file")
    if file:
        _send_file(kafka, file, reading, wait)
    elif clear == bool(answer.strip()):
        context.fail("give either a CLASS or --clear")
    else:
        _send_one(kafka, label_for(subject, None if clear else answer), wait)


def merge(
    pattern: options.Pattern,
    other: Annotated[
        str, typer.Argument(metavar="OTHER", help="A pattern that is the same thing.")
    ],
    *,
    wait: Wait = 10,
    kafka: groups.Kafka,
) -> None:
    """Make two patterns one, under the older one's name."""
    from firstsight_worker.control.labelling import pattern_name
    from firstsight_worker.runtime.labels import Merge

    _send_one(kafka, Merge(pattern_name(pattern), pattern_name(other)), wait)


def unmerge(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="The one that lost its name.")],
    *,
    wait: Wait = 10,
    kafka: groups.Kafka,
) -> None:
    """Give a merged pattern its name back. The detector will not merge the two again."""
    from firstsight_worker.control.labelling import pattern_name
    from firstsight_worker.runtime.labels import Unmerge

    _send_one(kafka, Unmerge(pattern_name(pattern)), wait)


def _send_one(kafka: groups.Kafka, message: ControlMessage, wait: float) -> None:
    from firstsight import InputError

    from firstsight_worker.cli.fleet import connected
    from firstsight_worker.control.labelling import check, describe
    from firstsight_worker.runtime.labels import LabelRow, encode

    with connected(kafka) as fleet:
        if not isinstance(message, LabelRow):
            fleet.read_events()
            with fleet.catalogued() as catalogue:
                check(catalogue.history, message)
        receipt = _send(fleet, [encode(message)], wait)
    if receipt.refusals:
        raise InputError(receipt.refusals[0].detail)
    outcome = "Done" if receipt.handled else "Sent, to apply as soon as a worker reads it"
    console().print(plain(f"{outcome}: {describe(message)}"), soft_wrap=True)


def _send_file(kafka: groups.Kafka, file: Path, reading: groups.File, wait: float) -> None:
    from firstsight_worker.cli.fleet import connected
    from firstsight_worker.control.label_files import read_labels
    from firstsight_worker.display.wording import counted

    values, unlabelled = read_labels(file, reading.columns())
    with connected(kafka) as fleet:
        receipt = _send(fleet, values, wait)
    refused = len(receipt.refusals)
    parts = {
        "applied": receipt.handled - refused,
        "refused": refused,
        "still waiting for a worker": receipt.sent - receipt.handled,
    }
    outcome = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    console().print(f"Sent {counted(receipt.sent, 'label')}: {outcome}")
    if unlabelled:
        console().print(f"Left out {counted(unlabelled, 'row')} with no class")
    for refusal in receipt.refusals[:_LISTED_REFUSALS]:
        console().print(plain(f"  {refusal.preview[:80]}: {refusal.detail}"), soft_wrap=True)
    if refused > _LISTED_REFUSALS:
        console().print(f"  The rest are in {fleet.topics.rejects}")
    if refused:
        raise typer.Exit(1)


def _send(fleet: Fleet, values: list[bytes], wait: float) -> Receipt:
    from firstsight_worker.runtime.receipts import send

    return send(fleet.connection, fleet.topics, values, 0 if fleet.has_no_worker() else wait)
