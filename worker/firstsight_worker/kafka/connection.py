"""Makes every Kafka client, so that each has the user's settings and the safe ones on top."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from firstsight.errors import InputError

from firstsight_worker.kafka import tokens
from firstsight_worker.kafka.errors import patiently
from firstsight_worker.logs import Stop, log

CONNECT_SECONDS = (0.25, 0.75, 2.0, 5.0)  # Short at first, so a wrong password is not retried long.
REQUEST_SECONDS = 10.0
TRY_SECONDS = 4.0  # For a request that will be repeated if it fails.
_ONLY_FOR_MEMBERS = ("group.instance.id", "group.protocol", "group.remote.assignor")
_DEFAULTS = {
    "client.id": "firstsight",
    "socket.nagle.disable": True,
    "socket.keepalive.enable": True,  # Load balancers drop idle connections without a word.
    # A broker that hangs closes no connection, so only these make a client try another.
    "socket.timeout.ms": 10_000,
    "socket.connection.setup.timeout.ms": 10_000,
    "topic.metadata.refresh.interval.ms": 5_000,
    "metadata.max.age.ms": 180_000,
    "reconnect.backoff.max.ms": 2_000,
}


class Connection:
    def __init__(self, brokers: str, settings: Mapping[str, object] | None = None) -> None:
        self.brokers = brokers
        self._settings = dict(settings or {})
        if function := self._settings.pop(tokens.SETTING, None):
            config = str(self._settings.get("sasl.oauthbearer.config", ""))
            self._settings["oauth_cb"] = tokens.token_source(str(function), config)
        self._trouble: KafkaError | None = None
        self._quiet_until = float("inf")
        self.admin = self.make_admin()

    @cached_property
    def is_embedded(self) -> bool:
        """Whether this is the broker inside librdkafka, which takes no admin requests."""
        cluster = patiently(lambda: self.admin.list_topics(timeout=TRY_SECONDS))
        return str(cluster.cluster_id).startswith("mockCluster")

    def check(self) -> None:
        """Fail promptly, naming the cause, unless a broker answers."""
        for timeout in CONNECT_SECONDS:
            try:
                self.admin.list_topics(timeout=timeout)
            except KafkaException as error:
                self.admin.poll(0)
                trouble = self._trouble or error.args[0]
                if trouble.code() == KafkaError._AUTHENTICATION:
                    raise Stop(f"Kafka refused the credentials: {trouble.str()}") from None
            else:
                self._quiet_until = 0
                return
        raise Stop(f"cannot reach Kafka at {self.brokers}: {trouble.str()}")

    def make_admin(self, auto_create: bool = False) -> AdminClient:
        return self._make(AdminClient, {}, {"allow.auto.create.topics": auto_create})

    def producer(self, transactional_id: str | None = None, **tuning: object) -> Producer:
        defaults = {
            "partitioner": "murmur2_random",
            "delivery.report.only.error": True,
        }
        fixed: dict[str, object] = {
            "enable.idempotence": True,
            "allow.auto.create.topics": False,
            "message.max.bytes": 8 << 20,  # Leave it to each topic's own limit.
        }
        if transactional_id:
            defaults["transaction.timeout.ms"] = 30_000
            fixed["transactional.id"] = transactional_id
        return self._make(Producer, defaults | _dotted(tuning), fixed)

    def reader(self, group: str, reset: str = "error", **tuning: object) -> Consumer:
        """A consumer of committed records, assigned by hand, that reports each partition's end."""
        defaults = {
            "group.id": group,
            "fetch.wait.max.ms": 100,
            "queued.min.messages": 20_000,  # A tenth of a second's work, topped up promptly.
            "fetch.queue.backoff.ms": 10,
            "fetch.max.bytes": 8 << 20,  # A slow link must carry it within the socket's timeout.
            "receive.message.max.bytes": 1_000_000_000,  # A broker may exceed the size asked for.
        }
        fixed = {
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": reset,
            "client.rack": "",  # A follower may lag, and so show an end that is not the end.
        }
        return self._make(Consumer, defaults | _dotted(tuning), fixed)

    def member(
        self, group: str, instance_id: str | None, on_commit: Callable[..., None]
    ) -> Consumer:
        """A consumer that is only there to be given partitions, and to report offsets."""
        defaults: dict[str, object] = {
            "group.id": group,
            "max.partition.fetch.bytes": 1024,
            "coordinator.query.interval.ms": 2000,
        }
        fixed: dict[str, object] = {"enable.auto.commit": False, "on_commit": on_commit}
        fixed |= {key: self._settings[key] for key in _ONLY_FOR_MEMBERS if key in self._settings}
        if instance_id:
            fixed["group.instance.id"] = instance_id
        if fixed.get("group.protocol") != "consumer":  # There, the broker sets these.
            defaults["partition.assignment.strategy"] = "roundrobin"
            defaults["heartbeat.interval.ms"] = 1000
            # A session must outlast a change of coordinator, which takes the brokers 10 s or so.
            defaults["session.timeout.ms"] = 45_000 if instance_id else 20_000
        return self._make(Consumer, defaults, fixed)

    def _make[Client](
        self,
        kind: Callable[[dict[str, Any]], Client],
        defaults: Mapping[str, object],
        fixed: Mapping[str, object],
    ) -> Client:
        chosen = {k: v for k, v in self._settings.items() if k not in _ONLY_FOR_MEMBERS}
        logger = log.getChild("librdkafka")
        logger.setLevel(logging.DEBUG if "debug" in chosen else logging.CRITICAL + 1)
        config = {**_DEFAULTS, **defaults, **chosen}
        config |= {"bootstrap.servers": self.brokers, "error_cb": self._note, "logger": logger}
        try:
            return kind({**config, **fixed})
        except KafkaException as error:
            raise InputError(f"the Kafka settings are refused: {error.args[0].str()}") from None

    def _note(self, error: KafkaError) -> None:
        """Clients mend their own connections, so their errors are only news, and often repeat."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + 10
                log.warning("Kafka: %s", error.str())


def produce(producer: Producer, *message: Any, **details: Any) -> None:
    """Queue one message, waiting for room if the producer's queue is full."""
    while True:
        try:
            return producer.produce(*message, **details)
        except BufferError:
            producer.flush(0.002)  # Unlike a poll, it does not linger for a batch to fill.


def produce_all(producer: Producer, messages: Iterable[tuple[str, bytes, Any, int]]) -> None:
    """`produce` for each topic, value, key and partition, with no more work than need be."""
    send = producer.produce
    for message in messages:
        try:
            send(*message)
        except BufferError:
            produce(producer, *message)


def _dotted(tuning: Mapping[str, object]) -> dict[str, object]:
    """Keyword arguments as librdkafka spells them. Callbacks are the Python client's own."""
    return {k if callable(v) else k.replace("_", "."): v for k, v in tuning.items()}
