"""Single options that several commands share, and the checks on them."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from firstsight_worker.offline.datasets import NAMES

Pattern = Annotated[str, typer.Argument(metavar="PATTERN", help="Such as NP-3.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A detector setting, such as seed=1. Repeatable."),
]
DETECTOR_HELP = (
    "adaptive (the default), minas, fuzznd, pfuzznd, ecsminer, clam or olindda. "
    "Settings may follow: minas:preset=s3,seed=1."
)
DetectorName = Annotated[str | None, Option("--detector", metavar="NAME", help=DETECTOR_HELP)]
Dataset = Annotated[
    str | None,
    Option("--dataset", metavar="NAME", help=f"Built-in data, not files: {', '.join(NAMES)}."),
]
Rate = Annotated[
    float | None,
    Option("--rate", min=0.001, metavar="ROWS_PER_S", help="Pace the rows. By default, no limit."),
]


def variable_option(name: str, help: str, metavar: str | None = None, **more: Any) -> object:
    """An option that a variable can give too, as FIRSTSIGHT_WARM_UP gives --warm-up."""
    variable = f"FIRSTSIGHT_{name.upper().replace('-', '_')}"
    return Option(f"--{name}", envvar=variable, help=help, metavar=metavar, **more)


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected KEY=VALUE, got {pair!r}", param_hint="--set")
        settings[key.strip()] = value.strip()
    return settings


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    from firstsight.errors import InputError
    from firstsight.storage import check_writable

    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        check_writable(path)
        for other in taken:
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise InputError(f"cannot write {path}: this command already uses it as {other}")
        taken.append(path)
