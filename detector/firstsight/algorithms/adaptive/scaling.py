"""A space in which distance means something, whatever the features' units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from firstsight.algorithms.adaptive.constants import DAMPING, HEAVY_TAIL
from firstsight.numeric.distance import WIDTH, multiply, to_lanes
from firstsight.numeric.kernel import Floats, Indices, Mask, Points, kernel
from firstsight.numeric.kmeans import members_of, moments
from firstsight.numeric.scaling import Scaling
from firstsight.schema import UNSEEN, Schema

_LONG_TAIL = 4.5  # Where a tenth of the columns are heavy, so is any that strays this far at all.
_KNEE = 2.5  # Compression starts at this many usual deviations.
_LEAD = 2  # The leading directions count up to this many times as much as the rest.
_ABSURD = 1000  # In ranges of a column.
_STRAIGHT = 2.0**10  # A knee this many ranges away leaves a column linear.
_CONSTANT_KNEE = 2.0**-24  # A constant column has no unit to learn, so any change counts about 1.
_TILE = 64
_ONE = np.float64(1).view(np.int64)
_OCTAVE = 2.0**52


@dataclass(frozen=True)
class LearnedScaling(Scaling):
    """Compress heavy tails, give each column a range of 1, then damp what varies within a class.

    The last step is a partial whitening. What changes much within a class, such as a gas's
    concentration, says little about which class a row is of. In wide data, such as pixels or
    embeddings, the directions after the leading ones are mostly noise, and count about half.
    """

    knee: Floats
    onto: Points  # Lanes that project a point on the leading directions,
    damp: Points  # that turn the projection into the change which their gains make,
    undamp: Points  # and into the change which undoes that.

    def __post_init__(self) -> None:
        """The kernels trust these shapes, which may have come from a file."""
        width, blocks = len(self.shift), len(self.onto)
        back = (-(-width // WIDTH), blocks * WIDTH, WIDTH)
        shapes = [array.shape for array in (self.knee, self.onto, self.damp, self.undamp)]
        types = [array.dtype.name for array in vars(self).values()]
        if types != ["float64"] * 3 + ["float32"] * 3:
            raise ValueError("inconsistent scaling")
        if shapes != [(width,), (blocks, width, WIDTH), back, back] or not (self.knee > 0).all():
            raise ValueError("inconsistent scaling")

    @classmethod
    def learn(cls, X: Floats, y: Indices, schema: Schema, rng: np.random.Generator) -> Self:
        """Learn from rows and their classes, which are numbered from 0 without gaps."""
        median, (low, high) = np.median(X, axis=0), usual_range(X)
        usual = _usual(X - median)
        # In a column that is mostly one value, the few others are what it has to tell.
        rare = np.where(np.mean(median == X, axis=0) > 0.5, HEAVY_TAIL * usual, 0)
        low = np.minimum(low, np.maximum(X.min(axis=0), median - rare))
        high = np.maximum(high, np.minimum(X.max(axis=0), median + rare))
        farthest = np.maximum(high - median, median - low)
        compressed = (usual > 0) & (farthest > _LONG_TAIL * usual) & _heavy(X, y)
        knee = np.where(compressed, _KNEE * usual, _STRAIGHT * farthest)
        constant = farthest < 1e-200
        knee[constant] = _CONSTANT_KNEE * np.where(median, np.abs(median), 1)[constant]
        knee = np.maximum(knee, 1e-200)
        span = np.ptp(_compress(np.array([low, high]), median, knee, np.ones(len(knee))), axis=0)
        factor = 1 / np.where(constant, -np.log2(_CONSTANT_KNEE), span.astype(np.float64))

        def scaled() -> tuple[Floats, Floats]:
            """Each row's offset from the mean of all, and from that of its class."""
            points = _compress(np.clip(X, low, high), median, knee, factor)
            mean: Floats = points.mean(0, np.float64)
            return points - mean, points - moments(points, y)[1][y]

        is_number = np.array([name in schema.names for name in schema.columns])
        if not is_number.all():
            numbers = is_number & ~constant
            variance = scaled()[1][:, numbers].var(axis=0).mean() if numbers.any() else 2
            knee[~is_number] = _STRAIGHT
            factor[~is_number] = _STRAIGHT * _category_weights(X, y, schema, variance)

        ways, gains = np.zeros((X.shape[1], WIDTH)), np.ones(WIDTH)
        if not constant.all():
            categorical = sum(feature.categories is not None for feature in schema.features)
            features = max(int(np.count_nonzero(is_number & ~constant)) + categorical, 1)
            offsets, residuals = (part[:, ~constant] for part in scaled())
            ways[~constant], gains = _shape(offsets, residuals, features, rng)
        lanes = ways.T, ways * (gains - 1), ways * (1 / gains - 1)
        return cls(median, factor, knee, *(to_lanes(np.ascontiguousarray(m)) for m in lanes))

    def apply(self, X: Floats) -> Points:
        return _scale(X, self.shift, self.knee, self.factor, self.onto, self.damp)

    def ranges(self, X: Floats) -> Points:
        """Each value's distance from its column's median, in ranges of that column."""
        return _compress(X, self.shift, self.knee, self.factor)

    def undo(self, points: Floats) -> Floats:
        octaves = self._undamp(points) / self.factor
        part, whole = np.modf(np.abs(octaves))
        deviations: Floats = np.sign(octaves) * ((1 + part) * 2**whole - 1) * self.knee
        rows = self.shift + deviations
        rows[np.abs(rows) < 1e-5 * self.knee / self.factor] = 0  # Single precision leaves noise.
        return rows

    def compare(self, a: Floats, b: Floats) -> Floats:
        return np.abs(self._undamp(a - b))

    def _undamp(self, points: Floats) -> Floats:
        rows = np.array(points, np.float32, order="C", ndmin=2)
        return _bend(rows, self.onto, self.undamp).reshape(points.shape).astype(np.float64)


def usual_range(X: Floats) -> tuple[Floats, Floats]:
    """Each column's least and greatest value, but for the few that could be glitches."""
    spare = min(max(3, len(X) // 1000), len(X) // 30)
    ordered, many = np.sort(X, axis=0), max(spare, len(X) // 100)
    low, high = ordered[spare], ordered[-1 - spare]
    inner_low, inner_high = ordered[many], ordered[-1 - many]
    # More than a few are glitches too, if they are absurdly far from all but 1% of the rest.
    absurd = np.where(inner_high > inner_low, _ABSURD * (inner_high - inner_low), np.inf)
    low = np.where(inner_low - low > absurd, inner_low, low)
    return low, np.where(high - inner_high > absurd, inner_high, high)


def _category_weights(X: Floats, y: Indices, schema: Schema, variance: float) -> Floats:
    """A weight for each column of the categorical features.

    A feature counts in full if it tells the class. If it does not, it varies only as much as a
    number does within a class, which is `variance`.
    """
    weights, start = [], 0
    for feature in schema.features:
        stop = start + (1 if feature.categories is None else len(feature.categories) + 1)
        if feature.categories is not None:
            values = X[:, start:stop].argmax(axis=1)
            weight = np.sqrt(max(_association(values, y), variance / 2, 1e-6))
            # Where many values came only once, one that never came is no surprise either.
            expects_more = np.count_nonzero(np.bincount(values) == 1) > len(X) / 200
            weights += [weight] * len(feature.categories) + [weight / UNSEEN if expects_more else 1]
        start = stop
    return np.array(weights)


def _association(values: Indices, y: Indices) -> float:
    """Goodman and Kruskal's tau: how much of the class a value tells, with each row left out."""
    pairs = np.unique(values * (y.max() + 1) + y, return_inverse=True, return_counts=True)
    agreement = np.mean((pairs[2][pairs[1]] - 1) / np.maximum(np.bincount(values)[values] - 1, 1))
    chance = np.mean(np.bincount(y)[y] / len(y))
    return float((agreement - chance) / (1 - chance)) if chance < 1 else 0


def _usual(deviations: Floats) -> Floats:
    """The median size of each column's deviations, leaving out those that are 0."""
    sizes = np.sort(np.abs(deviations), axis=0)
    middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
    usual: Floats = sizes[middle, np.arange(sizes.shape[1])]
    return usual


def _heavy(X: Floats, y: Indices) -> Mask:
    """The columns that may be compressed. A class far from the others is not a heavy tail."""
    classes = (X[own] for own in members_of(y))
    deviations = np.concatenate([rows - np.median(rows, axis=0) for rows in classes])
    usual = _usual(deviations)
    heavy: Mask = usual_range(np.abs(deviations))[1] > HEAVY_TAIL * usual
    return np.ones_like(heavy) if heavy.sum() > 0.1 * np.count_nonzero(usual) else heavy


def _shape(
    offsets: Floats, residuals: Floats, features: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The leading directions, and the gain of each. Any other direction has a gain of 1."""
    basis = _leading(offsets, rng)
    projected = residuals @ basis
    squares, turn = np.linalg.eigh(projected.T @ projected)
    mean = squares.sum() / min(features, WIDTH) + 1e-30
    gains = np.sqrt((DAMPING + squares[0] / mean) / (DAMPING + squares / mean))
    if others := len(basis) - len(squares):
        rest = (np.square(residuals).sum() - squares.sum()) / others
        gains *= _LEAD / (1 + (_LEAD - 1) * np.clip(rest / mean, 0, 1))
    spare = (0, WIDTH - len(gains))
    return np.pad(basis @ turn, ((0, 0), spare)), np.pad(gains, spare, constant_values=1)


def _leading(offsets: Floats, rng: np.random.Generator) -> Floats:
    """The `WIDTH` directions of most variance, by subspace iteration."""
    width = offsets.shape[1]
    basis = rng.normal(size=(width, min(width, 2 * WIDTH)))
    for _ in range(3):
        basis = np.linalg.qr(offsets.T @ (offsets @ basis))[0]
    projected = offsets @ basis
    return np.asarray(basis @ np.linalg.eigh(projected.T @ projected)[1][:, -WIDTH:])


@kernel
def _scale(
    X: Floats, shift: Floats, knee: Floats, factor: Floats, onto: Points, damp: Points
) -> Points:
    return _bend(_compress(X, shift, knee, factor), onto, damp)


@kernel
def _compress(X: Floats, shift: Floats, knee: Floats, factor: Floats) -> Points:
    """Linear up to the knee, and then half as steep at each doubling.

    That is a logarithm drawn in straight lines, which is how a float's bits read as an integer.
    Unlike `log`, it vectorises, and is the same on every machine.
    """
    out = np.empty(X.shape, np.float32)
    for i in range(len(X)):
        for f in range(X.shape[1]):
            deviation = X[i, f] - shift[f]
            bits = np.float64(1 + abs(deviation) / knee[f]).view(np.int64)
            out[i, f] = np.copysign((bits - _ONE) * (factor[f] / _OCTAVE), deviation)
    return out


@kernel
def _bend(points: Points, onto: Points, back: Points) -> Points:
    """Add to each point, in place, what the lanes `back` make of its projection."""
    for start in range(0, len(points), _TILE):
        tile = points[start : start + _TILE]
        change = multiply(multiply(tile, onto), back)
        for i in range(len(tile)):
            for f in range(tile.shape[1]):
                tile[i, f] += change[i, f]
    return points
