"""A table of micro-clusters: rows of arrays, not objects."""

from typing import Any, Self

import numpy as np

from firstsight.numeric.distance import nearest, to_lanes
from firstsight.numeric.kernel import Floats, Indices, Mask, Points, Records
from firstsight.storage import Arrays


def layout(**columns: str) -> np.dtype[Any]:
    """The columns of every micro-cluster, and an algorithm's own, such as `weight="f8"`.

    `id` is unique: the engine counts up from 1, and a kernel that makes a micro-cluster for the
    example at `position` uses `-1 - position`. `label` is a code of the `Codebook`.
    """
    shared = {"id": "i8", "label": "i8", "count": "f8", "radius": "f8", "last_seen": "i8"}
    return np.dtype(list((shared | columns).items()), align=True)


class Clusters:
    """Micro-clusters in a fixed order, with their centres also laid out for fast scans.

    A kernel gets `buffers` and `size`. It may change rows in place, writing a centre to its lane
    too, and after `reserve` it may append rows, whose number the caller then puts in `size`.
    """

    def __init__(self, rows: Records, centres: Floats) -> None:
        self.size = len(rows)
        self._rows = rows
        self._centres = np.ascontiguousarray(centres, np.float64)
        self._lanes: Points | None = None

    @classmethod
    def build(cls, dtype: np.dtype[Any], centres: Floats, **columns: Any) -> Self:
        """A table in which the columns not given are 0."""
        rows = np.zeros(len(centres), dtype)
        for name, values in columns.items():
            rows[name] = values
        return cls(rows, centres)

    @classmethod
    def join(cls, *tables: Clusters) -> Self:
        rows = np.concatenate([table.rows for table in tables], dtype=tables[0].rows.dtype)
        return cls(rows, np.concatenate([table.centres for table in tables]))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, column: str) -> Records:
        """One column, as a view that can be written to."""
        return self._rows[column][: self.size]

    @property
    def rows(self) -> Records:
        return self._rows[: self.size]

    @property
    def centres(self) -> Floats:
        return self._centres[: self.size]

    @property
    def lanes(self) -> Points:
        if self._lanes is None:
            self._lanes = to_lanes(self._centres)
        return self._lanes

    @property
    def buffers(self) -> tuple[Records, Floats, Points]:
        return self._rows, self._centres, self.lanes

    def reserve(self, spare: int) -> None:
        """Make room for at least `spare` more rows."""
        if len(self._rows) < self.size + spare:
            blank = np.zeros((2 * spare, self._centres.shape[1]))
            grown = self.join(self, self.build(self._rows.dtype, blank))
            self._rows, self._centres, self._lanes = grown._rows, grown._centres, None

    def take(self, which: Indices | Mask) -> Self:
        return type(self)(self.rows[which], self.centres[which])

    def copy(self) -> Self:
        return type(self)(self.rows.copy(), self.centres.copy())

    def nearest(self, points: Floats | Points) -> tuple[Indices, Floats]:
        """Each point's nearest micro-cluster and its distance: -1 and infinity if there is none."""
        which, squared = nearest(np.ascontiguousarray(points, np.float32), self.lanes, self.size)
        return which, np.sqrt(squared, dtype=np.float64)

    def to_arrays(self) -> Arrays:
        columns = self._rows.dtype.names or ()
        return {"centres": self.centres} | {name: self[name] for name in columns}

    @classmethod
    def from_arrays(cls, dtype: np.dtype[Any], width: int, arrays: Arrays) -> Self:
        """An algorithm's own column is 0 if the arrays, being of an older format, lack it."""
        centres = arrays["centres"].reshape(len(arrays["id"]), width)
        names = {*(layout().names or ()), *arrays.keys() & set(dtype.names or ())}
        return cls.build(dtype, centres, **{name: arrays[name] for name in names})
