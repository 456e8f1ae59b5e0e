"""`firstsight run`."""

import gc
import os
import signal
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from firstsight_worker.cli import groups
from firstsight_worker.cli.options import variable_option

if TYPE_CHECKING:
    from firstsight_worker.formats.messages import Registry
    from firstsight_worker.runtime.config import WarmUp

STOP_SECONDS = 15


def run(
    context: typer.Context,
    model: Annotated[
        Path | None, variable_option("model", "A model from `firstsight train`.", "MODEL")
    ] = None,
    warm_up: Annotated[
        int | None,
        variable_option("warm-up", "Instead, train on the first N messages.", "N", min=1),
    ] = None,
    shards: Annotated[
        int | None,
        variable_option(
            "shards",
            "Split the partitions among N detectors, for up to N workers. It is 1 at first, "
            "and stays as it was last set.",
            "N",
            min=1,
        ),
    ] = None,
    teach_from_examples: Annotated[
        bool,
        variable_option("teach-from-examples", "Learn from an example's label, after deciding it."),
    ] = False,
    questions_per_hour: Annotated[
        float,
        variable_option("questions-per-hour", "Ask for the labels of so many rows.", "N", min=0),
    ] = 60,
    metrics_port: Annotated[
        int,
        variable_option(
            "metrics-port", "Serves /metrics, /healthz and /readyz. 0 is any free port.", "PORT"
        ),
    ] = 9464,
    metrics_host: Annotated[
        str, variable_option("metrics-host", "The address to serve them on.", "HOST")
    ] = "127.0.0.1",
    instance_id: Annotated[
        str | None, variable_option("instance-id", "Be a static member of the group.", "ID")
    ] = None,
    log_format: Annotated[
        Literal["plain", "json"], variable_option("log-format", "On stderr.")
    ] = "plain",
    start_afresh: Annotated[
        bool,
        variable_option("start-afresh", "Discard what was learned from a different model file."),
    ] = False,
    accept_gap: Annotated[
        bool, variable_option("accept-gap", "Go on, and report it, if needed input is gone.")
    ] = False,
    *,
    kafka: groups.Kafka,
    decoding: groups.Decoding,
) -> None:
    """Decide a Kafka topic's examples, exactly once.

    More workers with the same --name stand by, or with --shards, share the work.
    """
    if (model is None) == (warm_up is None):
        context.fail("give either --model, or --warm-up to train on the topic's first messages")
    stopping = _stop_on_signals()

    import firstsight
    import numpy as np

    from firstsight_worker.cli.cluster import Cluster
    from firstsight_worker.logs import log, start_logging
    from firstsight_worker.monitoring import Monitor, serve
    from firstsight_worker.runtime.config import Config
    from firstsight_worker.runtime.worker import Worker

    start_logging(as_json=log_format == "json")
    cluster, trial = Cluster(kafka, decoding), None
    decoder_for = cluster.decoder()
    if model:
        trial = firstsight.from_bytes(data := model.read_bytes(), str(model))
        if teach_from_examples and not trial.takes_labels:
            raise firstsight.InputError(f"--teach-from-examples: {trial.name} takes no labels")
    config = Config(
        cluster.connection,
        cluster.topics,
        data if model else _warm_up(warm_up or 1, **decoder_for.keywords),
        decoder_for,
        shards=shards,
        instance_id=instance_id,
        start_afresh=start_afresh,
        accept_gap=accept_gap,
        teach_from_examples=teach_from_examples,
        questions_per_hour=questions_per_hour,
    )
    monitor = Monitor()
    worker = Worker(config, monitor, stopping)
    health = worker.health
    with serve(monitor, metrics_host, metrics_port, live=health.live, ready=health.ready) as port:
        detector = trial.name if trial else firstsight.DEFAULT
        log.info("%s, with metrics at http://%s:%d/metrics", detector, metrics_host, port)
        if trial:
            trial.process_encoded(np.zeros((1, trial.schema.width)))  # Loads its compiled kernels.
        gc.freeze()
        worker.run()


def _warm_up(
    messages: int,
    registry: Registry | None,
    label_field: str,
    id_field: str,
    features_field: str,
) -> WarmUp:
    from firstsight_worker.formats.files import Columns, infer_training
    from firstsight_worker.runtime.config import WarmUp

    # A field that is left at its default is looked for under its usual names.
    fields = {"label": label_field, "id": id_field, "features": features_field}
    chosen: dict[str, Any] = {role: field for role, field in fields.items() if field != role}
    return WarmUp(messages, partial(infer_training, columns=Columns(**chosen), registry=registry))


def _stop_on_signals() -> threading.Event:
    """SIGTERM and SIGINT ask for a clean stop, which a frozen broker may delay but not prevent."""
    stopping = threading.Event()
    heard, wake = os.pipe()
    os.set_blocking(wake, False)
    # Python runs handlers on the main thread only, which may be deep in a call to the broker.
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        os.read(heard, 1)
        stopping.set()
        threading.Event().wait(STOP_SECONDS)
        from firstsight_worker.logs import log

        log.error("no clean stop in %d s; the next start resumes at the last commit", STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return stopping
