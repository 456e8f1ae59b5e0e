"""All that a detector has learned."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np

from firstsight.engine.clusters import Clusters
from firstsight.engine.codebook import Codebook
from firstsight.engine.memory import Memory
from firstsight.engine.profiles import Profiles
from firstsight.engine.taught import TaughtRows
from firstsight.events import Event, EventType
from firstsight.names import Names, rank
from firstsight.numeric.kernel import Indices, Mask

MAX_CITED = 10_000  # Rows that one event names.


class Clock(msgspec.Struct):
    """The counters. Time is `position`, the number of rows seen."""

    position: int = 0
    fresh: int = 0  # Rows kept in the short-term memory since discovery last started.
    events: int = 0
    clusters: int = 0  # The highest id that a micro-cluster has had.
    trained_clusters: int = 0
    shard: int = 0
    epoch: int = 0
    generation: int = 0  # Rises whenever event ids could otherwise repeat.

    def event(
        self, suffix: str, type: EventType, pattern: str, sources: Indices | None, **details: Any
    ) -> Event:
        """An event of this shard, which cites the rows that came from `sources`."""
        fields: dict[str, Any] = {"position": self.position, "partition": self.shard} | details
        if sources is not None and (cited := sources[:MAX_CITED].tolist()):
            fields["partition"] = partition = cited[0][0]
            fields["rows"] = tuple(tuple(row if row[2] >= 0 else row[:2]) for row in cited)
            fields["offsets"] = tuple(sorted({row[1] for row in cited if row[0] == partition}))
        id = f"p{self.shard}-g{self.generation}-{suffix}"
        return Event(
            id=id, type=type, pattern=pattern, shard=self.shard, epoch=self.epoch, **fields
        )


@dataclass
class State[Own]:
    clusters: Clusters  # The micro-clusters that classify.
    sleepers: Clusters  # The micro-clusters that only discovery consults.
    memory: Memory
    codebook: Codebook
    clock: Clock
    own: Own
    profiles: Profiles
    taught: TaughtRows
    discovering: bool = False  # Whether a discovery has started, and has yet to take effect.
    outbox: list[Event] = field(default_factory=list)

    @property
    def names(self) -> Names:
        return self.codebook.names

    def copy(self) -> Self:
        """A frozen copy for a discovery job, which must not read `taught`."""
        own = type(self.own)(**{name: array.copy() for name, array in vars(self.own).items()})
        return replace(
            self,
            clusters=self.clusters.copy(),
            sleepers=self.sleepers.copy(),
            memory=self.memory.copy(),
            codebook=self.codebook.copy(),
            clock=copy.copy(self.clock),
            own=own,
            outbox=[],
        )

    # Events.

    def emit(
        self, type: EventType, pattern: str, sources: Indices | None = None, **details: Any
    ) -> None:
        self.clock.events += 1
        self.publish(self.clock.event(f"e{self.clock.events}", type, pattern, sources, **details))

    def publish(self, event: Event) -> None:
        self.record(event)
        self.outbox.append(event)

    def record(self, event: Event) -> None:
        """Fold an event, of this shard or another, into the names."""
        self.names.apply(event)
        if event.type in ("labelled", "merged", "unmerged"):
            self.codebook.refresh()

    def drain(self) -> list[Event]:
        events, self.outbox = self.outbox, []
        return events

    def propose_merge(self, a: str, b: str) -> None:
        """Merge two labels, unless they are one, go by two classes or were unmerged."""
        if self.names.may_merge(a, b):
            older, younger = sorted(map(self.names.resolve, (a, b)), key=rank)
            self.emit("merged", younger, into=older)

    # Micro-clusters.

    def everything(self) -> Clusters:
        return Clusters.join(self.clusters, self.sleepers)

    def add(self, clusters: Clusters) -> None:
        """Take micro-clusters in, giving them their ids and the present time."""
        if clusters:
            clusters["id"][:] = self.clock.clusters + 1 + np.arange(len(clusters))
            clusters["last_seen"][:] = self.clock.position
            self.clock.clusters += len(clusters)
            self.clusters = Clusters.join(self.clusters, clusters)

    def sleep(self, which: Mask) -> None:
        if which.any():
            self.sleepers = Clusters.join(self.sleepers, self.clusters.take(which))
            self.clusters = self.clusters.take(~which)

    def wake(self, ids: Indices) -> None:
        if len(ids):
            which = np.isin(self.sleepers["id"], ids)
            self.sleepers["last_seen"][which] = self.clock.position
            self.clusters = Clusters.join(self.clusters, self.sleepers.take(which))
            self.sleepers = self.sleepers.take(~which)

    def remove(self, ids: Indices) -> None:
        if len(ids):
            self.clusters = self.clusters.take(~np.isin(self.clusters["id"], ids))
            self.sleepers = self.sleepers.take(~np.isin(self.sleepers["id"], ids))
