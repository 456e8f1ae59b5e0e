"""What a shard keeps beside its detector. It is saved with the detector, and replayed with it."""

from collections.abc import Callable, Mapping

import msgspec
import numpy as np
from firstsight.names import kind_of
from firstsight.numeric.kernel import Indices, Records
from firstsight.scores import Confusion

from firstsight_worker.runtime.journal import Source

MAX_SIGHTINGS = 5000
MAX_LABELLED = 50_000


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """The rows given to a pattern, and the first's and the last's timestamp in milliseconds."""

    rows: int
    first: int
    last: int


class Tally(msgspec.Struct):
    confusion: Confusion = msgspec.field(default_factory=Confusion)
    sightings: dict[str, Sighting] = {}  # The longest unseen comes first.
    decisions: dict[int, dict[str, int]] = {}  # By input partition and kind.
    announced: list[str] = []  # The ids of events that are published but have yet to take effect.
    labelled: dict[str, str] = {}  # The class that a late label gave each row, for corrections.
    questions: list[Source] = []  # Asked and not answered.
    asked_at: float = 0

    def count_decisions(self, partitions: Indices, codes: Indices, kinds: Records) -> None:
        """`kinds` gives the kind of each code."""
        for kind in dict.fromkeys(kinds[np.bincount(codes).nonzero()]):
            counts = np.bincount(partitions[(kinds == kind)[codes]])
            for partition in counts.nonzero()[0].tolist():
                by_kind = self.decisions.setdefault(partition, {})
                by_kind[kind] = by_kind.get(kind, 0) + int(counts[partition])

    def sight(
        self, codes: Indices, origins: Mapping[int, str], timestamp: Callable[[int], int]
    ) -> dict[str, Sighting]:
        """Count the rows of each pattern, and return the sightings that changed."""
        changed = {}
        for code, name in origins.items():
            if kind_of(name) == "pattern":
                rows = (codes == code).nonzero()[0]
                seen = Sighting(len(rows), timestamp(rows[0]), timestamp(rows[-1]))
                changed[name] = self._add_sighting(name, seen)
        return changed

    def relabel(self, source: Source, given: str, label: str, own_label: str) -> None:
        """Count a late label in place of the row's earlier one, or of the one in its message."""
        row = ":".join(map(str, source))
        self.confusion.relabel(given, label, was=self.labelled.get(row, own_label))
        _remember(self.labelled, row, label, MAX_LABELLED)

    def absorb(self, other: Tally) -> None:
        self.confusion = Confusion.pooled([self.confusion, other.confusion])
        self.questions += other.questions
        for name, sighting in other.sightings.items():
            self._add_sighting(name, sighting)

    def _add_sighting(self, name: str, new: Sighting) -> Sighting:
        if old := self.sightings.get(name):
            new = Sighting(old.rows + new.rows, min(old.first, new.first), max(old.last, new.last))
        _remember(self.sightings, name, new, MAX_SIGHTINGS)
        return new


def _remember[Value](entries: dict[str, Value], key: str, value: Value, limit: int) -> None:
    """Put an entry last. Past the limit, the oldest tenth goes: one at a time would be slow."""
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > limit:
        for oldest in list(entries)[: limit // 10]:
            del entries[oldest]
