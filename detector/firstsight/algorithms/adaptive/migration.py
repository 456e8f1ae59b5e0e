"""Models of format 1, whose micro-clusters, scaling and names carry over as they are."""

import numpy as np

from firstsight import storage
from firstsight.algorithms.adaptive import graph, records
from firstsight.algorithms.adaptive.constants import FOUND_SUPPORT, PACE, TRAINED_SUPPORT
from firstsight.algorithms.adaptive.records import Thresholds
from firstsight.engine.state import Clock

# Where format 1 kept its figures in the array `gauge`.
_SPREAD, _STRETCH, _EXTENT, _MARGIN, _SLACK, _SENIORITY = 0, 1, 2, 3, 4, 8


def upgrade(clock: Clock, arrays: storage.Arrays) -> storage.Arrays:
    """Format 1 kept no training rows. So its reach stays, and only unknown rows make patterns."""
    gauge, ids = arrays["own/gauge"].tolist(), arrays["clusters/id"]
    variance, stretch, extent = gauge[_SPREAD] ** 2, gauge[_STRETCH], gauge[_EXTENT] ** 2
    reach = (gauge[_MARGIN] * stretch) ** 2 + gauge[_SLACK] ** 2 / variance
    dimension = 6 * variance / gauge[_SENIORITY]
    pace = PACE * min(1, 4 / dimension)
    limits = Thresholds(
        reach, reach, reach, reach, variance, dimension, extent, variance + extent, pace
    )

    # Format 1 dropped some trained micro-clusters, but those that are left still come first.
    trained = ids[ids <= clock.trained_clusters]
    homes, classes = arrays["own/homes"][trained - 1], int(arrays["own/owners"].max())
    nothing = np.empty((0, homes.shape[1]), np.float32)
    anchors, linked = graph.start(nothing, variance)
    own = records.start(limits, homes, nothing, anchors, classes, 0, linked)
    own.velocities, own.ids = arrays["own/velocities"], ids.copy()

    upgraded = {name: array for name, array in arrays.items() if not name.startswith("own/")}
    for table in ("clusters", "sleepers", "pending/added"):
        if f"{table}/radius" in arrays:
            is_trained = np.isin(arrays[f"{table}/id"], trained)
            upgraded[f"{table}/radius"] = arrays[f"{table}/radius"] / stretch
            upgraded[f"{table}/support"] = np.where(is_trained, TRAINED_SUPPORT, FOUND_SUPPORT)
    return upgraded | storage.nest(own=vars(own))
