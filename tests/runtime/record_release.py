"""Records the topics that a release leaves behind, for the upgrade tests.

    python -m tests.runtime.record_release BROKER COMMAND tests/runtime/released/0.2.0 [OPTION ...]

COMMAND is that release's `firstsight`. It runs with the options on three partitions, and is stopped
or killed.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from firstsight_worker.kafka.topics import ensure

from tests.brokers import Broker, wait_for
from tests.rig import Rig, messages
from tests.streams import blobs

ROLES = "examples", "decisions", "patterns", "labels", "state"


def spell(classes, rows, seed):
    X, y = blobs((classes, rows), seed=seed)
    return messages(X.round(2), y)


def record(rig, command, options, ending):
    X, y = blobs(("ab", 600), seed=99)
    training = rig.folder / "train.jsonl"
    training.write_bytes(b"\n".join(messages(X, y)))
    subprocess.run([*command, "train", training, "--out", rig.model_path], check=True)
    ensure(rig.connection, rig.topics, "examples", 3)
    worker = rig.process(*options, command=command).ready()
    for partition in range(3):
        rig.send([*spell("abc", 400, partition), b"not an example"], partition)
    wait_for(lambda: {event["partition"] for event in rig.events("new", "merged")})
    rig.send(
        [json.dumps({"pattern": rig.events("new")[0]["pattern"], "class": "scan"}).encode()],
        role="labels",
    )
    rig.tell({"partition": 1, "offset": 0, "class": blobs(("abc", 400), seed=1)[1][0]})
    wait_for(lambda: rig.probe("c", range(3)) == {("scan", "known")})
    found = len(rig.events("new"))
    rig.send(spell("ab", 50, 3), 0)
    rig.send(spell("abd", 400, 4), 2)
    wait_for(lambda: len(rig.events("new")) > found)
    worker.stop() if ending == "stopped" else worker.close()

    topics = {role: rig.records(role) for role in ROLES}
    topics["state"] = list({(r.partition(), r.key()): r for r in topics["state"]}.values())
    return {
        "name": rig.name,
        "model": _text(rig.model_path.read_bytes()),
        "topics": {
            role: [
                [r.partition(), r.offset(), r.timestamp()[1], _text(r.key()), _text(r.value())]
                for r in sorted(records, key=lambda r: r.offset())
            ]
            for role, records in topics.items()
        },
    }


def _text(data):
    return data and data.decode("latin-1")


if __name__ == "__main__":
    address, command, prefix, *options = sys.argv[1:]
    for ending in ("stopped", "killed"):
        with tempfile.TemporaryDirectory() as folder, Rig(Broker(address), Path(folder)) as rig:
            recording = record(rig, [command], options, ending)
        Path(f"{prefix}-{ending}.json.gz").write_bytes(
            gzip.compress(json.dumps(recording).encode())
        )
