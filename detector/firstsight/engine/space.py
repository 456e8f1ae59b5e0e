"""The space in which a model measures, and the way back to the user's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from firstsight import storage
from firstsight.engine.clusters import Clusters
from firstsight.errors import InputError
from firstsight.numeric.kernel import Floats, Records
from firstsight.numeric.scaling import Scaling
from firstsight.schema import Schema


@dataclass(frozen=True)
class Space:
    """What training fixes for good: the features, their scaling, and a micro-cluster's columns."""

    model_id: str
    schema: Schema
    scaling: Scaling
    layout: np.dtype[Any]

    @cached_property
    def width(self) -> int:
        return int(self.scaling.apply(np.zeros((1, self.schema.width))).shape[1])

    @cached_property
    def stride(self) -> int:
        """Rows to scale at a time: few enough to still be in the cache when they are classified."""
        return max(64, 2**18 // self.width)

    @cached_property
    def owners(self) -> Records:
        """The name of the feature behind each encoded column."""
        features = self.schema.features
        widths = [1 if f.categories is None else len(f.categories) + 1 for f in features]
        return np.repeat(np.array([f.name for f in features], dtype=object), widths)

    def unscale(self, points: Floats) -> Floats:
        """Scaled points as encoded rows, without the noise that single precision leaves near 0."""
        rows = self.scaling.undo(points)
        rows[np.abs(rows * self.scaling.factor) < 1e-5] = 0
        return rows

    def describe(self, centre: Floats) -> dict[str, float | str]:
        """A scaled point in the user's units."""
        return self.describe_row(self.unscale(centre[np.newaxis])[0])

    def describe_row(self, row: Floats) -> dict[str, float | str]:
        values = self.schema.describe(row)
        return {k: v if isinstance(v, str) else float(f"{v:.7g}") for k, v in values.items()}

    def summarise(self, clusters: Clusters) -> bytes:
        """Micro-clusters for another shard, largest first."""
        largest = np.argsort(-clusters["count"], kind="stable")
        return storage.pack(self.model_id, clusters.take(largest).to_arrays())

    def read_summary(self, summary: bytes) -> Clusters | None:
        """None where the summary is of no use here, as when it comes from another model."""
        try:
            model_id, arrays = storage.unpack(summary, str)
            return self.clusters(arrays) if model_id == self.model_id else None
        except InputError, KeyError:
            return None

    def clusters(self, arrays: storage.Arrays) -> Clusters:
        return Clusters.from_arrays(self.layout, self.width, arrays)
