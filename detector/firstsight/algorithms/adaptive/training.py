"""Training: cover each class with micro-clusters, and set the thresholds on held-out rows."""

from typing import NamedTuple

import numpy as np

from firstsight.algorithms.adaptive import cleaning, covering, graph, records, runs, series
from firstsight.algorithms.adaptive.classifier import judge
from firstsight.algorithms.adaptive.constants import (
    CLUSTERS,
    INSIDE,
    PACE,
    TRAINED_SUPPORT,
    TRAINING_ROWS,
    UNKNOWN_RATE,
)
from firstsight.algorithms.adaptive.records import Own, Thresholds
from firstsight.algorithms.adaptive.sampling import balanced_draw
from firstsight.algorithms.adaptive.scaling import LearnedScaling
from firstsight.engine import Clusters, Fitted, TrainingSet
from firstsight.numeric.distance import pairwise
from firstsight.numeric.kernel import Floats, Indices, Mask, Points
from firstsight.numeric.kmeans import kmeans, members_of, moments, renumber
from firstsight.report import Glitch, Mixup, SuspectLabel, TrainingReport
from firstsight.schema import Schema

_FOLDS, _LOTS = 5, 15
_IN_ORDER = 3000  # The last rows, which show whether the order of the rows matters.
_CAUTION = 1.25  # The rate of unknowns is aimed this many standard errors under its limit.
_JITTER = 3  # The reach, squared, is widened by this many times the pace.
_FARTHEST = 9  # `far` is at most this many times `reach`.
_FLAT = 4  # In more dimensions than this, the pace falls in proportion.
_FEW_ROWS = 20  # The report names the classes with fewer rows than this.
_NO_SPREAD = 1e-4  # The variance that stands in where every class is copies of a few rows.


class _Cover(NamedTuple):
    scaling: LearnedScaling
    clusters: Clusters
    residuals: Floats  # From each row's micro-cluster to the row.
    variance: float
    dimension: float


class _HeldOut(NamedTuple):
    """For each row, what a model made of it that was trained without it."""

    scores: Floats  # The squared distance to the nearest micro-cluster, over its squared radius.
    classes: Indices


def train(training: TrainingSet, sensitivity: float, rng: np.random.Generator) -> Fitted[Own]:
    X, y, schema = training.X, training.codes - 1, training.schema
    sample = balanced_draw(y, max(TRAINING_ROWS, 4 * len(training.classes)), rng)
    scaling = LearnedScaling.learn(X[sample], y[sample], schema, rng)
    glitches = cleaning.glitches(X, y, sample, scaling)
    likely = cleaning.likely_classes(X, y, sample, scaling)
    is_clean = (glitches < 0) & (likely == y)
    sample = sample[is_clean[sample]] if is_clean[sample].any() else sample
    last = scaling.apply(X[-_IN_ORDER:]), y[-_IN_ORDER:]
    is_series, run = series.is_series(*last, rng), runs.usual_length(*last)
    sample = runs.thinned(sample, y, run)

    rows, classes = X[sample], y[sample]
    # Each class's weight undoes the balancing of the sample.
    weight_of = np.bincount(y) / np.maximum(np.bincount(classes, minlength=y.max() + 1), 1)
    weights = weight_of[classes]
    # In a series or a run, a row that is held out alone leaves near copies behind.
    lots = _lots(sample if is_series or run > 1 else np.arange(len(sample)), classes)
    counts = _cluster_counts(scaling.apply(rows), classes, lots, rng)
    cover = _cover(rows, classes, counts, schema, rng)
    held = _hold_out(rows, classes, lots, counts, schema, rng)
    points = cover.scaling.apply(rows)
    usual = ~_tiny(classes)
    limits = _limits(held.scores[usual], weights[usual], sensitivity)
    thresholds = _thresholds(cover, points[usual], classes[usual], *limits, sensitivity)
    step = series.longest_step(cover.scaling.apply(X[-_IN_ORDER:])) if is_series else 0
    thresholds = thresholds._replace(step=step, run=run, pace=thresholds.pace / np.sqrt(run))

    table = cover.clusters
    table["support"][:] = np.minimum(table["count"] / covering.SMALLEST, TRAINED_SUPPORT)
    table["traffic"][:] *= weight_of[table["label"] - 1]
    table["traffic"][:] /= table["traffic"].sum()
    table["peak"][:] = table["traffic"]
    table["share"][:] = table["count"] / np.bincount(table["label"], table["count"])[table["label"]]
    order = balanced_draw(classes, len(classes), rng)
    leaders, linked = graph.start(points[order], cover.variance)
    reference = points[order[leaders]]
    anchors = table.nearest(reference)[0]
    offsets = (reference - table.centres[anchors]).astype(np.float32)
    own = records.start(
        thresholds,
        table.centres,
        offsets,
        anchors,
        len(training.classes),
        int(table["part"].max()),
        linked,
    )
    report = _report(training, sample, held, weights, thresholds.reach, likely, glitches)
    return Fitted(cover.scaling, table, own, report)


def _tiny(classes: Indices) -> Mask:
    """The rows of classes that are too small to say how classes look, unless most rows are."""
    is_tiny: Mask = np.bincount(classes)[classes] < 2 * covering.SMALLEST
    return is_tiny if is_tiny.mean() < 0.5 else np.zeros_like(is_tiny)


def _lots(order: Indices, classes: Indices) -> Indices:
    """Cut each class, in this order, into lots of rows that are held out together."""
    lots = np.empty(len(order), np.int64)
    for own in members_of(classes):
        lots[own] = order[own].argsort().argsort() * min(_LOTS, len(own)) // max(len(own), 1)
    return lots


def _cluster_counts(
    points: Points, classes: Indices, lots: Indices, rng: np.random.Generator
) -> Indices:
    """How many micro-clusters each class gets."""
    sizes = np.bincount(classes)
    room = np.minimum(sizes // covering.SMALLEST, CLUSTERS * sizes**0.5 / np.sqrt(sizes).sum())
    most = np.maximum(room, 1).astype(np.int64).tolist()
    members = enumerate(members_of(classes))
    return np.array(
        [covering.count_for(points[own], lots[own], most[c], rng) for c, own in members]
    )


def _cover(
    rows: Floats, classes: Indices, counts: Indices, schema: Schema, rng: np.random.Generator
) -> _Cover:
    is_tiny = _tiny(classes)
    scaling = LearnedScaling.learn(rows[~is_tiny], renumber(classes[~is_tiny]), schema, rng)
    points, cells, labels = scaling.apply(rows), np.empty(len(rows), np.int64), list[int]()
    for c, own in enumerate(members_of(classes)):
        if len(own):
            cell = kmeans(points[own], len(own) if is_tiny[own[0]] else int(counts[c]), rng)
            cells[own] = len(labels) + cell
            labels += [c + 1] * (int(cell.max()) + 1)
    sizes, centres, squares = moments(points, cells)
    variance = float(squares.sum() / max(len(points) - len(sizes), 1))
    variance = variance if variance > 1e-12 else _NO_SPREAD
    # A radius is midway between its class's and the typical one. One that its own rows set would
    # let a micro-cluster of outliers reach everywhere.
    by_class = covering.variances(
        np.bincount(labels, sizes - 1), np.bincount(labels, squares), variance
    )
    radii = np.sqrt(np.sqrt(by_class[labels] * variance))
    table = Clusters.build(records.LAYOUT, centres, count=sizes, radius=radii)
    table["label"][:], table["traffic"][:] = labels, sizes / len(points)
    table["peak"][:] = table["traffic"]
    residuals = (points - centres[cells])[~is_tiny]
    return _Cover(scaling, table, residuals, variance, _dimension(residuals))


def _dimension(residuals: Floats) -> float:
    """The participation ratio of the covariance, from the products of pairs of different rows."""
    rows = residuals[:1000]
    products = np.square(rows @ rows.T)
    crossed = (products.sum() - products.trace()) / max(len(rows) * (len(rows) - 1), 1)
    ratio = np.square(rows).sum(axis=1).mean() ** 2 / (crossed + 1e-60)
    return float(np.clip(ratio, 1, rows.shape[1]))


def _hold_out(
    rows: Floats, classes: Indices, lots: Indices, counts: Indices, schema: Schema,
    rng: np.random.Generator,
) -> _HeldOut:  # fmt: skip
    """Cross-validate all of training, the scaling included."""
    held = _HeldOut(np.ones(len(rows)), classes.copy())
    folds = (lots + classes) % _FOLDS
    folds[np.bincount(classes)[classes] == 1] = -1  # A class's only row tells nothing if left out.
    for fold in np.unique(folds[folds >= 0]).tolist():
        out = folds == fold
        cover = _cover(rows[~out], classes[~out], counts, schema, rng)
        points, table = cover.scaling.apply(rows[out]), cover.clusters
        ratios = pairwise(points, table.lanes, len(table)) / table["radius"] ** 2
        held.scores[out] = ratios.min(axis=1)
        plain = Thresholds(0, 1e20, 0, 0, cover.variance, cover.dimension, 0, 0, 0)
        held.classes[out] = table["label"][judge(points, table, plain)] - 1
    return held


def _limits(scores: Floats, weights: Floats, sensitivity: float) -> tuple[float, float]:
    """The held-out scores of a typical row, and beyond which a row is unknown."""

    def score_above(share: float) -> float:
        return float(np.quantile(scores, 1 - share, weights=weights, method="inverted_cdf"))

    # A quantile of few rows is uncertain, so aim lower.
    rate, rows = UNKNOWN_RATE * sensitivity, weights.sum() ** 2 / np.square(weights).sum()
    reach = max(score_above(rate / (1 + _CAUTION / np.sqrt(rate * rows))), 1)
    reach *= np.sqrt(max(1, 1 / (rate * rows)))  # Too few rows do not even show the quantile.
    return min(score_above(0.5), reach), reach


def _thresholds(
    cover: _Cover, points: Points, classes: Indices, doubt: float, reach: float, sensitivity: float
) -> Thresholds:
    pace = PACE * min(1, _FLAT / cover.dimension)
    reach *= 1 + _JITTER * pace  # A centre that follows its rows is never quite in their middle.
    far = reach * min(reach / max(doubt, 1e-9), _FARTHEST)
    table, variance = cover.clusters, cover.variance
    class_variance = max(float(moments(points, renumber(classes))[2].sum()) / len(points), variance)
    table["part"][:] = _parts(table, reach * variance)
    limits = Thresholds(
        doubt, reach, far, 0, variance, cover.dimension, _extent(table), class_variance, pace
    )
    return limits._replace(inside=INSIDE**2 * limits.spread / variance / sensitivity)


def _parts(table: Clusters, reach: float) -> Indices:
    """Number the parts of each class, within which micro-clusters overlap at a squared `reach`."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and needed only here.

    touch = pairwise(table.centres.astype(np.float32), table.lanes, len(table)) < 4 * reach
    touch &= np.equal.outer(table["label"], table["label"])
    return np.asarray(connected_components(touch)[1] + 1, np.int64)


def _extent(table: Clusters) -> float:
    centres, counts, parts = table.centres, table["count"], table["part"] - 1
    middles = [np.average(centres[own], axis=0, weights=counts[own]) for own in members_of(parts)]
    squares = np.square(centres - np.array(middles)[parts]).sum(axis=1)
    return float(np.average(squares, weights=counts))


def _report(
    training: TrainingSet, sample: Indices, held: _HeldOut, weights: Floats, reach: float,
    likely: Indices, glitches: Indices,
) -> TrainingReport:  # fmt: skip
    names, y, schema = training.classes, training.codes - 1, training.schema
    classes, answered = y[sample], held.scores <= reach
    wrong = answered & (held.classes != classes)
    pairs, counts = np.unique(np.c_[classes, held.classes][wrong], axis=0, return_counts=True)
    shares = counts / np.bincount(classes)[pairs[:, 0]]
    mixups = [
        Mixup(names[pairs[at, 0]], names[pairs[at, 1]], float(shares[at]))
        for at in np.argsort(-shares, kind="stable")
        if shares[at] >= UNKNOWN_RATE and counts[at] > 1
    ]
    # Rows that were left out as mislabelled count as misses, since their labels may be right.
    trusted = np.mean(likely == y)
    return TrainingReport(
        rows=len(y),
        accuracy=float(np.average(answered & ~wrong, weights=weights) * trusted),
        unknown_share=float(np.average(~answered, weights=weights)),
        confusions=tuple(mixups),
        suspect_labels=tuple(
            SuspectLabel(int(training.rows[row]), names[y[row]], names[likely[row]])
            for row in np.flatnonzero((likely != y) & (glitches < 0))
        ),
        glitches=tuple(
            Glitch(int(training.rows[row]), schema.columns[glitches[row]])
            for row in np.flatnonzero(glitches >= 0)
        ),
        too_few=tuple(names[c] for c in np.flatnonzero(np.bincount(y) < _FEW_ROWS)),
    )
