"""`firstsight train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from firstsight_worker.cli import groups, options
from firstsight_worker.terminal import plain, progress

if TYPE_CHECKING:
    from firstsight_worker.formats.files import Training


def train(
    context: Context,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    file: Annotated[
        Path | None,
        Argument(metavar="FILE", help="CSV, Excel, Parquet, JSON or ARFF; - for standard input."),
    ] = None,
    old: Annotated[
        Path | None,
        Option("--from", metavar="OLD_MODEL", help="Keep its named patterns and taught rows."),
    ] = None,
    detector: options.DetectorName = None,
    sets: options.Sets = None,
    *,
    reading: groups.TrainingFile,
    topic: Annotated[
        str | None, Option("--topic", metavar="TOPIC", help="Train on a topic, in place of FILE.")
    ] = None,
    messages: Annotated[
        int, Option(min=1, metavar="N", help="How many of the topic's newest messages to read.")
    ] = 50_000,
    brokers: Annotated[str | None, groups.BROKERS] = None,
    name: groups.Name = "firstsight",
    kafka_config: groups.KafkaConfig = None,
    schema_registry: groups.SchemaRegistry = None,
) -> None:
    """Learn the known classes from a file or a topic.

    It says how it read the rows and what to expect of the model, and saves the model.
    """
    if bool(file) == bool(topic):
        context.fail("give FILE, or - for standard input, or else --topic")
    if topic and not brokers:
        context.fail("--topic needs --brokers")
    settings = options.parse_settings(sets)
    options.check_outputs([out], [file, old])
    with progress() as bar:
        bar.add_task("Training", total=None)
        import firstsight

        from firstsight_worker.offline.evaluation import Candidate
        from firstsight_worker.offline.evaluation.expectations import print_training

        candidate, older = Candidate.parse(detector, settings), old and firstsight.load(old)
        if file:
            training, places = reading.read(file), None
        elif topic and brokers:
            kafka = groups.Kafka(brokers, name, kafka_config)
            training, places = _from_topic(kafka, schema_registry, topic, messages, reading)
        model = candidate.fit(training)
        inherited = model.inherit(older) if older else []
        model.save(out)
    print_training(model, training, places)
    for note in inherited:
        print(plain(note))
    print(f"Saved {model.name} with {len(model.state.clusters):,} micro-clusters to {plain(out)}.")


def _from_topic(
    kafka: groups.Kafka,
    registry: str | None,
    topic: str,
    messages: int,
    reading: groups.TrainingFile,
) -> tuple[Training, list[str]]:
    """The rows, and each message's place as PARTITION:OFFSET."""
    from firstsight import InputError

    from firstsight_worker.cli.cluster import Cluster
    from firstsight_worker.formats.files import infer_training
    from firstsight_worker.kafka.sampling import newest

    cluster = Cluster(kafka, groups.Decoding(schema_registry=registry))
    cluster.connection.check()
    found = newest(cluster.connection, topic, kafka.name, messages)
    if not found:
        raise InputError(f"the topic {topic} has no messages")
    training = infer_training(
        [message.value() for message in found],
        reading.columns(),
        registry=cluster.registry(topic),
        fill_missing=reading.fill_missing,
        one_class=reading.one_class,
    )
    if training.labels is None and not reading.one_class:
        raise InputError(
            f"too few messages of {topic} have a label; name its field with --label, or "
            "give --one-class to learn them all as normal"
        )
    return training, [f"{message.partition()}:{message.offset()}" for message in found]
