"""The engine: it holds an algorithm, keeps its clock and runs its discovery jobs.

Its output depends on the trained model and on the order of its inputs, and on nothing else.
"""

import hashlib
import time
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from firstsight import storage
from firstsight.engine import eviction
from firstsight.engine.codebook import NO_LABEL, Codebook
from firstsight.engine.discovery import Draft, Findings
from firstsight.engine.executors import InlineExecutor, ThreadExecutor, finish_before_fork
from firstsight.engine.memory import Memory
from firstsight.engine.profiles import Profiles
from firstsight.engine.protocol import PASSED_OVER, Algorithm, Fitted, TrainingSet, Verdicts
from firstsight.engine.result import Result
from firstsight.engine.settings import Settings
from firstsight.engine.space import Space
from firstsight.engine.state import Clock, State
from firstsight.engine.taught import TaughtRows
from firstsight.events import Event
from firstsight.labels import UNKNOWN
from firstsight.numeric.kernel import Floats, Indices, kernel

# A job that is due within this many rows at hand would be waited for at once. It then runs on the
# calling thread, where its data is already in the cache.
_SHORT_LAG = 1000


class Job(NamedTuple):
    """A discovery in flight, and the position at which it takes effect."""

    due: int
    future: Future[Findings]


@dataclass
class Engine:
    algorithm: Algorithm[Any]
    settings: Settings
    space: Space
    state: State[Any]
    job: Job | None = None
    executor: Executor = field(default_factory=ThreadExecutor)
    seconds_waited: float = 0.0  # By classification, for discovery.

    @classmethod
    def start(
        cls,
        algorithm: Algorithm[Any],
        settings: Settings,
        training: TrainingSet,
        fitted: Fitted[Any],
    ) -> Self:
        """An engine at position 0, with what the algorithm has learned from a training set."""
        schema, classes, clusters = training.schema, training.classes, fitted.clusters
        learned = storage.nest(scaling=vars(fitted.scaling), clusters=clusters.to_arrays())
        digest = hashlib.sha256(storage.pack([settings, schema, classes], learned))
        space = Space(digest.hexdigest()[:16], schema, fitted.scaling, algorithm.layout)
        nothing = clusters.take(np.empty(0, np.int64))
        state = State(
            clusters=nothing,
            sleepers=nothing.copy(),
            memory=Memory.empty(algorithm.schedule.capacity, space.width),
            codebook=Codebook([UNKNOWN, *classes], len(classes)),
            clock=Clock(trained_clusters=len(clusters)),
            own=fitted.own,
            profiles=Profiles.fit(training.X, training.codes, schema),
            taught=TaughtRows(schema.width),
        )
        state.add(clusters)
        return cls(algorithm, settings, space, state)

    def judge(self, X: Floats) -> Verdicts:
        """Decide encoded rows by the model as it stands, changing nothing."""
        out, step = Verdicts.blank(len(X)), self.space.stride
        for start in range(0, len(X), step):
            points = self.space.scaling.apply(X[start : start + step])
            part = Verdicts._make(column[start : start + step] for column in out)
            self.algorithm.classify(self.state, points, part, step + 1, False)
        return out

    def process(self, X: Floats, sources: Indices | None) -> Result:
        """Decide encoded rows in turn, learning as it goes."""
        state, clock, step = self.state, self.state.clock, self.space.stride
        runs, first = [], clock.position
        for start in range(0, len(X), step):
            points = self.space.scaling.apply(X[start : start + step])
            while len(points):
                allowed, budget = self._allowance(len(points))
                out = Verdicts.blank(allowed)
                rows = self.algorithm.classify(state, points[:allowed], out, budget, True)
                if rows < allowed:
                    out = Verdicts._make(column[:rows].copy() for column in out)
                runs.append((out, state.codebook.legend))
                if _keeps_any(out.codes):
                    kept, positions, origin = _take_kept(out.codes, clock.position)
                    origin = origin if sources is None else sources[positions - first]
                    state.memory.add(points[kept], positions, origin, out.scores[kept])
                    clock.fresh += len(kept)
                clock.position += rows
                points = points[rows:]
                self._run_due_work(len(points))
        return Result(runs, state.drain())

    def _allowance(self, rows: int) -> tuple[int, int]:
        """How many rows may come, and how many be kept, before something can fall due."""
        if rows == 1:  # Work falls due only between rows.
            return 1, 1
        schedule, clock = self.algorithm.schedule, self.state.clock
        for period in schedule.periods:
            rows = min(rows, period - clock.position % period)
        if self.job:
            return min(rows, self.job.due - clock.position), rows + 1
        return rows, max(
            1, schedule.unknowns - len(self.state.memory), schedule.fresh - clock.fresh
        )

    def _run_due_work(self, rows_at_hand: int) -> None:
        algorithm, state = self.algorithm, self.state
        schedule, position = algorithm.schedule, state.clock.position
        if schedule.lifetime:
            state.memory.expire(position - 1 - schedule.lifetime)
        if self.job and self.job.due == position:
            self.conclude()
        if not self.job and algorithm.is_discovery_due(state):
            self._start_discovery(rows_at_hand)
        for period in schedule.periods:
            if position % period == 0:
                algorithm.maintain(state, self.space)
                self.review()
                break

    def _start_discovery(self, rows_at_hand: int) -> None:
        state, lag = self.state, self.settings.discovery_lag
        due = state.clock.position + lag
        draft = Draft(state.copy(), self.settings.seed, due)

        def discover() -> Findings:
            self.algorithm.discover(draft)
            return draft.finish(self.space)

        state.clock.fresh, state.discovering = 0, True
        if isinstance(self.executor, ThreadExecutor) and lag <= min(rows_at_hand, _SHORT_LAG):
            began = time.perf_counter()
            self.job = Job(due, InlineExecutor().submit(discover))
            self.seconds_waited += time.perf_counter() - began
        else:
            self.job = Job(due, self.executor.submit(discover))
        finish_before_fork(self.job.future)
        if not lag:
            self.conclude()

    def pending(self) -> Findings | None:
        """What the discovery in flight has found. This waits for it if it is still running."""
        return self.job.future.result() if self.job else None

    def conclude(self) -> None:
        """Let the discovery in flight take effect now."""
        began = time.perf_counter()
        if findings := self.pending():
            self.seconds_waited += time.perf_counter() - began
            self.job, self.state.discovering = None, False
            findings.apply(self.state)
            self.algorithm.conclude(self.state, findings)
            self.review()

    def review(self) -> None:
        """Enforce the caps and report what slept or woke, after the micro-clusters have changed."""
        eviction.evict(self.state, self.algorithm.schedule)
        eviction.report_activity(self.state, self.algorithm.schedule)

    def reviewed(self) -> list[Event]:
        """`review`, and hand over the events since the last were handed over."""
        self.review()
        return self.state.drain()


@kernel
def _keeps_any(codes: Indices) -> bool:
    least = NO_LABEL + 1
    for i in range(len(codes)):
        least = min(least, codes[i])
    return least <= NO_LABEL


@kernel
def _take_kept(codes: Indices, position: int) -> tuple[Indices, Indices, Indices]:
    """The rows for the short-term memory, their positions, and sources that cite those positions.

    Negated codes are restored.
    """
    kept, count = np.empty(len(codes), np.int64), 0
    for at, code in enumerate(codes):
        if code == PASSED_OVER:
            codes[at] = NO_LABEL
        elif code <= NO_LABEL:
            kept[count] = at
            count += 1
    kept = kept[:count]
    sources = np.zeros((len(kept), 3), np.int64)
    positions = np.empty(len(kept), np.int64)
    for at, row in enumerate(kept):
        codes[row], positions[at] = -codes[row], position + row
        sources[at, 1], sources[at, 2] = position + row, -1
    return kept, positions, sources
