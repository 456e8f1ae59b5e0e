"""The `firstsight` command. Each subcommand imports its heavy libraries only when it runs."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from firstsight_worker.cli.console import console
from firstsight_worker.cli.dataset import dataset
from firstsight_worker.cli.demo import demo
from firstsight_worker.cli.evaluate import evaluate
from firstsight_worker.cli.groups import with_groups
from firstsight_worker.cli.labels import label, merge, unmerge
from firstsight_worker.cli.patterns import explain, export, patterns, show
from firstsight_worker.cli.replay import replay
from firstsight_worker.cli.run import run
from firstsight_worker.cli.train import train

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, and so secrets.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(demo, train, evaluate, replay, run),
    *(console, patterns, show, explain, label, merge, unmerge, export, dataset),
):
    app.command()(with_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("firstsight"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Classify a Kafka stream, and discover new classes in it without labels.

    Start with `firstsight demo`.
    """


def main() -> None:
    gc.set_threshold(100_000)  # Batches, and compiling kernels, make many objects and few cycles.
    # Only training uses BLAS, and lightly. Its idle threads would spin against the consumer's.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    for stream in sys.stdout, sys.stderr:  # An ASCII locale cannot print every class's name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="firstsight")
    except Exception as error:
        from firstsight_worker import logs

        if not logs.explain(error):
            raise
        sys.exit(1)
