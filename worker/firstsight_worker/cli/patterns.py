"""`firstsight patterns`, `show`, `explain` and `export`: what a running fleet has learned."""

from pathlib import Path
from typing import Annotated

import typer

from firstsight_worker.cli import groups, options
from firstsight_worker.terminal import console, plain

_STRETCHES = 12  # Of the decisions topic, in which `show` looks for later rows.


def patterns(*, json: options.Json = False, kafka: groups.Kafka) -> None:
    """List the patterns found so far, and the open questions.

    Unnamed patterns come first, and then the largest. Those of an earlier model come last, and are
    marked as retired.
    """
    from firstsight_worker.cli.fleet import caught_up
    from firstsight_worker.control.listing import print_patterns

    with caught_up(kafka) as fleet, fleet.catalogued() as catalogue:
        found, questions = catalogue.patterns(), catalogue.questions()
    if json:
        _print_json({"patterns": found, "questions": questions})
    else:
        print_patterns(found, questions)


def show(
    pattern: options.Pattern,
    *,
    json: options.Json = False,
    kafka: groups.Kafka,
    decoding: groups.Decoding,
) -> None:
    """Show what sets a pattern apart, and its most typical messages."""
    import msgspec
    from firstsight import InputError

    from firstsight_worker.cli.fleet import caught_up
    from firstsight_worker.control.labelling import pattern_name
    from firstsight_worker.control.listing import print_sample
    from firstsight_worker.control.sample import sample_of

    with caught_up(kafka, decoding) as fleet:
        with fleet.catalogued() as catalogue:
            found = catalogue.find(pattern_name(pattern))
        if not found:
            raise InputError(f"there is no pattern {pattern!r}; `firstsight patterns` lists them")
        list(fleet.read_decisions(_STRETCHES))
        sample = sample_of(fleet, found)
    if json:
        about = {"sampled": sample.sampled, "keys": sample.keys, "examples": sample.examples}
        _print_json(msgspec.json.decode(msgspec.json.encode(found)) | about)
    else:
        print_sample(found, sample)


def explain(
    row: Annotated[
        str,
        typer.Argument(
            metavar="PARTITION:OFFSET", help="Add :INDEX for a row of an Arrow message."
        ),
    ],
    *,
    json: options.Json = False,
    kafka: groups.Kafka,
    decoding: groups.Decoding,
) -> None:
    """Say why a row got its answer."""
    from firstsight_worker.cli.fleet import caught_up
    from firstsight_worker.control.listing import print_reason
    from firstsight_worker.control.places import Place
    from firstsight_worker.control.reasons import explain_row

    place = Place.parse(row)
    with caught_up(kafka, decoding) as fleet:
        (_print_json if json else print_reason)(explain_row(fleet, place))


def export(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    *,
    partition: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Only the shard that reads it. By default, all."),
    ] = None,
    kafka: groups.Kafka,
    decoding: groups.Decoding,
) -> None:
    """Save all that the workers have learned as a model file."""
    from firstsight_worker.cli.cluster import Cluster
    from firstsight_worker.control.export import current_model

    options.check_outputs([out], [])
    cluster = Cluster(kafka, decoding)
    cluster.connection.check()
    model, behind = current_model(cluster.connection, cluster.topics, partition, cluster.decoder())
    model.save(out)
    console().print(f"Wrote {plain(out)}: {model.name} after {model.position:,} examples")
    if behind:
        console().print(
            f"It lacks the latest {behind:,}, which could not be decided again. They may have aged "
            "out, or the workers may have options such as --label-field that this command lacks.",
            soft_wrap=True,
        )


def _print_json(value: object) -> None:
    import sys

    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(value, enc_hook=str) + b"\n")
