"""The default detector's settings, and what it keeps beside the engine's micro-clusters."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from firstsight import engine
from firstsight.algorithms.adaptive.constants import NEIGHBOURS
from firstsight.numeric.distance import WIDTH
from firstsight.numeric.kernel import Floats, Indices, Points, Records


class AdaptiveSettings(engine.Settings, frozen=True):
    sensitivity: Annotated[float, Meta(ge=0.25, le=4)] = 1.0
    min_pattern: Annotated[int, Meta(ge=4, le=1000)] = 12
    follow_drift: bool = True
    discovery_lag: Annotated[int, Meta(ge=0, le=1_000_000)] = 20


# A micro-cluster's `radius` is the root mean square distance from its centre to its rows.
LAYOUT = engine.layout(
    traffic="f8",  # Its recent share of the stream.
    fresh="f8",  # The traffic since `traffic` was last brought up to date.
    peak="f8",  # The most traffic that it has had of late.
    support="f8",  # The weight of the labelled rows that agree with its label.
    part="i8",  # From 1, the connected part of a trained class that it moves with. Or else 0.
    share="f8",  # Its share of its class in training.
    last_typical="i8",  # The position of its last row that was nearer than most held-out rows.
    has_left="i8",  # Above 0 if it is trained, and has drifted out of reach of where it began.
)


class Thresholds(NamedTuple):
    """What training measured. The first four are squared distances over a squared radius."""

    doubt: float  # Half of the held-out rows were farther than this.
    reach: float  # A row farther than this is unknown.
    far: float  # A row farther than this is no part of a class's tail.
    inside: float  # A row this near to a trained micro-cluster is never on new ground.
    variance: float  # A typical micro-cluster's squared radius.
    dimension: float  # How many directions share that variance.
    extent: float  # The variance of the centres in a connected part of a class.
    class_variance: float  # The variance of the rows of a whole class.
    pace: float  # The share of the way to a row that a lone, busy micro-cluster moves.
    step: float = 0  # In a time series, the longest squared step from one row to the next.
    run: float = 1  # This many rows on end tell about as much as one independent row.

    @property
    def deviation_squared(self) -> float:
        """A typical micro-cluster's variance along one direction."""
        return self.variance / self.dimension

    @property
    def spread(self) -> float:
        """A class's squared radius, less the part that its micro-clusters account for."""
        return self.class_variance - self.variance + self.deviation_squared


THRESHOLDS = np.dtype([(name, "f8") for name in Thresholds._fields])

# The running figures that decide which rows are kept, and when discovery starts.
SAMPLER = np.dtype(
    [
        ("stride", "f8"),  # One row in this many is kept.
        ("skipped", "f8"),  # Rows since the last that was kept.
        ("last_far", "f8"),  # The position of the last far row that was kept.
        ("kept", "f8"),  # Rows kept since the last discovery.
        ("usual", "f8"),  # The recent share of unknowns.
        ("surge", "f8"),  # A running sum of the unknowns above that share.
    ]
)


NODE = np.dtype(
    [
        ("position", "f8"),  # Of its first row, which is in the short-term memory. Or else -1.
        ("seen", "f8"),  # The position of its last row.
        ("mean", "f8"),  # The mean position of its rows, by their weights.
        ("count", "f8"),  # Its rows from the stream.
        ("weight", "f8"),  # The same, but fading as more rows come.
        ("fresh", "f8"),  # Those that came since the last discovery.
        ("trained", "f8"),  # Its training rows.
    ]
)


class Graph(NamedTuple):
    """A node stands for a row and its near copies."""

    nodes: Floats  # The values of a `NODE` record for each.
    nearest: Indices  # Each node's nearest neighbours,
    squares: Points  # and its squared distances to them.

    @property
    def records(self) -> Records:
        return self.nodes.view(NODE)

    def is_sound(self, references: int) -> bool:
        """Whether arrays from a file have the shapes and the indices that the kernels trust."""
        size = len(self.nearest)
        shapes: list[object] = [(array.shape, array.dtype) for array in self]
        lists = (size, NEIGHBOURS)
        return (
            shapes
            == [((size * NODE.itemsize // 8,), "float64"), (lists, "int64"), (lists, "float32")]
            and size >= references
            and bool(((self.nearest >= -1) & (self.nearest < size)).all())
        )


@dataclass
class Own:
    measures: Floats  # The values of `Thresholds`.
    sampler: Floats  # The values of one `SAMPLER` record.
    # Where each trained micro-cluster began. These are always the first rows of the table.
    homes: Floats
    # The reference nodes: training rows, as offsets from a trained micro-cluster.
    reference: Points
    anchors: Indices
    # A velocity for the micro-cluster with each id.
    velocities: Points
    ids: Indices
    pulls: Floats  # For each part: its rows' offsets from their centres, summed, and their weight.
    reported: Floats  # Each trained class's drift when it was last reported, or 0.
    # In a time series, the last rows as lanes, and until when each one's class may wander.
    trail: Points
    until: Indices
    # The fields of the `Graph`.
    nodes: Floats
    nearest: Indices
    squares: Points

    @property
    def graph(self) -> Graph:
        return Graph(self.nodes, self.nearest, self.squares)

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(*self.measures.tolist())


State = engine.State[Own]


def start(
    thresholds: Thresholds,
    homes: Floats,
    reference: Points,
    anchors: Indices,
    classes: int,
    parts: int,
    graph: Graph,
) -> Own:
    """The state at position 0."""
    sampler = np.zeros(1, SAMPLER)
    sampler["stride"] = 1
    return Own(
        measures=np.array(thresholds, np.float64),
        sampler=sampler.view(np.float64),
        homes=homes.copy(),
        reference=reference,
        anchors=anchors,
        velocities=np.zeros(homes.shape, np.float32),
        ids=np.arange(len(homes)) + 1,
        pulls=np.zeros((parts + 1, homes.shape[1] + 1)),
        reported=np.zeros(classes),
        trail=np.zeros((1, homes.shape[1], WIDTH), np.float32),
        until=np.zeros(WIDTH, np.int64),
        **graph._asdict(),
    )
