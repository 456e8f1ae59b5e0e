"""From a command's options to a view of the running fleet."""

from collections.abc import Iterator
from contextlib import contextmanager

from firstsight_worker.cli.cluster import Cluster
from firstsight_worker.cli.groups import Decoding, Kafka
from firstsight_worker.control.fleet import Fleet
from firstsight_worker.kafka.topics import require


def fleet_of(kafka: Kafka, decoding: Decoding | None = None) -> Fleet:
    cluster = Cluster(kafka, decoding)
    return Fleet(cluster.connection, cluster.topics, cluster.decoder())


@contextmanager
def connected(kafka: Kafka, decoding: Decoding | None = None) -> Iterator[Fleet]:
    """As `fleet_of`, but it stops with the reason unless Kafka answers and a worker has run."""
    with fleet_of(kafka, decoding) as fleet:
        fleet.connection.check()
        require(fleet.connection, fleet.topics.patterns)
        yield fleet


@contextmanager
def caught_up(kafka: Kafka, decoding: Decoding | None = None) -> Iterator[Fleet]:
    """As `connected`, with the workers' state and all their events read."""
    with connected(kafka, decoding) as fleet:
        fleet.read_state()
        fleet.read_events()
        yield fleet
