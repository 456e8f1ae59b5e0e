"""What `adaptive` promises beyond the suite of every detector."""

from collections import Counter

import numpy as np
import pytest
from firstsight import Adaptive, from_bytes
from firstsight.algorithms.adaptive.scaling import LearnedScaling
from firstsight.schema import Schema

from benchmarks.adaptive.streams import false_patterns, read, score
from tests.streams import blobs, eventful, trained


def born(events):
    return [event.pattern for event in events if event.type == "new"]


def gaussians(rng, centres, rows):
    y = rng.integers(len(centres), size=rows)
    return centres[y] + rng.normal(size=(rows, centres.shape[1])), y.astype(str)


def apart(count, features):
    """Centres 15 standard deviations apart, along a direction that no feature has to itself."""
    return np.outer(15 * np.arange(count), np.ones(features) / np.sqrt(features))


# The better strict F1 of release 0.1.0 and of a pipeline of nearest neighbours and HDBSCAN.
@pytest.mark.parametrize(
    ("name", "best"),
    [("moa3", 1), ("rbf", 1), ("pendigits", 0.8), ("beans", 0.69), ("frogs", 0.61)],
)
def test_public_streams_score_as_well_as_the_simpler_methods(shared, name, best):
    assert score(read(shared / "streams" / name), seeds=1)["strict_f1"] > best - 0.03


@pytest.mark.parametrize("shape", ["Gaussian", "Correlated", "Student's t, 4 degrees"])
@pytest.mark.parametrize(("features", "rows"), [(2, 100_000), (20, 50_000), (200, 10_000)])
def test_rows_like_those_of_training_make_no_pattern(shape, features, rows):
    patterns, unknown = false_patterns(shape, features, rows)
    assert patterns == 0
    assert unknown < 0.025


@pytest.mark.parametrize("features", [2, 20, 200])
def test_each_new_class_is_one_pattern(features):
    rng = np.random.default_rng(0)
    centres = np.r_[np.zeros((1, features)), np.linalg.qr(rng.normal(size=(features, 2)))[0].T * 20]
    centres = np.r_[centres, -centres[1:]]
    X, y = gaussians(rng, centres, 8000)
    result = Adaptive().fit(*gaussians(rng, centres[:3], 1500)).process(X)
    assert len(born(result.events)) == 2
    pairs = Counter(zip(y, result.labels, strict=True)).most_common(5)
    assert len({label for (_, label), _ in pairs}) == 5
    assert sum(count for _, count in pairs) > 0.97 * len(X)


@pytest.mark.parametrize(("features", "gap"), [(2, 4), (10, 5)])
def test_a_small_class_close_to_a_round_one_is_not_taken_for_its_fringe(features, gap):
    rng, centres = np.random.default_rng(0), apart(2, features)
    model = Adaptive().fit(*gaussians(rng, centres, 2000))
    X, _ = gaussians(rng, centres, 8000)
    X[::8] = rng.normal(size=X[::8].shape) - gap * np.eye(features)[0]
    assert born(model.process(X).events) == ["NP-1"]


@pytest.mark.parametrize("features", [2, 20])
def test_drift_is_followed_and_is_no_novelty(features):
    rng = np.random.default_rng(0)
    model = Adaptive().fit(*gaussians(rng, apart(2, features), 1000))
    X, y = gaussians(rng, apart(2, features), 20_000)
    X[:, 0] += np.linspace(0, 25, len(X))
    X[::500, 0] -= 8  # Stragglers, in the track that the classes leave.
    result = model.process(X)
    assert not born(result.events)
    assert np.mean(result.labels == y) > 0.96


def test_a_class_keeps_its_name_as_it_drifts_close_past_another():
    rng = np.random.default_rng(0)
    model = Adaptive().fit(*gaussians(rng, apart(2, 2), 1000))
    X, y = gaussians(rng, apart(2, 2), 6000)
    X[y == "0"] += np.linspace(0, 21, len(X))[y == "0", np.newaxis] * [1.2, 0.8]
    assert np.mean(model.process(X).labels[-1000:] == y[-1000:]) > 0.97


@pytest.mark.parametrize("features", [2, 20])
def test_noise_stays_unknown_and_hides_no_class(features):
    rng = np.random.default_rng(0)
    model = Adaptive().fit(*gaussians(rng, apart(2, features), 1000))
    X = rng.uniform(-40, 60, (30_000, features))
    result = model.process(X)
    assert not born(result.events)
    assert np.mean(result.labels == "unknown") > 0.95
    X[::5] = rng.normal(-20, 1, X[::5].shape)
    result = model.process(X)
    assert born(result.events) == ["NP-1"]
    assert np.mean(result.labels[::5] == "NP-1") > 0.8


def test_a_class_that_floods_the_stream_makes_no_pattern():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 4, (30, 10))
    model = Adaptive().fit(*gaussians(rng, centres, 3000))
    assert not born(model.process(gaussians(rng, centres[:1], 10_000)[0]).events)


@pytest.mark.parametrize("seed", range(3))
def test_a_class_that_begins_later_beside_a_pattern_is_told_from_it(seed):
    rng = np.random.default_rng(seed)
    centres = np.r_[apart(2, 10), [-15 * np.eye(10)[0]] * 2]
    centres[3, 1] = 6
    model = Adaptive().fit(*gaussians(rng, centres[:2], 1000))
    model.process(gaussians(rng, centres[:3], 2000)[0])
    model.process(gaussians(rng, centres, 3000)[0])
    assert model.predict(centres[2:]).tolist() == ["NP-1", "NP-2"]


def test_a_mode_that_is_absent_stays_while_the_rest_of_its_class_shifts():
    rng = np.random.default_rng(0)
    line = np.outer(rng.uniform(0, 30, 2000), [1, 0]) + rng.normal(size=(2000, 2))
    other = rng.normal([15, -40], 1, (500, 2))
    model = Adaptive().fit(np.r_[line, other], ["line"] * 2000 + ["other"] * 500)
    X = np.c_[rng.uniform(15, 30, 20_000), np.linspace(0, 12, 20_000)]
    model.process(X + rng.normal(size=X.shape))
    assert model.predict([[2, 0], [25, 12]]).tolist() == ["line", "line"]


def test_a_class_leaves_no_name_in_its_track():
    rng = np.random.default_rng(0)
    X, y = gaussians(rng, apart(2, 2), 20_000)
    X[y == "0", 0] -= np.linspace(0, 80, len(X))[y == "0"]  # It drifts during training, too.
    model = Adaptive().fit(X[:4000], y[:4000])
    assert not born(model.process(X[4000:]).events)
    assert model.predict([[-80, 0]]).tolist() == ["0"]
    assert set(model.predict(np.outer(range(65), [-1, 0]))) == {"unknown"}


@pytest.mark.parametrize(("along", "across"), [(20, 0), (0, 40)])
def test_a_class_has_all_its_ground_again_after_a_slow_excursion(along, across):
    rng = np.random.default_rng(0)

    def usual(rows):
        return np.outer(rng.uniform(0, 20, rows), [1, 1]) + rng.normal(size=(rows, 2))

    model = Adaptive().fit(usual(3000))
    path = np.linspace(0, [along + across, along - across], 20_000)
    model.process(path + rng.normal(size=path.shape))
    result = model.process(usual(2000))
    assert not born(result.events)
    assert np.mean(result.labels[100:] == "normal") > 0.97


@pytest.mark.parametrize("seed", range(6))
def test_a_pattern_that_drifts_slowly_through_noise_keeps_its_name(seed):
    rng = np.random.default_rng(seed)
    centres = np.r_[apart(2, 2), [[-10, 12]]]
    model = Adaptive().fit(*gaussians(rng, centres[:2], 2000))
    y = rng.choice(3, 40_000, p=[0.43, 0.43, 0.14])
    X = rng.normal(centres[y])
    X[y == 2, 1] -= np.linspace(0, 10, len(X))[y == 2]
    X[::10] = rng.uniform(-14, 14, X[::10].shape)
    assert born(model.process(X).events) == ["NP-1"]


def test_an_absent_class_takes_close_rows_although_a_pattern_is_nearer():
    rng = np.random.default_rng(0)
    X, y = gaussians(rng, np.array([[0, 0], [0, -60]]), 4000)
    X[:, 0] += rng.uniform(-30, 30, len(X))
    model = Adaptive().fit(X[:2000], y[:2000])
    X[::4] = rng.normal([0, 8], 1, X[::4].shape)
    assert born(model.process(X[2000:]).events) == ["NP-1"]
    X[y == "0"] = rng.normal([10, 8], 1, X[y == "0"].shape)
    assert not born(model.process(X).events)
    assert model.predict([[0, 8], [10, 8]]).tolist() == ["NP-1", "0"]


def test_a_class_is_told_by_a_few_directions_among_many_of_noise():
    rng = np.random.default_rng(0)
    signal = np.linalg.qr(rng.normal(size=(300, 8)))[0].T * 10
    model = Adaptive().fit(*gaussians(rng, signal, 2000))
    between = gaussians(rng, (signal[:1] - signal[1:2]) * 0.7, 500)[0]
    assert np.mean(model.predict(between) == "unknown") > 0.6


def test_noise_between_the_modes_of_a_class_stays_unknown():
    rng = np.random.default_rng(0)
    X, mode = gaussians(rng, rng.uniform(0, 100, (16, 3)), 3000)
    model = Adaptive().fit(X, mode.astype(int) % 2)
    assert np.mean(model.predict(rng.uniform(0, 100, (2000, 3))) == "unknown") > 0.95


@pytest.mark.parametrize(("after", "patterns"), [("ab", []), ("aAb", ["NP-1"])])
def test_a_class_may_jump_back_to_where_it_was_trained_unless_it_is_elsewhere(after, patterns):
    rng, model = np.random.default_rng(0), trained("adaptive")
    X, truth = blobs(("ab", 6000))
    X[np.array(truth) == "a", 0] += np.linspace(0, -8, truth.count("a"))
    assert not born(model.process(X).events)
    places = {"a": [0, 0, 0], "A": [-8, 0, 0], "b": [10, 10, 10]}
    X = rng.normal([places[name] for name in after * 300], 0.4)
    assert born(model.process(X).events) == patterns
    assert model.predict([places["a"]]).tolist() == (patterns or ["a"])


def test_a_pattern_that_returns_has_its_name_from_its_first_row():
    model = trained("adaptive")
    events = model.process(blobs(("abc", 1000), ("ab", 15_000))[0]).events
    assert [e.type for e in events if e.type != "extended"] == ["new", "slept"]
    assert model.process([[10, -6, 5]]).labels[0] == "NP-1"
    events = model.process(blobs(("abc", 5000), seed=1)[0]).events
    assert [(e.type, e.pattern) for e in events if e.type != "extended"] == [("recurred", "NP-1")]


@pytest.mark.parametrize("seed", range(3))
def test_two_ends_of_one_class_are_merged_when_its_middle_comes(seed):
    rng, model = np.random.default_rng(seed), trained("adaptive")

    def along(places):
        return rng.normal([10, -6, 5], 0.4, (len(places), 3)) + np.outer(places, [0, 0, 1])

    assert born(model.process(along(rng.choice([0, 5], 1000))).events) == ["NP-1", "NP-2"]
    events = model.process(along(rng.uniform(0, 5, 8000))).events
    assert "merged" in {event.type for event in events}
    assert set(model.predict(along(np.linspace(0, 5, 50)))) - {"unknown"} == {"NP-1"}


def test_patterns_that_a_person_told_apart_are_not_merged():
    rng, model = np.random.default_rng(0), trained("adaptive")
    X = rng.normal([10, -6, 5], 0.4, (30_000, 3))
    X[::2, 2] += np.clip(np.linspace(8, -22, 15_000), 1, 5)
    model.process(X[:1000])
    unnamed = from_bytes(model.to_bytes())
    model.label("NP-1", "scan")
    model.label("NP-2", "flood")
    assert "merged" in {event.type for event in unnamed.process(X[1000:]).events}
    assert "merged" not in {event.type for event in model.process(X[1000:]).events}


def test_units_change_no_decision():
    X, _ = eventful()
    train, y = blobs(("ab", 600), seed=99)
    scale, shift = np.array([1e-9, 1, -1e12]), np.array([0, 1e6, 3])
    expected = Adaptive().fit(train, y).process(X).labels
    labels = Adaptive().fit(train * scale + shift, y).process(X * scale + shift).labels
    assert np.mean(labels == expected) > 0.999


@pytest.mark.parametrize("features", [3, 50])
def test_scaling_is_undone_for_events(features):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (500, features))
    X[:, 0] = 7
    scaling = LearnedScaling.learn(X, np.zeros(500, int), Schema.infer(X), rng)
    X[:, 0] = 9
    assert scaling.undo(scaling.apply(X).astype(float)) == pytest.approx(X, rel=1e-3, abs=1e-3)


def test_a_pattern_needs_min_pattern_rows():
    X, _ = blobs(("ab", 200), ("c", 60), ("ab", 500))
    assert born(trained("adaptive").process(X).events)
    assert not born(trained("adaptive", min_pattern=100).process(X).events)
    assert born(trained("adaptive", min_pattern=100).process(blobs(("abc", 900))[0]).events)
