"""Scores of the labels given on arrival, from a confusion matrix that grows with the stream."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import fsum, log
from operator import itemgetter
from typing import Self

import msgspec
import numpy as np

from firstsight.columns import Text
from firstsight.labels import PATTERN_PREFIX, UNKNOWN, class_name
from firstsight.names import rank

MAX_TRUE_CLASSES = 2_000
MAX_CELLS = 20_000
CAP_PERIOD = 4_096  # The caps apply at multiples of this row count, however rows are batched.

_RETIRED = f"{PATTERN_PREFIX}retired:"  # Followed by the class that the pooled patterns meant.
_Counts = Mapping[str, int]  # In which an absent name counts 0.


class Scores(msgspec.Struct, frozen=True):
    """The four rates are None until a labelled example has come."""

    rows: int
    patterns: int
    cer: float | None = None
    unkr: float | None = None
    macro_f: float | None = None
    named_f1: float | None = None


class Strict(msgspec.Struct, frozen=True):
    """Scores of the labels as a user meets them. Each is None where no row qualifies.

    `strict_f1` is the mean F1 of the true classes, where a trained class counts under its own name
    alone and a new class under one pattern alone. `plain_f1` takes every label as it stands, so a
    pattern is a miss. `kept` is the share of trained classes' rows that got their own name, and
    `hidden` the share of new classes' rows that got a trained class's name.
    """

    strict_f1: float | None = None
    plain_f1: float | None = None
    kept: float | None = None
    hidden: float | None = None


class Confusion(msgspec.Struct):
    """How many rows of each true class got each label: `cells[truth][given]`.

    A pattern means the class that most of its rows have, and any other label means itself. Rows
    whose truth is "" have no label, and count only towards the number of patterns.

    >>> confusion = Confusion()
    >>> confusion.add(["a", "a", "b", "b"], ["a", "a", "unknown", "NP-1"])
    >>> confusion.meaning(), confusion.scores().unkr
    ({'a': 'a', 'NP-1': 'b'}, 0.25)
    """

    cells: dict[str, dict[str, int]] = {}
    rows: int = 0
    retired: int = 0  # Patterns that were pooled to stay under the cap.

    def add(self, truth: Sequence[object], given: Sequence[str]) -> None:
        """Count a batch. True labels are spelt as `fit` spells them, so 1 is the class "1"."""
        if len(truth) != len(given):
            raise ValueError(f"{len(truth):,} true labels came with {len(given):,} given ones")
        for rows in self._between_caps(len(truth)):
            counts = Counter(zip(truth[rows], given[rows], strict=True))
            self._count((class_name(true), label, n) for (true, label), n in counts.items())

    def add_coded(self, truth: Text | None, given: Text) -> None:
        """As `add`, for labels that are codes into a list of names. It is far faster."""
        width = len(given.words)
        names, pairs = [""], given.codes.astype(np.int64)
        if truth is not None:
            names, pairs = truth.words, truth.codes.astype(np.int64) * width + pairs
        for rows in self._between_caps(len(pairs)):
            cells, counts = np.unique(pairs[rows], return_counts=True)
            self._count(
                (names[cell // width], given.words[cell % width], n)
                for cell, n in zip(cells.tolist(), counts.tolist(), strict=True)
            )

    def relabel(self, given: str, truth: str, was: str = "") -> None:
        """Count a true label that came late, for a row that was counted under `was` and `given`."""
        row = self.cells.get(was, {})
        if given in row:  # The caps may have pooled that cell since.
            row[given] -= 1
            if not row[given]:
                del row[given]
            if not row:
                del self.cells[was]
        self._count([(class_name(truth), given, 1)])
        if len(self.cells) > 2 * MAX_TRUE_CLASSES:  # Labels can keep coming while no rows do.
            self._cap()

    def copy(self) -> Self:
        cells = {true: row.copy() for true, row in self.cells.items()}
        return type(self)(cells, self.rows, self.retired)

    @classmethod
    def pooled(cls, parts: Iterable[Confusion]) -> Self:
        """The sum of several, such as one per partition."""
        total = cls()
        for part in parts:
            total._count(part.entries())
            total.rows += part.rows
            total.retired += part.retired
        return total

    def renamed(self, names: Mapping[str, str]) -> Self:
        """As if each given label in `names` had been called by its new name from the start."""
        result = type(self)({}, self.rows, self.retired)
        result._count((true, names.get(label, label), n) for true, label, n in self.entries())
        return result

    def entries(self) -> Iterator[tuple[str, str, int]]:
        """Each cell's true class, given label and count."""
        return ((true, label, n) for true, row in self.cells.items() for label, n in row.items())

    def totals(self) -> Counter[str]:
        """The rows of each true class."""
        return Counter({true: sum(row.values()) for true, row in self.cells.items() if true})

    def given(self) -> Counter[str]:
        """The rows that got each label, whether or not they have a true one."""
        counts: dict[str, int] = {}
        for row in self.cells.values():
            for label, n in row.items():
                counts[label] = counts.get(label, 0) + n
        return Counter(counts)

    def pattern_sizes(self) -> Counter[str]:
        """`given`, for the patterns that are still told apart."""
        patterns = {k: n for k, n in self.given().items() if k.startswith(PATTERN_PREFIX)}
        return Counter({k: n for k, n in patterns.items() if not k.startswith(_RETIRED)})

    def meaning(self) -> dict[str, str]:
        """The class behind each label that a labelled row got. A tie goes to the first by name."""
        most: dict[str, tuple[int, str]] = {UNKNOWN: (0, "")}
        for true in sorted(filter(None, self.cells)):
            for label, n in self.cells[true].items():
                if label not in most or n > most[label][0]:
                    most[label] = n, true
        del most[UNKNOWN]
        return {k: true if k.startswith(PATTERN_PREFIX) else k for k, (_, true) in most.items()}

    def scores(self) -> Scores:
        """CER and UnkR (equations 2 and 3 of the MINAS paper), Macro F and named F1."""
        sizes, totals, meaning = self.pattern_sizes(), self.totals(), self.meaning()
        patterns = len(sizes) + self.retired
        if not totals:
            return Scores(self.rows, patterns)
        unkr = fsum(self.cells[true].get(UNKNOWN, 0) / n for true, n in totals.items())

        hits, actual, predicted = self._square(meaning)
        explained = sum(actual.values())
        errors = (
            n * (predicted[true] - hits[true]) / max(explained - n, 1) + n - hits[true]
            for true, n in actual.items()
        )
        cer = fsum(errors) / (2 * max(explained, 1))
        macro_f = _mean_f1(hits, actual, predicted)

        # A person names only the largest patterns, two per class. Every other row is a miss.
        largest = set(_commonest(sizes, 2 * len(totals)))
        named = {k: v for k, v in meaning.items() if k in largest or k == v}
        hits, _, predicted = self._square(named)
        named_f1 = _mean_f1(hits, totals, predicted)
        return Scores(self.rows, patterns, cer, unkr / len(totals), macro_f, named_f1)

    def strict(self, trained: Collection[str]) -> Strict:
        """Strict F1, plain F1, kept and hidden. `unknown` is a miss."""
        known, totals = set(trained), self.totals()
        if not totals:
            return Strict()
        given = Counter[str]()
        for true in totals:
            given.update(self.cells[true])

        def f1(true: str, label: str) -> float:
            return 2 * self.cells[true].get(label, 0) / (totals[true] + given[label])

        def share(classes: set[str], rows: Iterable[int]) -> float | None:
            return sum(rows) / sum(totals[true] for true in classes) if classes else None

        old, new = totals.keys() & known, totals.keys() - known
        candidates = {
            (true, label): f1(true, label)
            for true in sorted(new)
            for label in self.cells[true]
            if label not in known and label != UNKNOWN and not label.startswith(_RETIRED)
        }
        return Strict(
            (fsum(f1(true, true) for true in old) + _best_matching(candidates)) / len(totals),
            fsum(f1(true, true) for true in totals) / len(totals),
            share(old, (self.cells[true].get(true, 0) for true in old)),
            share(new, (n for t in new for label, n in self.cells[t].items() if label in known)),
        )

    def novelty_errors(self, trained: Collection[str]) -> tuple[float | None, float | None]:
        """M_new and F_new (Masud et al., 2011), as fractions, or None where no row qualifies.

        M_new is the share of new classes' rows that got a trained class. F_new is the share of
        trained classes' rows that got a pattern, named since or not. `unknown` is neither error.
        """
        known, rows, wrong = set(trained), [0, 0], [0, 0]
        for true, label, n in self.entries():
            if true:
                rows[true in known] += n
                wrong[true in known] += n * (
                    label != UNKNOWN and (label in known) != (true in known)
                )
        m_new, f_new = (w / n if n else None for w, n in zip(wrong, rows, strict=True))
        return m_new, f_new

    def ami(self) -> float | None:
        """Adjusted mutual information (Vinh et al., 2010), with `unknown` as one more label."""
        cells = [cell for cell in self.entries() if cell[0]]
        if len(cells) < 2:
            return 1.0 if cells else None
        actual, given = self.totals(), Counter[str]()
        for _, label, n in cells:
            given[label] += n
        rows = actual.total()
        shared = fsum(n * log(n * rows / (actual[t] * given[g])) for t, g, n in cells)
        entropy = fsum(n * log(rows / n) for n in (*actual.values(), *given.values())) / 2
        by_chance = fsum(
            classes * labels * _chance_information(a, b, rows)
            for a, classes in Counter(actual.values()).items()
            for b, labels in Counter(given.values()).items()
        )
        room = entropy - by_chance
        return (shared - by_chance) / room if room > 1e-9 else 1.0

    def _square(self, meaning: Mapping[str, str]) -> tuple[_Counts, _Counts, _Counts]:
        """The diagonal, row sums and column sums, once each label is replaced by its meaning."""
        hits, actual, predicted = (defaultdict[str, int](int) for _ in range(3))
        for true, row in self.cells.items():
            for label in row.keys() & meaning.keys() if true else ():
                n, meant = row[label], meaning[label]
                actual[true] += n
                predicted[meant] += n
                if meant == true:
                    hits[true] += n
        return hits, actual, predicted

    def _between_caps(self, count: int) -> Iterator[slice]:
        """The parts of a batch to count in turn. The caps are applied between them."""
        start = 0
        while start < count:
            stop = min(count, start + CAP_PERIOD - self.rows % CAP_PERIOD)
            yield slice(start, stop)
            self.rows, start = self.rows + stop - start, stop
            if self.rows % CAP_PERIOD == 0:
                self._cap()

    def _count(self, entries: Iterable[tuple[str, str, int]]) -> None:
        for true, label, n in entries:
            row = self.cells.setdefault(true, {})
            row[label] = row.get(label, 0) + n

    def _size(self) -> int:
        return sum(map(len, self.cells.values()))

    def _cap(self) -> None:
        """Give up the detail that matters least to the scores, until the matrix is small enough."""
        if len(self.cells) > MAX_TRUE_CLASSES + ("" in self.cells):
            common = set(_commonest(self.totals(), MAX_TRUE_CLASSES))
            for true in [true for true in self.cells if true and true not in common]:
                self._count(("", label, n) for label, n in self.cells.pop(true).items())
        if self._size() > MAX_CELLS:
            self._retire_patterns()
        if self._size() > MAX_CELLS:
            kept = sorted(self.entries(), key=lambda cell: (-cell[2], cell))[: MAX_CELLS // 2]
            before, self.cells = len(self.pattern_sizes()), {}
            self._count(kept)
            self.retired += before - len(self.pattern_sizes())

    def _retire_patterns(self) -> None:
        """Pool the old, small patterns that mean the same class, which leaves CER as it was."""
        sizes, meaning = self.pattern_sizes(), self.meaning()
        older = sorted(sorted(sizes), key=rank)[: len(sizes) * 3 // 4]
        gone = set(older) - set(_commonest(sizes, len(sizes) // 4))
        self.cells = self.renamed({name: _RETIRED + meaning.get(name, "") for name in gone}).cells
        self.retired += len(gone)


def _commonest(counts: Counter[str], room: int) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))[:room]


def _best_matching(gains: Mapping[tuple[str, str], float]) -> float:
    """The greatest sum of gains, when each class and each label is in at most one pair."""
    favourite = {true: label for (true, label), _ in sorted(gains.items(), key=itemgetter(1))}
    if len(set(favourite.values())) == len(favourite):  # No contest, so scipy need not be loaded.
        return fsum(gains[pair] for pair in favourite.items())
    from scipy.optimize import linear_sum_assignment

    rows, columns = (np.unique(names, return_inverse=True)[1] for names in zip(*gains, strict=True))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    table[rows, columns] = list(gains.values())
    return fsum(table[linear_sum_assignment(table, maximize=True)])


def _mean_f1(hits: _Counts, actual: _Counts, predicted: _Counts) -> float:
    each = [2 * hits[true] / (n + predicted[true]) for true, n in actual.items()]
    return fsum(each) / max(len(each), 1)


def _chance_information(a: int, b: int, rows: int) -> float:
    """What one cell adds to the mutual information, in expectation, if labels are shuffled.

    The cell's count is hypergeometric. Summing only near its mean keeps the cost at the square
    root of the rows, and each probability follows from the last by a ratio.
    """
    mean = a * b / rows
    reach = 10 * mean**0.5 + 20
    counts = np.arange(max(0, a + b - rows, int(mean - reach)), min(a, b, int(mean + reach)) + 1.0)
    k = counts[:-1]
    logs = np.cumsum(np.log(np.append(1, (a - k) * (b - k) / ((k + 1) * (rows - a - b + k + 1)))))
    weights = np.exp(logs - logs.max())
    return float(weights @ (counts * np.log(np.maximum(counts, 1) / mean)) / weights.sum())
