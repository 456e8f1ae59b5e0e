"""The brokers that tests run on. A stand-in's quirks are declared here, and nowhere else.

Each has an `address`, the `settings` that its clients need, a `title` and `is_apache`. One that
`start_best` gives can also `freeze`, `thaw`, `kill`, `start` again and `close`.
"""

import os
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from firstsight_worker.demo import embedded_broker

from tests import apache
from tests.waiting import free_port, wait_for

__all__ = ["Broker", "Container", "Embedded", "Noida", "free_port", "start_best", "wait_for"]


@dataclass
class Broker:
    """One that is already running."""

    address: str
    settings: dict = field(default_factory=dict)
    title: str = "the cluster in FIRSTSIGHT_TEST_BROKERS"
    is_apache: bool = True


class Container(Broker):
    """Apache Kafka's own image, as Compose runs it."""

    def __init__(self):
        from testcontainers.core.container import DockerContainer

        port = free_port()
        super().__init__(f"127.0.0.1:{port}", title=f"{apache.IMAGE}, in a container")
        config = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": "1@localhost:9093",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INNER",
            "listeners": "HOST://:9092,INNER://localhost:19092,CONTROLLER://localhost:9093",
            "advertised.listeners": f"HOST://{self.address},INNER://localhost:19092",
            "listener.security.protocol.map": "HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT",
        }
        self._container = DockerContainer(apache.IMAGE).with_bind_ports(9092, ("127.0.0.1", port))
        for key, value in (apache.SMALL | apache.ALONE | config).items():
            self._container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
        self._docker = self._container.start().get_wrapped_container()
        apache.wait_until_serving(self.address)

    def freeze(self):
        self._docker.pause()

    def thaw(self):
        self._docker.reload()
        if self._docker.status == "paused":
            self._docker.unpause()

    def kill(self):
        self._docker.kill()
        self._docker.wait()

    def start(self):
        self._docker.start()
        apache.wait_until_serving(self.address)

    def close(self):
        self._container.stop()


class Noida(apache.Nodes):
    """Has transactions, fencing and compaction. It evicts no dead member of a group."""

    title, is_apache = "the stand-ins noida-db and librdkafka's built-in cluster", False

    def __init__(self, folder):
        import noida_db

        folder.mkdir(parents=True, exist_ok=True)
        program, port = Path(noida_db.__file__).with_name("noida-db"), free_port()
        options = ["--only", "kafka", "--host", "127.0.0.1", "--kafka-port", str(port)]
        command = [program, "start", *options, "--data-dir", folder / "data"]
        super().__init__([apache.Node(command, port, folder / "log")])


class Embedded(Broker):
    """Evicts dead members and has cooperative rebalances. It neither fences nor hides aborts."""

    def __init__(self):
        self.host, address = embedded_broker()
        super().__init__(address, {"fetch.wait.max.ms": "10"}, Noida.title, is_apache=False)


@cache
def docker_answers():
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except OSError, subprocess.TimeoutExpired:
        return False


def start_best(folder):
    """Apache Kafka in a container, or else from its jars, or else a stand-in."""
    if os.environ.get("FIRSTSIGHT_TEST_STAND_INS"):
        return Noida(folder)
    if docker_answers():
        return Container()
    try:
        return apache.Apache(folder)
    except apache.Unavailable as reason:
        if os.environ.get("CI") == "true":
            raise
        broker = Noida(folder)
        broker.title += f", not Apache Kafka: Docker does not answer, and {reason}"
        return broker
