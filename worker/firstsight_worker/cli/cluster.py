"""From a command's options to its connection, topics and decoder."""

from functools import partial
from typing import get_args

from firstsight_worker.cli.groups import Decoding, Kafka
from firstsight_worker.formats.messages import Decoder, Registry
from firstsight_worker.kafka.connection import Connection
from firstsight_worker.kafka.properties import for_kafka, for_registry, read_properties
from firstsight_worker.kafka.topics import Role, Topics


class Cluster:
    def __init__(self, kafka: Kafka, decoding: Decoding | None = None) -> None:
        self._decoding = decoding or Decoding()
        self._properties = read_properties(kafka.kafka_config)
        chosen = {role: getattr(kafka, f"{role}_topic") for role in get_args(Role)}
        self.topics = Topics.named(kafka.name, **chosen)
        self.connection = Connection(kafka.brokers, for_kafka(self._properties))

    def registry(self, topic: str | None = None) -> Registry | None:
        """For the messages of a topic, by default the examples."""
        settings = for_registry(self._properties)
        if url := self._decoding.schema_registry:
            settings["url"] = url
        return Registry(settings, topic or self.topics.examples) if settings else None

    def decoder(self) -> partial[Decoder]:
        """Makes a decoder, given a model's schema."""
        return partial(
            Decoder,
            registry=self.registry(),
            label_field=self._decoding.label_field,
            id_field=self._decoding.id_field,
            features_field=self._decoding.features_field,
        )
