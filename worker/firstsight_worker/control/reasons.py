"""Why a row got its answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from firstsight import Contrast, Explanation, InputError
from firstsight.labels import UNKNOWN

from firstsight_worker.control.fleet import Fleet
from firstsight_worker.control.originals import Original
from firstsight_worker.control.places import Place
from firstsight_worker.control.sample import Example
from firstsight_worker.control.traffic import Decision
from firstsight_worker.display.wording import told_apart
from firstsight_worker.kafka.topics import partition_count


class Reason(msgspec.Struct, kw_only=True):
    row: str
    # These are the decision as it was published.
    label: str | None = None
    pattern: str | None = None
    score: float | None = None
    threshold: float | None = None
    # These come from the detector as it is now, since no earlier one is kept.
    label_now: str | None = None
    nearest: str | None = None
    features: tuple[Contrast, ...] = ()
    rejected: str | None = None
    example: Example | None = None  # None once the row has aged out of the input topic.

    @property
    def summary(self) -> str:
        if self.rejected:
            return f"It was rejected: {self.rejected}."
        if self.label is None:
            return "It has no decision: it is still waiting, or its decision has aged out."
        if self.label == UNKNOWN:
            verdict = "It was unknown: no class or pattern was near enough."
        else:
            through = f", as a row of {self.pattern}" if self.pattern else ""
            verdict = f"It was near enough to be called {self.label}{through}."
        if self.score is None or self.threshold is None:
            return verdict
        score, threshold = told_apart(self.score, self.threshold)
        return f"{verdict} Its score was {score}, against a threshold of {threshold}."

    @property
    def change(self) -> str | None:
        if self.label_now in (None, self.label):
            return None
        return f"The detector would now call it {self.label_now}."


def explain_row(fleet: Fleet, place: Place) -> Reason:
    topic = fleet.topics.examples
    if place.partition >= partition_count(fleet.connection, topic):
        raise InputError(f"{topic} has no partition {place.partition}")
    (reason,) = explain_rows(fleet, {place: fleet.decision(place)})
    if not reason.example and not reason.label:
        arrow = "" if place.row >= 0 else "; an Arrow row is PARTITION:OFFSET:INDEX"
        raise InputError(f"{topic} has no row {place}, or no longer has it{arrow}")
    return reason


def explain_rows(fleet: Fleet, decisions: Mapping[Place, Decision | None]) -> list[Reason]:
    reasons = {place: Reason(row=str(place)) for place in decisions}
    for place, decision in decisions.items():
        if decision:
            reason = reasons[place]
            reason.label, reason.pattern = decision.label, decision.pattern
            reason.score, reason.threshold = decision.score, decision.threshold
    by_shard: dict[int, list[Original]] = defaultdict(list)
    for original in fleet.originals(decisions):
        reason = reasons[original.place]
        reason.example = Example.of(original, fleet.detector().schema)
        if original.reject:
            reason.rejected = original.reject.detail
        else:
            by_shard[original.place.partition % len(fleet.shards)].append(original)
    for originals in by_shard.values():
        for original, found in zip(originals, _explained(fleet, originals), strict=True):
            reason = reasons[original.place]
            reason.features = found.features
            reason.nearest = found.nearest and _name_now(fleet, found.nearest)
            # A copy that is older than the decision says nothing of what has changed since.
            if reason.label is None or fleet.has_seen(original.place):
                reason.label_now = _name_now(fleet, found.label)
    return list(reasons.values())


def _explained(fleet: Fleet, originals: Sequence[Original]) -> Sequence[Explanation]:
    detector = fleet.detector(each.place for each in originals)
    return detector.explain_encoded(np.array([each.x for each in originals]))


def _name_now(fleet: Fleet, label: object) -> str:
    """A pattern may have been named or merged since the copy of the detector was made."""
    with fleet.catalogued() as catalogue:
        name, names = str(label), catalogue.history.current
        return names.label_of(name) or names.resolve(name)
