"""The topics' names, their creation, and the check of those that exist."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, ResourceType
from firstsight.errors import InputError

from firstsight_worker.kafka.connection import REQUEST_SECONDS, TRY_SECONDS, Connection
from firstsight_worker.kafka.errors import is_passing, patiently, timed_out
from firstsight_worker.logs import Stop, log

Role = Literal["examples", "decisions", "patterns", "labels", "rejects", "state"]

MESSAGE_BYTES = 1_000_000  # Every topic that the worker writes must take this much.

_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_CONFIG: Mapping[Role, Mapping[str, str]] = {
    "examples": {},
    "decisions": {"cleanup.policy": "delete"},
    "patterns": _KEPT,
    "labels": _KEPT,
    "rejects": {"cleanup.policy": "delete"},
    "state": {"cleanup.policy": "compact"},
}
# The worker is better off with these, the first most of all, but hosted brokers refuse some.
TUNING: Mapping[Role, Mapping[str, str]] = {
    # Room for the largest message that a broker takes by default, in base64.
    "rejects": {"max.message.bytes": str(2 << 20)},
    # Every commit leaves a checkpoint and a marker. The cleaner spares the newest segment, and
    # would keep each marker for a day.
    "state": {
        "segment.bytes": str(52 << 20),
        "delete.retention.ms": "600000",
        "segment.ms": "600000",
        "max.compaction.lag.ms": "3600000",
    },
}
_REFUSED_CONFIG = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION)


@dataclass(frozen=True)
class Topics:
    name: str
    examples: str
    decisions: str
    patterns: str
    labels: str
    rejects: str
    state: str

    @classmethod
    def named(cls, name: str, **chosen: str | None) -> Topics:
        topics = {role: chosen.get(role) or f"{name}.{role}" for role in get_args(Role)}
        for topic in (name, *topics.values()):
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise InputError(f"{topic!r} cannot name a topic; use letters, digits and . _ -")
        if len(set(topics.values())) < len(topics):
            raise InputError("two roles have the same topic; each needs its own")
        return cls(name, **topics)


@dataclass(frozen=True)
class Shape:
    partitions: int
    compacted: bool = False
    message_bytes: int = MESSAGE_BYTES


def partition_count(connection: Connection, topic: str) -> int:
    """0 if there is no such topic."""

    def ask() -> int:
        found = connection.admin.list_topics(topic, TRY_SECONDS).topics[topic]
        if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise Stop(f"an ACL is missing: allow Describe on the topic {topic}")
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(found.error)
        return len(found.partitions)

    return patiently(ask, topic)


def require(connection: Connection, topic: str) -> int:
    """The number of partitions of a topic that a worker should have created."""
    if count := partition_count(connection, topic):
        return count
    advice = "`firstsight run` creates it, with this --name, once its input topic exists"
    raise Stop(f"there is no topic {topic}; {advice}")


def ensure(connection: Connection, topics: Topics, role: Role, partitions: int) -> Shape:
    """Create the topic unless it exists, and stop if it is of the wrong kind."""
    topic = getattr(topics, role)
    if connection.is_embedded:  # Its only way to make a topic is to be asked about it.
        asked = connection.make_admin(auto_create=True).list_topics(topic, REQUEST_SECONDS)
        return Shape(len(asked.topics[topic].partitions))
    if not (count := partition_count(connection, topic)):
        _create(connection, topic, role, partitions)
        count = _await_partitions(connection, topic, 1)  # Another worker may have been first.
    config = _config(connection, topic)
    policy, wanted = config.get("cleanup.policy"), _CONFIG[role].get("cleanup.policy")
    if policy and wanted and policy != wanted:
        raise Stop(f"the {role} topic {topic} has cleanup.policy={policy}; it needs {wanted}")
    if _CONFIG[role] is _KEPT and any(config.get(key, v) != v for key, v in _KEPT.items()):
        advice = "set retention.ms and retention.bytes to -1, or old names will be lost"
        log.warning("the %s topic %s drops old records; %s", role, topic, advice)
    limit = int(config.get("max.message.bytes") or MESSAGE_BYTES)
    if role not in ("examples", "labels") and limit < MESSAGE_BYTES:
        raise Stop(f"the topic {topic} has max.message.bytes={limit}; it needs {MESSAGE_BYTES}")
    return Shape(count, "compact" in (policy or ""), limit)


def grow(connection: Connection, topic: str, partitions: int) -> None:
    """Add partitions, unless the topic has that many."""
    if partition_count(connection, topic) < partitions:
        more = [NewPartitions(topic, partitions)]
        ask = partial(connection.admin.create_partitions, more, request_timeout=REQUEST_SECONDS)
        refusal = _refusal(ask, topic)
        if refusal and refusal.code() != KafkaError.INVALID_PARTITIONS:  # It has them by now.
            raise _cannot(f"give the topic {topic} {partitions} partitions", refusal, "Alter")
        _await_partitions(connection, topic, partitions)


def _create(connection: Connection, topic: str, role: Role, partitions: int) -> None:
    tuning = dict(TUNING.get(role, {}))
    while True:
        new = [NewTopic(topic, partitions, -1, config={**_CONFIG[role], **tuning})]
        ask = partial(connection.admin.create_topics, new, request_timeout=REQUEST_SECONDS)
        if not (refusal := _refusal(ask, topic)):
            return log.info("created the topic %s", topic)
        if refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return None
        if not (tuning and refusal.code() in _REFUSED_CONFIG):
            raise _cannot(f"create the topic {topic}", refusal, "Create")
        log.info("%s: %s; trying without %s", topic, refusal.str(), tuning.popitem()[0])


def _await_partitions(connection: Connection, topic: str, least: int) -> int:
    """The controller answers before the brokers have heard of the change."""

    def ask() -> int:
        if (count := partition_count(connection, topic)) < least:
            raise timed_out(f"the brokers do not list the new partitions of {topic}")
        return count

    return patiently(ask, topic)


def _config(connection: Connection, topic: str) -> dict[str, str | None]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    ask = partial(connection.admin.describe_configs, [resource], request_timeout=TRY_SECONDS)
    try:
        entries = patiently(lambda: ask()[resource].result())
    except (KafkaException, Stop) as error:
        cause = "allow DescribeConfigs on it" if isinstance(error, Stop) else error.args[0].str()
        log.warning("could not check the topic %s: %s", topic, cause)
        return {}
    return {name: entry.value for name, entry in entries.items()}


def _refusal(request: Callable[[], Mapping[str, Future[Any]]], topic: str) -> KafkaError | None:
    """Why the controller would not make a change to a topic, or None if it did."""

    def ask() -> KafkaError | None:
        failure = request()[topic].exception()
        if failure and is_passing(failure.args[0]):
            raise failure
        return failure.args[0] if failure else None

    return patiently(ask)


def _cannot(what: str, refusal: KafkaError, operation: str) -> Stop:
    if refusal.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return Stop(f"cannot {what}: an ACL is missing; allow {operation} on it")
    return Stop(f"cannot {what}: {refusal.str()}")
