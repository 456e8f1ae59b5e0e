"""The final scores, as the terminal and the report both list them."""

from collections.abc import Sequence
from typing import NamedTuple

from firstsight.labels import UNKNOWN
from rich import box
from rich.table import Table
from rich.text import Text

from firstsight_worker.offline.evaluation.record import Record
from firstsight_worker.terminal import console, plain

_MAX_NEW_CLASSES = 15


class Measure(NamedTuple):
    key: str
    title: str
    meaning: str
    higher_is_better: bool


MEASURES = (
    Measure("strict_f1", "Strict F1", "mean F1 of trained and new classes", True),
    Measure("kept", "Kept", "trained classes' rows named rightly", True),
    Measure("hidden", "Hidden", "new classes' rows taken for trained", False),
    Measure("plain_f1", "Plain F1", "mean F1, where a pattern is a miss", True),
    Measure("named_f1", "Named F1", "F1 if the largest patterns had names", True),
    Measure("cer", "CER", "errors among answered rows", False),
    Measure("unkr", "UnkR", "left unknown, mean of classes", False),
    Measure("macro_f", "Macro F", "F1 among answered rows", True),
    Measure("m_new", "M_new", "the papers' name for Hidden", False),
    Measure("f_new", "F_new", "trained classes taken for patterns", False),
    Measure("ami", "AMI", "agreement of labels with classes", True),
)


def rate(value: float | None) -> str:
    return "-" if value is None else f"{value:z.4f}"


def print_scores(records: Sequence[Record]) -> None:
    """A column for each record, on stdout."""
    totals = [record.totals() for record in records]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(overflow="fold")
    for record in records:
        # A setting to a line, so that a long name does not widen its column.
        name = plain(record.name).replace(":", "\n").replace(",", "\n")
        table.add_column(Text(name), justify="right", overflow="fold")

    def row(title: str, values: Sequence[str], meaning: str = "") -> None:
        notes = [Text(meaning, style="dim")] if len(records) == 1 else []
        table.add_row(Text(plain(title)), *values, *notes)

    taught = any(record.taught for record in records)
    for key, title, meaning, _ in MEASURES:
        if any(total[key] is not None for total in totals) and (taught or key != "plain_f1"):
            row(title, [rate(total[key]) for total in totals], meaning)
    row("Rows", [f"{total['rows']:,}" for total in totals])
    row("Unknown", [f"{record.confusion.given()[UNKNOWN]:,}" for record in records])
    row("Patterns", [f"{total['patterns']:,}" for total in totals])
    if taught:
        row("Labels taught", [f"{record.taught:,}" for record in records])
    found = [record.new_classes() for record in records]
    for name in list(found[0])[:_MAX_NEW_CLASSES]:
        delays = [classes.get(name, (0, None))[1] for classes in found]
        cells = ["never" if delay is None else f"{delay:,}" for delay in delays]
        row(f"Rows to find '{name}'", cells, "from its first row to its first pattern")
    console(stderr=False).print(table)
    if len(records) > 1 and totals[0]["cer"] is not None:  # The table had no room to say so.
        console(stderr=False).print(
            f"{MEASURES[0].title} is the {MEASURES[0].meaning}.", style="dim"
        )
    if (unlisted := len(found[0]) - _MAX_NEW_CLASSES) > 0:
        console().print(f"--json lists the other new classes ({unlisted:,}).")
    if totals[0]["cer"] is None:
        console().print("The stream has no true labels, so there are no error rates.")
