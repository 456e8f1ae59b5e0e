"""Apache Kafka from the jars on Maven Central: one node or several, all on loopback."""

import re
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.waiting import free_port, is_listening, wait_for

ROOT = Path(__file__).parents[1]
IMAGE = re.search(r"apache/kafka:\S+", (ROOT / "docker-compose.yml").read_text())[0]
VERSION = IMAGE.partition(":")[2]
CLUSTER_ID = "IOrOxnZvWo2QbmvU7ZBTCw"

# The quick compiler alone starts a node in half the time, and leaves the cores to the tests.
QUICK_START = ("-XX:TieredStopAtLevel=1",)

# These make a broker small, and change nothing that a client relies on.
SMALL = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "num.io.threads": 2,
    "num.network.threads": 2,
}
# The defaults ask for three brokers. With one, groups and transactions would never start.
ALONE = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}
REPLICATED = {"default.replication.factor": 3, "min.insync.replicas": 2}


class Unavailable(Exception):
    """This machine cannot run Apache Kafka from its jars. The message says why."""


def jars(version=VERSION, pom=ROOT / "tests/kafka.pom.xml"):
    """The class path of what a Maven project depends on. It is fetched once, into .venv."""
    if not shutil.which("java"):
        raise Unavailable("there is no Java")
    said = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    if not (found := re.search(r'version "(\d+)', said)) or int(found[1]) < 25:
        raise Unavailable("there is no Java 25 or later")
    folder = ROOT / ".venv/jars" / f"{pom.name.partition('.')[0]}-{version}"
    if not folder.exists():
        _fetch(pom, version, folder)
    return f"{folder}/*"


def _fetch(pom, version, folder):
    if not shutil.which("mvn"):
        raise Unavailable("there is no Maven")
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    options = ["-B", "-q", "-f", pom, f"-Dkafka.version={version}", f"-DoutputDirectory={draft}"]
    fetched = subprocess.run(
        ["mvn", *options, "dependency:copy-dependencies"], capture_output=True, text=True
    )
    try:
        if fetched.returncode:
            raise Unavailable(f"Maven failed: {(fetched.stdout + fetched.stderr)[:500]}")
        if not folder.exists():  # Another process may have been first.
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


class Node:
    """A server process, which keeps its port and its data when it is killed and started again."""

    def __init__(self, command, port, log):
        self.port, self.address = port, f"127.0.0.1:{port}"
        self._command, self._log = command, log

    def launch(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, cwd=ROOT, stdout=log, stderr=log)

    def wait_until_up(self):
        def settled():
            return is_listening(self.port) or self.process.poll() is not None

        wait_for(settled, 180, self._log.read_text)
        assert self.process.poll() is None, self._log.read_text()

    def start(self):
        self.launch()
        self.wait_until_up()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Nodes:
    """Server processes that are frozen, thawed, killed and started together."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.address = ",".join(node.address for node in nodes)
        self.settings = {}  # That its clients need.
        try:
            self.start()
        except BaseException:
            self.kill()
            raise

    def start(self):
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_up()

    def freeze(self):
        for node in self.nodes:
            node.freeze()

    def thaw(self):
        for node in self.nodes:
            node.thaw()

    def kill(self):
        for node in self.nodes:
            node.kill()

    close = kill


class Apache(Nodes):
    """`nodes[n]` is the broker with the id n, and is a controller too.

    `listeners` are further ones for a single node, each as name: (protocol, port, advertised port).
    """

    is_apache = True

    def __init__(self, folder, count=1, version=VERSION, config=(), listeners=(), jvm=QUICK_START):
        self.title = f"Apache Kafka {version}, from Maven's jars"
        self._java = ["java", *jvm, "-XX:+UseSerialGC", "-Xmx768m", "-cp", jars(version)]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        self._folder, self._listeners = Path(folder), dict(listeners)
        self._controllers = [free_port() for _ in range(count)]
        self._config = SMALL | (ALONE if count == 1 else REPLICATED) | dict(config)
        self._folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:
            super().__init__(list(pool.map(self._format, range(count))))

    def data(self, number):
        """The folder in which a node keeps its topics."""
        return self._folder / f"data-{number}"

    def _format(self, number):
        port, controller = free_port(), self._controllers[number]
        served = {"PLAINTEXT": ("PLAINTEXT", port, port), **self._listeners}
        every = served | {"CONTROLLER": ("PLAINTEXT", controller, controller)}
        config = {
            "node.id": number,
            "process.roles": "broker,controller",
            "log.dirs": self.data(number),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(
                f"{n}@127.0.0.1:{at}" for n, at in enumerate(self._controllers)
            ),
            "listeners": ",".join(f"{n}://127.0.0.1:{at}" for n, (_, at, _) in every.items()),
            "advertised.listeners": ",".join(
                f"{n}://127.0.0.1:{at}" for n, (_, _, at) in served.items()
            ),
            "listener.security.protocol.map": ",".join(
                f"{n}:{protocol}" for n, (protocol, _, _) in every.items()
            ),
        } | self._config
        path = self._folder / f"server-{number}.properties"
        path.write_text("".join(f"{k}={v}\n" for k, v in config.items() if v is not None))
        tool = [*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", path]
        formatted = subprocess.run(tool, capture_output=True, text=True)
        assert formatted.returncode == 0, formatted.stdout + formatted.stderr
        return Node([*self._java, "kafka.Kafka", path], port, self._folder / f"log-{number}")

    def start(self):
        """A node listens before it has joined the cluster, so wait until all are listed."""
        super().start()
        wait_until_serving(self.address, len(self.nodes))


def wait_until_serving(address, brokers=1):
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})

    def serving():
        with suppress(KafkaException):
            return len(admin.list_topics(timeout=2).brokers) == brokers

    wait_for(serving, 180)
