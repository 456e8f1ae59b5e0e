"""`adaptive`: micro-clusters that follow their rows, and a neighbour graph that finds new ones."""

from typing import Any

import numpy as np

from firstsight.algorithms.adaptive import (
    classifier,
    drift,
    following,
    graph,
    ground,
    intake,
    migration,
    teaching,
)
from firstsight.algorithms.adaptive.constants import BATCH, CLUSTERS, RECENT_NODES
from firstsight.algorithms.adaptive.discovery import Discovery
from firstsight.algorithms.adaptive.records import (
    LAYOUT,
    SAMPLER,
    AdaptiveSettings,
    Graph,
    Own,
    State,
    Thresholds,
)
from firstsight.algorithms.adaptive.scaling import LearnedScaling
from firstsight.algorithms.adaptive.training import train
from firstsight.engine import (
    Algorithm,
    Clusters,
    Draft,
    Findings,
    Fitted,
    Lesson,
    Schedule,
    Space,
    TrainingSet,
    Verdicts,
)
from firstsight.engine.state import Clock
from firstsight.errors import InputError
from firstsight.estimator import Detector
from firstsight.numeric.distance import WIDTH
from firstsight.numeric.kernel import Floats, Indices, Points
from firstsight.storage import Arrays

_ASLEEP_AFTER = 10_000  # A label with no row for this long is reported asleep. It still answers.
_PERIOD = 4096  # Rows between checks for drift and sleep.
_KEPT, _SURGE, _STRIDE = map((SAMPLER.names or ()).index, ("kept", "surge", "stride"))


class AdaptiveAlgorithm(Algorithm[Own]):
    scaling_type = LearnedScaling
    layout = LAYOUT
    own_type = Own

    def __init__(self, settings: AdaptiveSettings) -> None:
        self.settings, least = settings, settings.min_pattern
        self._room, self._batch = max(RECENT_NODES, 4 * least), max(BATCH, least)
        self.schedule = Schedule(
            unknowns=0,
            fresh=0,
            capacity=2 * self._room,
            periods=(_PERIOD,),
            max_clusters=CLUSTERS,
            max_sleepers=0,
            asleep_after=_ASLEEP_AFTER,
        )

    def fit(self, training: TrainingSet, rng: np.random.Generator) -> Fitted[Own]:
        return train(training, self.settings.sensitivity, rng)

    def classify(
        self, state: State, points: Points, out: Verdicts, budget: int, learn: bool
    ) -> int:
        own = state.own
        if learn and (velocities := following.velocities_of(state)) is not own.velocities:
            own.velocities, own.ids = velocities, state.clusters["id"].copy()
        batch, alarm = float(self._batch), float(self.settings.min_pattern)
        if state.discovering:
            batch = alarm = np.inf
        return classifier.classify(
            points, *state.clusters.buffers, own.velocities, own.homes, own.pulls, own.measures,
            own.sampler, own.trail, own.until, state.clock.position, learn,
            self.settings.follow_drift, batch, alarm, *out,
        )  # fmt: skip

    def is_discovery_due(self, state: State) -> bool:
        sampler = state.own.sampler
        return bool(sampler[_SURGE] >= self.settings.min_pattern or sampler[_KEPT] >= self._batch)

    def discover(self, draft: Draft[Own]) -> None:
        state = draft.state
        view = graph.update(state, self._room)
        new, stale = ground.survey(state, view)
        Discovery(draft, self.settings, view, new).run()
        # A row's score becomes the nearest that the model has been to it, so that drift shows.
        scores = np.full(len(view.rows), np.inf)
        scores[new.members], scores[stale] = new.distances, -np.inf
        draft.notes = view.graph._asdict() | {"scores": scores}

    def conclude(self, state: State, findings: Findings) -> None:
        """Take over the job's graph, and thin the memory to its nodes and the newest rows."""
        own, memory, notes = state.own, state.memory, findings.notes
        if notes:  # A job from a model of format 1 has none.
            linked = Graph(*(notes[name] for name in Graph._fields))
            if not linked.is_sound(len(own.anchors)):
                raise InputError("the model is damaged: its graph is inconsistent")
            own.nodes, own.nearest, own.squares = linked
            places = memory.find(linked.records["position"].astype(np.int64))
            rows = places[places >= 0]
            memory.scores[rows] = np.minimum(memory.scores[rows], notes["scores"][places >= 0])
            is_kept = np.arange(len(memory)) >= len(memory) - teaching.CANDIDATES
            is_newer = memory.positions > linked.records["seen"].max(initial=-1)
            is_kept[rows] = memory.scores[rows] >= 0
            memory.keep(np.flatnonzero(is_kept | is_newer), spare=2 * self._batch)
            stride = intake.next_stride(state.clock.position, linked.records)
            own.sampler[_STRIDE] = max(stride / own.thresholds.run, 1)
        own.sampler[_KEPT] = own.sampler[_SURGE] = 0

    def maintain(self, state: State, space: Space) -> None:
        drift.report(state, space)

    def drift(self, state: State) -> Floats:
        return drift.measure(state)

    def learn(self, state: State, lesson: Lesson) -> None:
        teaching.learn(state, lesson)

    def ask(self, state: State, count: int) -> Indices:
        return teaching.ask(state, count)

    def match(self, state: State, theirs: Clusters, ours: Clusters) -> Indices:
        """Two micro-clusters match within three deviations, beyond the error in their centres."""
        limits, (which, distances) = state.own.thresholds, ours.nearest(theirs.centres)
        errors = 1 / np.maximum(theirs["count"], 1) + 1 / np.maximum(ours["count"][which], 1)
        within = 9 * limits.deviation_squared + 2 * errors * limits.variance
        return np.where(distances**2 <= within, which, -1)

    def rebuild(self, state: State, centres: Floats, radii: Floats, counts: Floats) -> Clusters:
        radii = np.maximum(radii, np.sqrt(state.own.thresholds.variance))
        return Clusters.build(LAYOUT, centres, radius=radii, count=counts, support=1)

    def is_sound(self, state: State) -> bool:
        own, width = state.own, state.clusters.centres.shape[1]
        trained, anchors = len(own.homes), own.anchors
        expected: tuple[tuple[Any, Any, Any], ...] = (
            (own.measures, (len(Thresholds._fields),), np.float64),
            (own.sampler, (SAMPLER.itemsize // 8,), np.float64),
            (own.homes, (trained, width), np.float64),
            (own.reference, (len(anchors), width), np.float32),
            (anchors, (len(anchors),), np.int64),
            (own.velocities, (len(own.ids), width), np.float32),
            (own.ids, (len(own.ids),), np.int64),
            (own.pulls, (max(len(own.pulls), 1), width + 1), np.float64),
            (own.trail, (1, width, WIDTH), np.float32),
            (own.until, (WIDTH,), np.int64),
            (own.reported, (state.codebook.trained,), np.float64),
        )
        return (
            all((a.shape, a.dtype) == (shape, dtype) for a, shape, dtype in expected)
            and trained <= len(state.clusters) > 0 < len(own.ids)
            and own.graph.is_sound(len(anchors))
            and bool(((anchors >= 0) & (anchors < trained)).all())
            and bool(np.isfinite(own.measures).all() and np.isfinite(own.sampler).all())
        )

    def upgrade(self, clock: Clock, arrays: Arrays) -> Arrays:
        return migration.upgrade(clock, arrays)


class Adaptive(Detector[AdaptiveSettings]):
    """The default detector, which takes its thresholds from held-out training rows.

    Each class is covered with micro-clusters that follow their rows. A row takes the label of the
    likeliest one that reaches it, or is `unknown`. Discovery links recent rows and training rows in
    a graph of neighbours, where a community with few training rows extends a label close by or
    starts a pattern. docs/adaptive.md has the rest.

    `sensitivity` multiplies the 2% of ordinary rows that may be unknown. `min_pattern` is the
    fewest rows that can start a pattern. `follow_drift=False` holds the trained classes still.

    >>> model = Adaptive().fit([[0.0], [0.1], [9.0], [9.1]], ["low", "low", "high", "high"])
    >>> labels = model.process([[9.0]] + [[4.0]] * 50).labels
    >>> labels[[0, 1, -1]].tolist()
    ['high', 'unknown', 'NP-1']
    """

    name = "adaptive"
    settings_type = AdaptiveSettings
    algorithm_type = AdaptiveAlgorithm
