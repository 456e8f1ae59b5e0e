"""`firstsight replay`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from firstsight_worker.cli import groups, options
from firstsight_worker.terminal import console, progress


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The stream to send.")],
    brokers: Annotated[str, groups.BROKERS],
    rate: options.Rate = None,
    partitions: Annotated[
        int, typer.Option(min=1, metavar="N", help="Deal the rows over this many partitions.")
    ] = 1,
    arrow: Annotated[
        int | None,
        typer.Option(min=1, max=2**16, metavar="ROWS", help="Send Arrow messages of so many rows."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Check the columns against it, and send only those that it reads.",
        ),
    ] = None,
    name: groups.Name = "firstsight",
    kafka_config: groups.KafkaConfig = None,
    examples_topic: Annotated[str | None, groups.topic_option("examples")] = None,
    *,
    reading: groups.StreamFile,
) -> None:
    """Send a file's rows to the examples topic, in order."""
    from itertools import chain

    import firstsight

    from firstsight_worker.cli.cluster import Cluster
    from firstsight_worker.formats.files import read_arrow_messages, read_messages
    from firstsight_worker.kafka.replay import replay as send

    cluster = Cluster(groups.Kafka(brokers, name, kafka_config, examples_topic))
    schema = firstsight.load(model).schema if model else None
    columns = reading.columns()
    read = 0

    def batches() -> Iterator[list[bytes]]:
        nonlocal read
        for values, rows in (
            read_arrow_messages(file, columns, arrow, schema=schema)
            if arrow
            else ((part, len(part)) for part in read_messages(file, columns, schema=schema))
        ):
            read += rows
            yield values

    coming, each = batches(), arrow or 1
    first = next(coming)  # A file that cannot be read is refused before a topic is made.
    cluster.connection.check()
    sent, began = 0, time.monotonic()
    with progress() as bar:
        task = bar.add_task("Replaying", total=None)
        values, pace = chain([first], coming), rate and rate / each
        for sent in send(cluster.connection, cluster.topics, values, partitions, pace):
            bar.update(task, description=f"Sent {min(sent * each, read):,} rows")
    seconds = time.monotonic() - began
    how = f", as {sent:,} Arrow messages," if arrow else ""
    console().print(f"Sent {read:,} rows{how} to {cluster.topics.examples} in {seconds:.1f} s")
