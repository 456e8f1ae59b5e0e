"""Trains a model on the first messages of the input topic, for a worker that has none."""

from collections.abc import Callable, Mapping
from contextlib import closing

import firstsight

from firstsight_worker.logs import log
from firstsight_worker.runtime.config import Config, WarmUp
from firstsight_worker.runtime.health import Health
from firstsight_worker.runtime.merge import MergedInput

MAX_BYTES = 256 << 20


def train_on_topic(
    config: Config,
    warm_up: WarmUp,
    offsets: Mapping[int, int],
    health: Health,
    check: Callable[[], None],
) -> bytes:
    """It commits nothing, so the same messages are decided afterwards."""
    health.wait("worker", f"waiting for {warm_up.messages:,} messages to learn from")
    values: list[bytes | None] = []
    size = 0
    with closing(MergedInput(config.connection, config.topics, offsets)) as source:
        while len(values) < warm_up.messages and size < MAX_BYTES:
            check()
            if run := source.take(0.1):
                values += run.values[: warm_up.messages - len(values)]
                size += sum(map(len, filter(None, run.values)))
    if len(values) < warm_up.messages:
        log.warning("warm-up: stopped at the limit of %d MiB", MAX_BYTES >> 20)
    health.wait("worker", f"learning from {len(values):,} messages")
    training = warm_up.read(values)
    model = firstsight.create().fit(training.X, training.labels, training.schema)
    for note in training.notes:
        log.info("warm-up: %s", note)
    log.info("warm-up: the features are %s", _listed(training.schema.names))
    log.info("warm-up: the classes are %s", _listed(model.classes))
    return model.to_bytes()


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if len(names) > 30 else "")
