"""What an algorithm supplies to the engine.

An algorithm is made from its settings, and never changes. All that it learns is in the `State`
that the engine hands it: the micro-clusters, and `state.own`, a dataclass of arrays of its choice.
The engine copies, saves and restores both.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from firstsight.engine.clusters import Clusters
from firstsight.engine.discovery import Draft, Findings
from firstsight.engine.space import Space
from firstsight.engine.state import Clock, State
from firstsight.numeric.kernel import Floats, Indices, Points
from firstsight.numeric.scaling import Scaling
from firstsight.report import TrainingReport
from firstsight.schema import Schema
from firstsight.storage import Arrays

PASSED_OVER = -(2**62)  # The code that `classify` gives an unknown row that is not to be kept.


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When an algorithm wants its periodic work, and how much it may keep."""

    # Discovery starts when the short-term memory holds `unknowns` rows, `fresh` of them new.
    unknowns: int
    fresh: int
    # The short-term memory holds at most `capacity` rows, each for at most `lifetime` more rows.
    capacity: int
    lifetime: int | None = None
    # `maintain` runs at each position that is a multiple of one of these.
    periods: tuple[int, ...]
    # The caps on micro-clusters that are awake and asleep, beyond those that eviction spares.
    max_clusters: int
    max_sleepers: int
    # A micro-cluster with no row for this long is reported asleep, even if it still answers.
    asleep_after: int | None = None


class TrainingSet(NamedTuple):
    """The labelled rows that `fit` was given."""

    X: Floats  # Encoded, and not yet scaled.
    codes: Indices  # Each row's class, from 1.
    rows: Indices  # Each row's number among all that were given.
    classes: list[str]
    schema: Schema


@dataclass
class Fitted[Own]:
    scaling: Scaling
    clusters: Clusters
    own: Own
    report: TrainingReport | None = None


class Verdicts(NamedTuple):
    """Where `classify` writes its answer for each row."""

    codes: Indices
    scores: Floats
    thresholds: Floats

    @classmethod
    def blank(cls, rows: int) -> Self:
        return cls(np.empty(rows, np.int64), np.empty(rows), np.empty(rows))


class Lesson(NamedTuple):
    """Rows with their true classes, in the order in which the labels came."""

    points: Points
    codes: Indices
    previous: Indices  # The class that an equal row was taught before, or `NO_LABEL`.


class Algorithm[Own](Protocol):
    """Four methods make an algorithm. The rest have defaults, which a subclass inherits."""

    layout: ClassVar[np.dtype[Any]]
    scaling_type: ClassVar[type[Scaling]] = Scaling
    scores_are_distances: ClassVar[bool] = True  # Otherwise a higher score is a better fit.
    own_type: type[Own]
    schedule: Schedule

    def fit(self, training: TrainingSet, rng: np.random.Generator) -> Fitted[Own]:
        """Choose a scaling, and summarise the training set in micro-clusters."""

    def classify(
        self, state: State[Own], points: Points, out: Verdicts, budget: int, learn: bool
    ) -> int:
        """Decide points in order, and return how many. Stop once `budget` of them were kept.

        A point is kept in the short-term memory if its code is `NO_LABEL`, or is negated. The first
        point is at `state.clock.position`. Without `learn`, decide them all and change nothing.
        """

    def discover(self, draft: Draft[Own]) -> None:
        """Look for patterns in a frozen copy of the state. This runs on another thread."""

    def maintain(self, state: State[Own], space: Space) -> None:
        """Do periodic work, such as putting idle micro-clusters to sleep."""

    def is_discovery_due(self, state: State[Own]) -> bool:
        """Asked wherever `classify` stops, unless a discovery is in flight."""
        schedule = self.schedule
        return len(state.memory) >= schedule.unknowns and state.clock.fresh >= schedule.fresh

    def conclude(self, state: State[Own], findings: Findings) -> None:
        """Bring `state.own` up to date with findings that have just taken effect."""

    def match(self, state: State[Own], theirs: Clusters, ours: Clusters) -> Indices:
        """For each of another shard's micro-clusters, one of ours for the same concept, or -1."""
        if not ours:
            return np.full(len(theirs), -1)
        which, distances = ours.nearest(theirs.centres)
        reach = np.maximum(theirs["radius"], ours["radius"][which])
        return np.where(distances <= reach, which, -1)

    def rebuild(
        self, state: State[Own], centres: Floats, radii: Floats, counts: Floats
    ) -> Clusters:
        """Micro-clusters in place of another model's, of which only this much carries over."""
        return Clusters.build(self.layout, centres, radius=radii, count=counts)

    def drift(self, state: State[Own]) -> Floats:
        """How far each trained class has moved, if that is known. At 1 it is reported."""
        return np.empty(0)

    def is_sound(self, state: State[Own]) -> bool:
        """Whether a `state.own` that came from a file has the shapes that the kernels trust."""
        return True

    def upgrade(self, clock: Clock, arrays: Arrays) -> Arrays:
        """A model's arrays in this algorithm's present layout, from those of format 1."""
        return arrays


@runtime_checkable
class Teachable[Own](Protocol):
    """An algorithm that learns from the true labels of rows."""

    def learn(self, state: State[Own], lesson: Lesson) -> None:
        """The result must not depend on how a sequence of labels is cut into lessons."""

    def ask(self, state: State[Own], count: int) -> Indices:
        """Up to `count` indices into the short-term memory, the most worth labelling first."""
