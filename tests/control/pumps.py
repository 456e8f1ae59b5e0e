"""A small stream whose messages have a key and a note, beside two features."""

import json

import firstsight
import numpy as np

from tests.waiting import wait_for

CENTRES = {"calm": (0, 0), "busy": (20, 0), "leak": (-5, 40), "fire": (60, 50), "odd": (-70, -60)}
NOTES = {
    "calm": "all is quiet here",
    "busy": "running at full load",
    "leak": "water on the <b>floor</b> again",
    "fire": "smoke from the motor",
    "odd": "nothing like the others",
}


class Pumps:
    """Sends rows of each kind to a rig's worker. Only `calm` and `busy` are trained."""

    def __init__(self, rig, partitions=1):
        self.rig, self.sent = rig, 0
        self.random = np.random.default_rng(0)
        rig.prepare(self.train(), partitions)

    def train(self):
        kinds = ["calm", "busy"] * 300
        flow, heat = self.draw(kinds).T
        return firstsight.Adaptive().fit({"flow": flow, "heat": heat}, kinds)

    def draw(self, kinds):
        noise = self.random.normal(size=(len(kinds), 2))
        return (np.array([CENTRES[kind] for kind in kinds]) + noise).round(2)

    def send(self, *kinds, times=1):
        """Returns the offsets that the rows get."""
        kinds, start = kinds * times, self.sent
        for kind, (flow, heat) in zip(kinds, self.draw(kinds).tolist(), strict=True):
            row = {"id": f"r{self.sent}", "flow": flow, "heat": heat, "note": NOTES[kind]}
            self._queue(json.dumps(row).encode(), f"pump-{kind}")
        self.producer.flush()
        return range(start, self.sent)

    def send_raw(self, value):
        self._queue(value, None)
        self.producer.flush()
        self.rig.wait_until_at(self.sent)
        return self.sent - 1

    def decide(self, kind):
        """The label that a few more rows of a kind mostly get."""
        offsets = self.send(kind, times=9)
        self.rig.wait_until_at(self.sent)
        labels = [each["label"] for each in self.rig.read("decisions") if each["offset"] in offsets]
        return max(labels, key=labels.count)

    def discover(self, kind):
        """Send rows of a new kind until they have a pattern, and return its name."""

        def found():
            self.send("calm", "busy", kind, times=400)
            return (label := self.decide(kind)).startswith("NP-") and label

        return wait_for(found, what=lambda: f"a pattern for {kind}")

    def _queue(self, value, key):
        if not self.sent:
            self.producer = self.rig.connection.producer()
        self.producer.produce(self.rig.topics.examples, value, key, 0)
        self.sent += 1
