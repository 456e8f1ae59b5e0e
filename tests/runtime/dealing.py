"""Backlogs on many partitions."""

import time

import numpy as np
from firstsight_worker.kafka.connection import produce


def deal(rig, values, partitions, transactional=False):
    """Send a stream whose order only its timestamps tell, one partition after the other.

    The batches are as large as a producer makes them by default, which is a megabyte.
    """
    producer = rig.connection.producer(
        f"{rig.name}-dealer" if transactional else None, linger_ms=500
    )
    start = int(time.time() * 1000) - len(values)
    if transactional:
        producer.init_transactions(30)
        producer.begin_transaction()
    for at in np.argsort(partitions, kind="stable").tolist():
        where = int(partitions[at])
        produce(producer, rig.topics.examples, values[at], None, where, timestamp=start + at)
    assert producer.flush(30) == 0
    if transactional:
        producer.commit_transaction(30)
