"""The console's charts, from what has been read of the topics."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from firstsight import Contrast
from firstsight.labels import UNKNOWN
from firstsight.names import kind_of, rank

from firstsight_worker.control.catalogue import Pattern
from firstsight_worker.control.sample import PatternSample
from firstsight_worker.control.traffic import Traffic
from firstsight_worker.display import axes, charts
from firstsight_worker.display.axes import Axis
from firstsight_worker.display.charts import Series
from firstsight_worker.display.palette import HATCHES, HUES, INK, OTHER, OTHER_PATTERNS, Look, solid
from firstsight_worker.display.wording import Value, counted, short

OURS, THEIRS = solid(3), solid(0)  # A pattern, and the class that it is compared with.

_COLUMNS, _BINS = 120, 28
_MAX_CATEGORIES = 4
_THIN = 0.02
_CLASS_HUES, _PATTERN_HUES = (0, 1, 2, 6, 11, 15, 17, 9, 13, 12), (3, 4, 5, 8, 7, 10, 16, 19)


class Shares(NamedTuple):
    end: float
    known: float
    pattern: float
    unknown: float
    legend: list[tuple[str, Look, float]]
    bands: Element
    unknowns: Element


def shares(traffic: Traffic, seconds: float) -> Shares | None:
    """The labels given in so many seconds, up to the last decision."""
    if (edges := _edges(traffic, seconds, _COLUMNS)) is None:
        return None
    rows = traffic.table(edges, lambda label, _: label)
    totals, nothing = {name: each.sum() for name, each in rows.items()}, np.zeros(len(edges) - 1)
    largest, everything = sorted(totals, key=lambda name: -totals[name]), sum(totals.values())
    classes, patterns = ([n for n in largest if kind_of(n) == k] for k in ("known", "pattern"))

    def joined(names: Sequence[str]) -> np.ndarray:
        return sum((rows[name] for name in names), nothing)

    def first_seen(name: str) -> tuple[int, str]:
        """In this order, a class that comes later takes no other's colour."""
        return int((rows[name] > 0).argmax()), name

    def notable(names: list[str], room: int) -> list[str]:
        """Of too many to draw, thin bands would be noise."""
        return [n for n in names[:room] if len(names) <= room or totals[n] > _THIN * everything]

    shown = sorted(notable(classes, len(_CLASS_HUES)), key=first_seen)
    layers = [Series(name, solid(_CLASS_HUES[n]), rows[name]) for n, name in enumerate(shown)]
    rest = classes[len(shown) :]
    layers.append(Series(counted(len(rest), "small class"), OTHER, joined(rest)))
    shown = sorted(notable(patterns, len(_PATTERN_HUES)), key=rank)
    for n, name in enumerate(shown):
        layers.append(Series(name, Look(HUES[_PATTERN_HUES[n]], n % len(HATCHES)), rows[name]))
    rest = patterns[len(shown) :]
    layers.append(Series(counted(len(rest), "small pattern"), OTHER_PATTERNS, joined(rest)))
    layers.append(unknown := Series(UNKNOWN, INK, rows.get(UNKNOWN, nothing)))
    layers = [layer for layer in layers if layer.values.any()]
    x = axes.times(edges[0], edges[-1], most=4)
    return Shares(
        max(each[-1].time for each in traffic.recent.values()),
        joined(classes).sum() / everything,
        joined(patterns).sum() / everything,
        unknown.values.sum() / everything,
        [(name, look, values.sum() / everything) for name, look, values in layers],
        charts.bands("The share of each label over time", x, edges, layers, 220),
        _share_of(unknown, joined(largest), x, edges, 70),
    )


def latest_unknown_share(traffic: Traffic) -> float:
    """Over five minutes, up to the last decision."""
    if (edges := _edges(traffic, 300, 1)) is None:
        return 0
    rows = traffic.table(edges, lambda label, _: kind_of(label))
    return float(np.sum(rows.get("unknown", 0)) / np.sum(list(rows.values())))


def timeline(traffic: Traffic, pattern: Pattern) -> Element | None:
    """A pattern's share of the rows, under whichever name they were given."""
    if (edges := _edges(traffic, np.inf, _COLUMNS // 2)) is None:
        return None
    members = set(pattern.members)
    rows = traffic.table(edges, lambda _, origin: "own" if origin in members else "others")
    if "own" not in rows:
        return None
    own, x = Series(pattern.pattern, OURS, rows["own"]), axes.times(edges[0], edges[-1], most=3)
    return _share_of(own, np.sum(list(rows.values()), axis=0), x, edges, 90)


def distributions(
    pattern: Pattern, sample: PatternSample
) -> Iterator[tuple[str, Contrast | None, Element]]:
    """Each telling feature's values in the pattern, above those in the nearest class."""
    contrasts = {each.feature: each for each in pattern.features}
    for feature, (ours, theirs) in sample.values.items():
        by_category = isinstance(ours[0], str)
        x, edges, counts = (_categories if by_category else _histograms)(ours, theirs)
        above = Series(pattern.pattern, OURS, counts[0])
        below = Series(pattern.nearest_class or "", THEIRS, counts[1])
        description = f"{feature} in {above.name} and in {below.name}"
        yield feature, contrasts.get(feature), charts.mirrored(description, x, edges, above, below)


Counted = tuple[Axis, np.ndarray, list[np.ndarray]]


def _histograms(*groups: Sequence[Value]) -> Counted:
    """The wildest few values are drawn at the ends, so that they do not squeeze the rest."""
    tables = [np.array(group, float) for group in groups]
    spans = np.array([np.quantile(table, [0.02, 0.98]) for table in tables if table.size])
    margin = 0.12 * (np.ptp(spans) or abs(spans.max()) or 1)
    edges = np.linspace(spans.min() - margin, spans.max() + margin, _BINS + 1)
    counts = [np.histogram(table.clip(edges[0], edges[-1]), edges)[0] for table in tables]
    return axes.numbers(edges[0], edges[-1], most=4), edges, counts


def _categories(*groups: Sequence[Value]) -> Counted:
    tallies = [Counter(group) for group in groups]
    weights: Mapping[Value, float] = {
        word: max(tally[word] / (tally.total() or 1) for tally in tallies)
        for word in dict.fromkeys(word for group in groups for word in group)
    }
    words = sorted(weights, key=lambda word: -weights[word])[:_MAX_CATEGORIES]
    edges = np.array([edge for n in range(len(words)) for edge in (n + 0.15, n + 0.85)])
    counts = [np.array([n for w in words for n in (tally[w], 0)][:-1]) for tally in tallies]
    ticks = tuple((n + 0.5, short(str(word), 32 // len(words))) for n, word in enumerate(words))
    return Axis(0, len(words), ticks), edges, counts


def _edges(traffic: Traffic, seconds: float, columns: int) -> np.ndarray | None:
    """No column is shorter than a second, which is as fine as the counts are."""
    if not (slices := traffic.slices):
        return None
    end = max(each.end for each in slices)
    start = max(slices[0].start, end - seconds)
    step = np.ceil((end - start) / columns)
    return np.arange(start // step * step, end + step, step)


def _share_of(part: Series, whole: np.ndarray, x: Axis, edges: np.ndarray, height: int) -> Element:
    values = part.values / np.maximum(whole, 1e-12)
    top = min(1, np.ceil(max(values.max(), 0.01) * 20) / 20)
    y, description = Axis(0, top, ((0, ""), (top, f"{top:.0%}"))), f"The share of {part.name}"
    return charts.columns(description, x, y, edges, part._replace(values=values), height)
