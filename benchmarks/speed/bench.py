"""What the sections share: the streams, the broker, the peers, a stopwatch and tables."""

import subprocess
import sys
import tempfile
import textwrap
import time
import venv
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, cached_property
from itertools import cycle, islice
from pathlib import Path

import firstsight
import numpy as np
from firstsight import InlineExecutor
from firstsight_worker.formats.files import Columns, read_stream, read_training
from firstsight_worker.kafka.replay import replay
from firstsight_worker.kafka.topics import ensure
from firstsight_worker.offline.evaluation import Candidate

from tests import apache
from tests.link import Link
from tests.rig import Rig

DEFAULT = firstsight.DEFAULT
SPECS = (*firstsight.DETECTORS, "minas:preset=s1")
PEERS = {
    "streamndr": ["streamndr==0.2.0", "river==0.27.0", "typing_extensions"],
    "quix": ["quixstreams~=3.28.0"],
}
SCRIPTS = Path(__file__).parents[1] / "peers"


class Stream:
    """A folder of streams/."""

    def __init__(self, folder):
        self.name = folder.name
        self.train_path, self.path = folder / "train.csv.gz", folder / "stream.csv.gz"

    @cached_property
    def training(self):
        return read_training(self.train_path, Columns())

    @cached_property
    def X(self):
        chunks = read_stream(self.path, self.training.schema, Columns())
        return np.vstack([chunk.X for chunk in chunks])

    def trained(self, spec=DEFAULT):
        return Candidate.parse(spec, {}).fit(self.training)

    @cached_property
    def model(self):
        return self.trained()


class Bench(ExitStack):
    def __init__(self, streams, name, peers):
        super().__init__()
        self.streams, self.stream, self._peers = streams, Stream(streams / name), peers
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.link = Link()
        self._messages, self._backlogs = {}, {}

    @cached_property
    def broker(self):
        broker = apache.Apache(self.scratch / "kafka", listeners=self.link.listeners, jvm=())
        return self.enter_context(closing(broker))

    @contextmanager
    def rig(self, examples=None, partitions=1, stream=None, outputs=None):
        """Topics of its own, apart from `examples` if that names one.

        The decisions topic has `outputs` partitions, or else as many as the input.
        """
        with Rig(self.broker, Path(tempfile.mkdtemp(dir=self.scratch))) as rig:
            rig.topics = replace(rig.topics, examples=examples or rig.topics.examples)
            ensure(rig.connection, rig.topics, "decisions", outputs or partitions)
            yield rig.prepare((stream or self.stream).model, partitions)

    def messages(self, *options, stream=None, flat=False):
        """A stream's messages as `firstsight replay` makes them with these options."""
        stream = stream or self.stream
        if (key := (stream.name, options, flat)) not in self._messages:
            with self.rig(stream=stream) as rig:
                arrays = () if flat else ("--model", rig.model_path)
                succeeded(rig.cli("replay", stream.path, *arrays, *options))
                self._messages[key] = [record.value() for record in rig.records("examples")]
        return self._messages[key]

    def backlog(self, values, count, partitions=1):
        """The name of a topic that holds at least `count` of these messages, in a cycle."""
        topic, held = self._backlogs.get((id(values), partitions), (None, 0))
        if held < count:
            with self.rig(topic, partitions) as rig:
                send(rig, list(islice(cycle(values), held, count)), partitions)
            topic = rig.topics.examples
            self._backlogs[id(values), partitions] = topic, count
        return topic

    def peer(self, name):
        """The Python of a peer's environment."""
        return _installed(self._peers.resolve() / name)

    @cached_property
    def peers(self):
        """The command of each peer that passes JSON through, less its brokers and two topics."""
        jars = apache.jars(pom=SCRIPTS / "streams.pom.xml")
        java = ["java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars]
        return {
            "The bare loop": [sys.executable, SCRIPTS / "orjson_loop.py"],
            "Kafka Streams": [*java, SCRIPTS / "PassThrough.java"],
            "Quix Streams": [self.peer("quix"), SCRIPTS / "quix_passthrough.py"],
        }


@cache
def _installed(folder):
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[folder.name]], check=True)
    return python


def succeeded(command):
    assert command.returncode == 0, command.stderr
    return command.stdout


def send(rig, values, partitions=1, rate=None):
    list(replay(rig.connection, rig.topics, [values], partitions, rate))


def cpu_seconds(work, repeats=3):
    """The least of several runs, since noise only ever adds."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def feed(model, X, batch):
    """`X` is encoded, so it is wider than what `process` takes if there are categories."""
    process = model.process if X.shape[1] == model.n_features_in_ else model.process_encoded
    for start in range(0, len(X), batch):
        process(X[start : start + batch])


def copy_of(model):
    """It discovers on the caller's thread."""
    copy = firstsight.from_bytes(model.to_bytes())
    copy.executor = InlineExecutor()
    return copy


def process_rate(model, X, batch=1000, repeats=3):
    """Rows per CPU second through fresh copies of a model, discovery included."""
    copies = [copy_of(model) for _ in range(repeats)]
    return len(X) / cpu_seconds(lambda: feed(copies.pop(), X, batch), repeats)


def header(*titles):
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def note(text):
    print("\n" + textwrap.fill(text, 100))


def rate(value):
    """To three figures, which is already more than repeats."""
    return f"{float(f'{value:.3g}'):,.0f}"
