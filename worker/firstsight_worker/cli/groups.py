"""Groups of options that several commands share. Typer has none, so each is a dataclass.

A command takes a group as one parameter, and `with_groups` shows Typer its fields instead.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from firstsight_worker.cli.options import variable_option

if TYPE_CHECKING:
    from firstsight_worker.formats.files import Columns, Training


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose signature has each group's fields in the place of the group."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        )
    ]
    gathered.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered


# Kafka.

BROKERS = variable_option("brokers", "Kafka, as host:port[,host:port].", "HOSTS")
Name = Annotated[
    str, variable_option("name", "The consumer group, and the prefix of <name>.<role>.", "NAME")
]
KafkaConfig = Annotated[
    Path | None,
    variable_option(
        "kafka-config",
        "librdkafka properties. FIRSTSIGHT_KAFKA_SASL_PASSWORD and the like override them.",
        "FILE",
    ),
]
SchemaRegistry = Annotated[
    str | None, variable_option("schema-registry", "For Avro and JSON Schema.", "URL")
]


def topic_option(role: str) -> object:
    return variable_option(f"{role}-topic", f"In place of <name>.{role}.", "TOPIC")


@dataclass(frozen=True)
class Kafka:
    """Where a fleet of workers has its topics."""

    brokers: Annotated[str, BROKERS]
    name: Name = "firstsight"
    kafka_config: KafkaConfig = None
    examples_topic: Annotated[str | None, topic_option("examples")] = None
    decisions_topic: Annotated[str | None, topic_option("decisions")] = None
    patterns_topic: Annotated[str | None, topic_option("patterns")] = None
    labels_topic: Annotated[str | None, topic_option("labels")] = None
    rejects_topic: Annotated[str | None, topic_option("rejects")] = None
    state_topic: Annotated[str | None, topic_option("state")] = None


@dataclass(frozen=True)
class Decoding:
    """How the workers read an example. A command that reads examples must do it the same way."""

    label_field: Annotated[
        str, variable_option("label-field", "Holds the true class, for the scores.", "PATH")
    ] = "label"
    id_field: Annotated[
        str, variable_option("id-field", "Holds an id to copy to the decision.", "PATH")
    ] = "id"
    features_field: Annotated[
        str, variable_option("features-field", "Holds an array of features.", "PATH")
    ] = "features"
    schema_registry: SchemaRegistry = None


# Files. A column's option also goes by the name that it has in `Decoding`.


def _column(flags: str, help: str) -> object:
    return Option(*flags.split(), metavar="COLUMN", help=help)


@dataclass(frozen=True)
class File:
    """How to read any file of rows."""

    label: Annotated[
        str | None, _column("--label --label-field", "The true class, by name or number from 1.")
    ] = None
    id: Annotated[str | None, _column("--id --id-field", "An id to copy to each decision.")] = None
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="Between cells.")] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="A point or a comma.")] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Any that Python knows, such as cp1252.")
    ] = None

    def columns(self) -> Columns:
        from firstsight_worker.formats.files import Columns

        given = {field.name: getattr(self, field.name, None) for field in fields(Columns)}
        return Columns(**{name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True)
class StreamFile(File):
    features: Annotated[
        str | None, _column("--features-field", "The array or object that holds the features.")
    ] = None
    ignore: Annotated[
        list[str] | None, _column("--ignore", "Not a feature; also a nested object. Repeatable.")
    ] = None


@dataclass(frozen=True)
class TrainingFile(StreamFile):
    categorical: Annotated[
        list[str] | None, _column("--categorical", "Categories that look like numbers. Repeatable.")
    ] = None
    keep: Annotated[
        list[str] | None,
        _column("--keep", "A feature that looks like an id or a time. Repeatable."),
    ] = None
    fill_missing: Annotated[
        bool, Option("--fill-missing", help="Fill gaps with the median or the commonest category.")
    ] = False
    one_class: Annotated[
        bool, Option("--one-class", help="Train without labels: every row is of the class normal.")
    ] = False

    def read(self, path: Path) -> Training:
        from firstsight_worker.formats.files import read_training

        return read_training(
            path, self.columns(), fill_missing=self.fill_missing, one_class=self.one_class
        )
