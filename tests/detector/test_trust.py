"""The default detector on training sets as people really have them, and on slow or rare faults."""

import numpy as np
import pytest
from firstsight import Adaptive, InputError
from firstsight.scores import Confusion
from firstsight_worker.offline.datasets import generated

from tests.streams import blobs, trained


def of_type(events, type):
    return [event for event in events if event.type == type]


def accuracy(model, spells=("ab", 3000)):
    X, y = blobs(spells, seed=5)
    return np.mean(model.process(X).labels == y)


def test_a_mistyped_label_is_reported_and_renames_nothing():
    X, y = blobs(("ab", 600))
    row = y.index("a")
    y[row] = "A"
    model = Adaptive().fit(X, y)
    assert model.training_report.suspect_labels == ((row, "A", "a"),)
    assert model.training_report.too_few == ("A",)
    assert accuracy(model) > 0.97


def test_wrong_labels_in_one_row_of_a_hundred_do_no_harm():
    X, y = blobs(("abc", 3000))
    y[::100] = ["c" if label == "a" else "a" for label in y[::100]]
    model = Adaptive().fit(X, y)
    assert [s.row for s in model.training_report.suspect_labels] == list(range(0, 3000, 100))
    assert accuracy(model, ("abc", 5000)) > 0.97


@pytest.mark.parametrize("rows", [[17], [17, 40, 41, 300, 599]])
def test_glitched_cells_are_reported_and_blind_no_feature(rows):
    X, y = blobs(("ab", 600))
    X[rows, 2] = 99_999
    model = Adaptive().fit(X, y)
    assert model.training_report.glitches == tuple((row, "x3") for row in rows)
    assert model.predict([[0, 0, 0], [0, 0, 3]]).tolist() == ["a", "unknown"]


def test_the_report_says_what_to_expect_of_classes_that_overlap():
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b", "c"], 13_000)
    X = rng.normal(size=(len(y), 4)) + np.outer(2 * (y == "b") + 30 * (y == "c"), [1, 0, 0, 0])
    model = Adaptive().fit(X[:3000], y[:3000])
    report, labels = model.training_report, model.predict(X[3000:])
    assert report.accuracy == pytest.approx(np.mean(labels == y[3000:]), abs=0.025)
    assert report.unknown_share == pytest.approx(np.mean(labels == "unknown"), abs=0.01)
    assert {mixup[:2] for mixup in report.confusions} == {("a", "b"), ("b", "a")}


def test_classes_of_a_few_rows_do_not_loosen_the_rest():
    rng, (X, y) = np.random.default_rng(0), blobs(("ab", 1000))
    probes = rng.normal(0, 0.8, (2000, 3))
    tiny = np.r_[X, rng.uniform(-30, 30, (24, 3))], y + [f"tiny {at // 3}" for at in range(24)]
    flagged = [
        np.mean(Adaptive().fit(*rows).predict(probes) == "unknown") for rows in ((X, y), tiny)
    ]
    assert flagged[1] > 0.7 * flagged[0] > 0.2


def test_constant_columns_change_nothing():
    (train, y), (X, _) = blobs(("ab", 600)), blobs(("abc", 3000), seed=1)
    expected = Adaptive().fit(train, y).process(X).labels
    train, X = (np.c_[rows, np.full((len(rows), 2), 7)] for rows in (train, X))
    assert np.mean(Adaptive().fit(train, y).process(X).labels == expected) > 0.995


def test_a_category_that_says_nothing_makes_no_pattern_and_hides_none():
    rng = np.random.default_rng(7)

    def frame(X):
        return dict(
            zip("xyz", X.T, strict=True), host=[f"h{n}" for n in rng.integers(100, size=len(X))]
        )

    X, y = blobs(("ab", 1000))
    model = Adaptive().fit(frame(X), y)
    assert not of_type(model.process(frame(blobs(("ab", 20_000), seed=1)[0])).events, "new")
    assert len(of_type(model.process(frame(blobs(("abc", 3000), seed=2)[0])).events, "new")) == 1


def test_embeddings_of_other_topics_are_unknown():
    rng = np.random.default_rng(0)

    def embed(topics):
        X = topics + rng.normal(size=topics.shape)
        return X / np.linalg.norm(X, axis=1, keepdims=True)

    topics, y = rng.normal(size=(30, 200)), np.arange(900) % 30
    model = Adaptive().fit(embed(topics[y]), y.astype(str))
    assert np.mean(model.predict(embed(topics[y])) == "unknown") < 0.03
    assert np.mean(model.predict(embed(rng.normal(size=(300, 200)))) == "unknown") > 0.95


def test_sensitivity_scales_the_share_of_unknowns():
    rng = np.random.default_rng(0)
    train, X = rng.lognormal(size=(3000, 4)), rng.lognormal(size=(20_000, 4))
    before = np.zeros(len(X), bool)
    for sensitivity in (0.25, 0.5, 1, 2, 4):
        flagged = Adaptive(sensitivity=sensitivity).fit(train).predict(X) == "unknown"
        assert (flagged >= before).all()
        assert 0.005 < flagged.mean() / sensitivity < 0.025
        before = flagged
    with pytest.raises(InputError, match=r"sensitivity is 5.*at most 4"):
        Adaptive(sensitivity=5).fit(train)


def drifting(model, rows=20_000):
    """Class a moves 20 deviations along the second feature."""
    X, y = blobs(("ab", rows))
    is_a = np.array(y) == "a"
    X[is_a, 1] -= np.linspace(0, 8, is_a.sum())
    return model.process(X), is_a


def test_drift_is_followed_and_reported_with_the_feature_that_moved():
    model = trained("adaptive")
    result, is_a = drifting(model)
    assert np.mean(result.labels[is_a] == "a") > 0.96
    events = of_type(result.events, "drifted")
    assert {(e.pattern, e.features[0].feature) for e in events} == {("a", "x2")}
    assert events[-1].features[0].value < -4
    assert events[-1].features[0].class_value == pytest.approx(0, abs=0.1)
    drift = model.census().drift
    assert drift["a"] > 5 > 0.5 > drift["b"]


def test_a_class_that_is_held_still_does_not_follow():
    model = trained("adaptive", follow_drift=False)
    result, is_a = drifting(model)
    assert "a" not in result.labels[is_a][-5000:]
    assert model.predict([[0, 0, 0]]).tolist() == ["a"]


def test_a_class_that_drifts_onto_a_trained_fault_is_that_fault():
    rng = np.random.default_rng(0)
    train = rng.normal(size=(1000, 3)) + np.outer(np.arange(1000) % 2, [12, 0, 0])
    model = Adaptive().fit(train, ["healthy", "fault"] * 500)
    wear = np.clip(np.linspace(0, 18, 15_000), 0, 12)
    result = model.process(rng.normal(size=(len(wear), 3)) + np.outer(wear, [1, 0, 0]))
    assert np.mean(result.labels[:3000] == "healthy") > 0.95
    assert np.mean(result.labels[-4000:] == "fault") > 0.95
    assert not of_type(result.events, "new")


def test_another_pattern_is_found_beside_more_named_ones_than_the_cap_on_micro_clusters():
    rng, model, count = np.random.default_rng(0), trained("adaptive"), 560
    for at in range(count):
        centre = [30 + 8 * (at % 10), 8 * (at // 10 % 10), 8 * (at // 100)]
        for event in of_type(model.process(rng.normal(centre, 0.4, (60, 3))).events, "new"):
            model.label(event.pattern, f"fault {at}")
        model.process(blobs(("ab", 200), seed=at)[0])
    assert len(model.patterns) > 0.95 * count
    (found,) = of_type(model.process(blobs(("abd", 6000))[0]).events, "new")
    assert model.predict([[-6, 10, 5], [30, 0, 0]]).tolist() == [found.pattern, "fault 0"]


def test_classes_are_still_found_among_much_noise_and_many_labels():
    rng = np.random.default_rng(0)
    centres, y = rng.uniform(-30, 30, (201, 10)), np.arange(4000) % 200
    model = Adaptive().fit(centres[y] + rng.normal(size=(len(y), 10)), y)
    X = rng.uniform(-40, 40, (40_000, 10))
    X[10_000::5] = centres[200] + rng.normal(size=(6000, 10))
    assert len(of_type(model.process(X).events, "new")) == 1


def test_a_distant_class_of_one_row_in_5000_is_found():
    X, _ = blobs(("ab", 150_000))
    X[::5000] = blobs(("c", 30))[0]
    result = trained("adaptive").process(X)
    assert len(of_type(result.events, "new")) == 1
    assert set(result.labels[::5000][-10:]) <= {"NP-1", "unknown"}
    assert "NP-1" in result.labels[::5000]


def test_an_explanation_quotes_the_whole_class():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 0.1, (1000, 2))
    X[:950, 0] += 5
    (explanation,) = Adaptive().fit(X).explain([[-3, 0]])
    assert explanation.features[0].class_value == pytest.approx(5, abs=0.1)


def test_the_demo_needs_no_labels():
    demo, confusion = generated.demo(), Confusion()
    truth = np.where(np.isin(demo.y, demo.y[:3000]), "normal", demo.y)
    labels = Adaptive().fit(demo.X[:3000]).process(demo.X).labels
    confusion.add(truth.tolist(), labels.tolist())
    assert confusion.strict(["normal"]).strict_f1 > 0.95


def test_a_glitch_in_a_column_that_is_nearly_constant_is_left_out():
    train, y = blobs(("ab", 2000), seed=99)
    rare = np.zeros(len(train))
    rare[:2] = 1, 99_999
    model = Adaptive().fit(np.c_[train, rare], y)
    assert [glitch.row for glitch in model.training_report.glitches] == [1]
    X, _ = blobs(("abc", 900))
    assert "NP-1" in model.process(np.c_[X, np.zeros(len(X))]).labels


def test_wrong_labels_that_fall_to_small_classes_are_found():
    rng = np.random.default_rng(0)
    y = np.r_[np.zeros(30_000, int), np.arange(1, 13).repeat(300)]
    X = rng.normal(np.outer(12 * y, [1, 1, 1]))
    y[:180] = rng.integers(1, 13, 180)
    suspects = {suspect.row for suspect in Adaptive().fit(X, y).training_report.suspect_labels}
    assert len(suspects) > 170
    assert suspects <= set(range(180))
