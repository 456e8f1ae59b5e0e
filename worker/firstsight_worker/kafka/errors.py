"""Which of Kafka's errors pass by themselves, and which need an operator."""

import time
from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException

from firstsight_worker.logs import Stop

PATIENCE_SECONDS = 30.0  # Longer than a cluster takes to replace a leader that hangs.

_ADVICE = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "an ACL is missing for {topic}",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "allow Read on the group that --name gives",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "allow IdempotentWrite on the cluster",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (
        "allow Write on the transactional ids that start with --name and a hyphen"
    ),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: (
        "set transaction.timeout.ms below the brokers' transaction.max.timeout.ms"
    ),
    KafkaError.INVALID_RECORD: "check what the brokers require of records in {topic}",
    KafkaError.MSG_SIZE_TOO_LARGE: "raise max.message.bytes of {topic}",
    KafkaError._UNSUPPORTED_FEATURE: "the brokers must support transactions",
}
_PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._DESTROY_BROKER,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,  # Brokers hear of a new topic one by one.
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.NOT_CONTROLLER,
    KafkaError.REQUEST_TIMED_OUT,
}


def timed_out(what: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, what))


def stop_if_hopeless(error: KafkaException, topic: str | None = None) -> None:
    """Trying again mends an outage, but not a missing permission or a limit."""
    if advice := _ADVICE.get(error.args[0].code()):
        advice = advice.format(topic=f"the topic {topic}" if topic else "a topic")
        raise Stop(f"Kafka refuses: {error.args[0].str()}; {advice}") from None


def is_passing(error: KafkaError) -> bool:
    return error.code() in _PASSING


def patiently[Answer](request: Callable[[], Answer], topic: str | None = None) -> Answer:
    """Repeat a request for as long as a change of leader can explain its failure."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.01
    while True:
        try:
            return request()
        except KafkaException as error:
            stop_if_hopeless(error, topic)
            if not is_passing(error.args[0]) or time.monotonic() > deadline:
                raise
        time.sleep(pause := min(2 * pause, 0.5))
