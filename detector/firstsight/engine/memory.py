"""The short-term memory: recent rows that the algorithm kept, such as its unknowns."""

from typing import Self

import numpy as np

from firstsight.numeric.kernel import Floats, Indices, Points
from firstsight.storage import Arrays


class Memory:
    """The newest `capacity` rows that were kept, oldest first.

    A row's source is its partition, its offset, and its index in a message of many rows or else -1.
    Its score starts as that of its decision, and is the one column that an algorithm may change.
    """

    def __init__(
        self, capacity: int, points: Points, positions: Indices, sources: Indices, scores: Floats
    ) -> None:
        self.capacity = capacity
        self._columns: tuple[np.ndarray, ...] = points, positions, sources, scores
        self._start, self._stop = 0, len(points)

    @classmethod
    def empty(cls, capacity: int, width: int) -> Self:
        points = np.empty((0, width), np.float32)
        return cls(capacity, points, np.empty(0, np.int64), np.empty((0, 3), np.int64), np.empty(0))

    def __len__(self) -> int:
        return self._stop - self._start

    @property
    def points(self) -> Points:
        return self._columns[0][self._start : self._stop]

    @property
    def positions(self) -> Indices:
        return self._columns[1][self._start : self._stop]

    @property
    def sources(self) -> Indices:
        return self._columns[2][self._start : self._stop]

    @property
    def scores(self) -> Floats:
        return self._columns[3][self._start : self._stop]

    def add(self, points: Points, positions: Indices, sources: Indices, scores: Floats) -> None:
        if self._stop + len(points) > len(self._columns[0]):
            self.keep(np.arange(len(self)), spare=len(points) + len(self) + 64)
        stop = self._stop + len(points)
        for column, values in zip(self._columns, (points, positions, sources, scores), strict=True):
            column[self._stop : stop] = values
        self._start, self._stop = max(self._start, stop - self.capacity), stop

    def find(self, positions: Indices) -> Indices:
        """The index of the row at each position, or -1 if it is not held."""
        places = self.positions.searchsorted(positions)
        return np.where(np.append(self.positions, -2)[places] == positions, places, -1)

    def expire(self, before: int) -> None:
        """Drop the rows that came before this position."""
        if self._start < self._stop and self._columns[1][self._start] < before:
            self._start += int(self.positions.searchsorted(before))

    def discard(self, positions: Indices) -> None:
        if len(positions):
            self.keep(np.flatnonzero(~np.isin(self.positions, positions)))

    def copy(self) -> Self:
        """Only the scores are ever written twice, so a copy can share the other columns."""
        return type(self)(
            self.capacity, self.points, self.positions, self.sources, self.scores.copy()
        )

    def to_arrays(self) -> Arrays:
        return {
            "points": self.points,
            "positions": self.positions,
            "sources": self.sources,
            "scores": self.scores,
        }

    def keep(self, rows: Indices, spare: int = 0) -> None:
        """Drop all but these rows, and leave room for `spare` more."""

        def moved(column: np.ndarray) -> np.ndarray:
            grown = np.empty((len(rows) + spare, *column.shape[1:]), column.dtype)
            column.take(rows, 0, grown[: len(rows)], "clip")
            return grown

        self._columns = tuple(moved(column[self._start : self._stop]) for column in self._columns)
        self._start, self._stop = 0, len(rows)
