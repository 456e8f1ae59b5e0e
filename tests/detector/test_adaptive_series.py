"""`adaptive` on rows that are not independent, as a sensor's readings are not."""

import numpy as np
import pytest
from firstsight import Adaptive, from_bytes

from benchmarks.adaptive.streams import SERIES, in_runs
from tests.detector.test_adaptive import born


def readings(kind, rows, features=10):
    return SERIES[kind](np.random.default_rng(0), (rows, features))


@pytest.mark.parametrize("features", [3, 10])
@pytest.mark.parametrize("kind", SERIES)
def test_a_series_that_goes_on_as_in_training_makes_no_pattern(kind, features):
    X = readings(kind, 33_000, features)
    result = Adaptive().fit(X[:3000]).process(X[3000:])
    assert not born(result.events)
    assert np.mean(result.labels == "unknown") < 0.03


@pytest.mark.parametrize("features", [10, 30])
@pytest.mark.parametrize("kind", ["Wandering", "Four sources in turn"])
def test_a_sudden_fault_in_a_series_is_a_pattern_for_as_long_as_it_lasts(kind, features):
    X = readings(kind, 12_000, features)
    X[6000:8000, 0] += 8
    labels = Adaptive().fit(X[:3000]).process(X[3000:]).labels
    assert np.mean(np.char.startswith(labels[3000:5000].astype(str), "NP-")) > 0.9
    assert np.mean(labels[5000:] == "normal") > 0.95


def test_a_slow_fault_in_a_series_is_reported_as_drift():
    X = readings("Wandering", 12_000)
    X[6000:, 0] += np.linspace(0, 20, 6000)
    events = Adaptive().fit(X[:3000]).process(X[3000:]).events
    assert {event.type for event in events} == {"drifted"}


def test_a_series_is_decided_the_same_after_a_restore_in_its_midst():
    X = readings("Wandering", 9000)
    X[6000:, 0] += 8
    whole, model = (Adaptive().fit(X[:3000]) for _ in range(2))
    labels = []
    for part in np.array_split(X[3000:], 37):
        model = from_bytes(model.to_bytes())
        labels += model.process(part).labels.tolist()
    assert labels == whole.process(X[3000:]).labels.tolist()
    assert model.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("features", [1, 2, 4])
def test_a_sorted_training_file_hides_no_class(features):
    rng = np.random.default_rng(0)
    train, X = rng.normal(size=(3000, features)), rng.normal(size=(8000, features))
    X[::6, 0] += 5
    labels = Adaptive().fit(train[train[:, 0].argsort()]).process(X).labels
    assert np.mean(labels[::6] == "NP-1") > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_a_series_of_many_features_makes_no_pattern(seed):
    X = SERIES["Wandering"](np.random.default_rng([30, seed]), (60_000, 30))
    assert not born(Adaptive().fit(X[:3000]).process(X[3000:]).events)


@pytest.mark.parametrize("features", [4, 30])
@pytest.mark.parametrize("length", [4, 15])
def test_rows_that_come_in_runs_keep_their_class_as_training_said(length, features):
    X, y = in_runs(np.random.default_rng(0), (23_000, features), length)
    model = Adaptive().fit(X[:3000], y[:3000])
    result = model.process(X[3000:])
    assert not born(result.events)
    assert np.mean(result.labels == y[3000:]) > model.training_report.accuracy - 0.03 > 0.9


def test_a_new_class_that_comes_in_runs_is_one_pattern():
    rng = np.random.default_rng(0)
    model = Adaptive().fit(*in_runs(rng, (3000, 10), 15))
    X, y = in_runs(rng, (10_000, 10), 15, classes=4)
    result = model.process(X)
    assert len(born(result.events)) == 1
    assert np.mean(result.labels[y == 3] == "NP-1") > 0.8
