"""Discovery that is asynchronous yet deterministic.

A job works on a `Draft`, a frozen copy of the state, and returns `Findings`: the edits to make,
and the events that report them. The engine applies them at a position fixed when the job starts,
so how long the job takes changes nothing but the waiting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from firstsight import storage
from firstsight.engine.clusters import Clusters
from firstsight.engine.explanation import Describer, centre_of
from firstsight.engine.space import Space
from firstsight.engine.state import State
from firstsight.events import Event, EventType, fingerprint
from firstsight.names import kind_of, minted
from firstsight.numeric.kernel import Indices

_NONE = np.empty(0, np.int64)


class Outcome(msgspec.Struct):
    """The part of `Findings` that is not arrays."""

    labels: list[str]  # The name of each added micro-cluster's label.
    serial: int
    events: list[Event]
    merges: list[tuple[str, str]] = []  # Pairs of patterns that have proved to be one.


@dataclass
class Findings:
    """Edits by name and id, which still hold though the model has moved on meanwhile."""

    outcome: Outcome
    added: Clusters
    woken: Indices
    explained: Indices  # The positions of the rows that leave the short-term memory.
    sources: Indices  # Where each explained row came from.
    owners: Indices  # Which added micro-cluster explains each of those rows.
    removed: Indices = field(default_factory=_NONE.copy)  # The ids of micro-clusters to drop.
    notes: storage.Arrays = field(default_factory=dict)  # For the algorithm's `conclude`.

    def apply(self, state: State[Any]) -> None:
        codebook, outcome = state.codebook, self.outcome
        state.names.serial = max(state.names.serial, outcome.serial)
        self.added["label"][:] = [codebook.code(name) for name in outcome.labels]
        state.wake(self.woken)
        state.remove(self.removed)
        state.add(self.added)
        state.memory.discard(self.explained)
        reported = {event.pattern for event in outcome.events}
        codebook.asleep = [name for name in codebook.asleep if name not in reported]
        for event in outcome.events:
            state.publish(event)
        for pair in outcome.merges:
            state.propose_merge(*pair)

    def to_arrays(self) -> storage.Arrays:
        edits = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return storage.nest(added=self.added.to_arrays(), edits=edits, notes=self.notes)

    @classmethod
    def from_arrays(cls, outcome: Outcome, space: Space, arrays: storage.Arrays) -> Self:
        added = space.clusters(storage.group(arrays, "added"))
        return cls(
            outcome, added, **storage.group(arrays, "edits"), notes=storage.group(arrays, "notes")
        )


class Draft[Own]:
    """What a discovery rule reads, and where it writes down what it finds.

    `state` is a private copy. Only `new_pattern` changes it; other edits are recorded.
    """

    def __init__(self, state: State[Own], seed: int, due: int) -> None:
        self.state = state
        self.rng = np.random.default_rng([seed, state.clock.position])
        self._due = due
        self._minted: list[str] = []
        self._describer: Describer | None = None  # Made for the first new pattern, and shared.
        self._added = [state.clusters.take(_NONE)]
        self._members: list[Indices] = []
        self._woken: list[int] = []
        self._removed = [_NONE]
        self._merges: list[tuple[str, str]] = []
        self.notes: storage.Arrays = {}
        self.keeps_members = False  # Whether explained rows stay in the short-term memory.

    def new_pattern(self) -> int:
        """Mint a name, and return its code."""
        self.state.names.serial += 1
        self._minted.append(minted("NP", self.state.names.serial, self.state.clock.shard))
        return self.state.codebook.code(self._minted[-1])

    def add(self, clusters: Clusters, members: Sequence[Indices]) -> None:
        """Add labelled micro-clusters. `members` indexes the kept rows that each one explains."""
        self._members += members
        self._added.append(clusters)

    def wake(self, cluster_id: int) -> None:
        self._woken.append(cluster_id)

    def remove(self, cluster_ids: Indices) -> None:
        self._removed.append(cluster_ids)

    def merge(self, a: int, b: int) -> None:
        """Propose that the patterns with these codes be merged."""
        self._merges.append((self.state.codebook.labels[a], self.state.codebook.labels[b]))

    def finish(self, space: Space) -> Findings:
        state, added = self.state, Clusters.join(*self._added)
        members = np.concatenate([_NONE, *self._members])
        owners = np.repeat(np.arange(len(added)), [len(indices) for indices in self._members])
        labels = [state.codebook.labels[code] for code in added["label"].tolist()]
        origins = state.codebook.legend.origins[added["label"]]
        events = [
            self._event(
                index, name, added.take(origins == name), members[origins[owners] == name], space
            )
            for index, name in enumerate(dict.fromkeys(origins))
        ]
        if self.keeps_members:
            members = owners = _NONE
        return Findings(
            Outcome(labels, state.names.serial, events, self._merges),
            added,
            np.array(self._woken, np.int64),
            state.memory.positions[members],
            state.memory.sources[members],
            owners,
            np.concatenate(self._removed),
            self.notes,
        )

    def _event(
        self, index: int, name: str, clusters: Clusters, members: Indices, space: Space
    ) -> Event:
        """Report a label that grew. A new pattern's event cites its most typical rows first."""
        state, sources = self.state, None
        type: EventType = "recurred" if name in state.codebook.asleep else "extended"
        details: dict[str, Any] = {"position": self._due, "size": len(members)}
        if kind_of(name) == "pattern":
            details["summary"] = space.summarise(clusters)
        if name in self._minted:
            type = "new"
            self._describer = self._describer or Describer(state, space)
            details |= self._describer.pattern(clusters)
            details["fingerprint"] = fingerprint(details["centre"])
            gaps = np.square(state.memory.points[members] - centre_of(clusters)).sum(axis=1)
            sources = state.memory.sources[members[np.argsort(gaps, kind="stable")]]
        return state.clock.event(f"d{state.clock.position}-{index}", type, name, sources, **details)
