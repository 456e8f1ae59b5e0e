"""The fold over events, and what people and shards do with a detector's names."""

from collections import Counter

import firstsight
import msgspec
import pytest
from firstsight import Event, InputError
from firstsight.names import History, Names, rank
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.streams import CENTRES, blobs, trained

PATTERNS = ["NP-1", "NP-1-p1", "NP-2", "NP-3-p1", "NP-4"]


def event(type, pattern, number=0, shard=0, generation=0, **fields):
    id = f"p{shard}-g{generation}-e{number}"
    return Event(id=id, type=type, pattern=pattern, position=number, partition=shard, **fields)


def fold(*events):
    return History([*(event("new", name) for name in PATTERNS), *events])


@st.composite
def histories(draw):
    """Events as shards could publish them: each action has its own revision."""
    events, pattern = [], st.sampled_from(PATTERNS)
    for number in range(1, draw(st.integers(1, 25))):
        common = {
            "number": number,
            "shard": draw(st.integers(0, 1)),
            "epoch": draw(st.integers(0, 1)),
        }
        a, b = draw(st.lists(pattern, min_size=2, max_size=2, unique=True))
        choices = [
            event(
                "labelled",
                a,
                label=draw(st.sampled_from(["x", "y", None])),
                revision=number,
                **common,
            ),
            event("merged", a, into=b, **common),
            event("merged", a, into=b, revision=number, **common),
            event("unmerged", a, into=b, revision=number, **common),
            event(draw(st.sampled_from(["new", "slept", "recurred", "forgotten"])), a, **common),
            event("started", "", generation=number, shards=draw(st.integers(1, 2)), **common),
        ]
        events.append(draw(st.sampled_from(choices)))
    return events


def meaning(names):
    return [(names.group(name), names.state_of(name)) for name in PATTERNS], names.patterns


@settings(max_examples=300)
@given(histories(), st.randoms(use_true_random=False))
def test_neither_the_order_of_events_nor_repeats_change_the_names(events, random):
    shuffled = random.sample(events * 2, 2 * len(events))
    first, second = History(events), History(shuffled)
    assert (first.generation, first.serial) == (second.generation, second.serial)
    for epoch, names in first.epochs.items():
        assert meaning(names) == meaning(second.epochs[epoch])
        halves = [History(part).epochs.get(epoch, Names()) for part in (events[::2], events[1::2])]
        halves[0].update(halves[1])
        stored = msgspec.json.decode(msgspec.json.encode(halves[0]), type=Names)
        assert meaning(stored) == meaning(names)


@settings(max_examples=300)
@given(histories())
def test_no_chain_of_merges_joins_two_classes_or_two_that_were_unmerged(events):
    names = Names()
    for each in events:
        names.apply(each)
    answers = {e.pattern: e.label for e in events if e.type == "labelled"}
    actions = {frozenset((e.pattern, e.into)): e.type for e in events if e.into and e.revision}
    for name in PATTERNS:
        members = names.members(name)
        assert {answers.get(member) for member in members} - {None} == {names.label_of(name)} - {
            None
        }
        assert names.resolve(name) == min(members, key=rank)
        assert all(actions.get(frozenset((name, other))) != "unmerged" for other in members)


def test_two_shards_cannot_join_two_named_patterns_through_a_third():
    names = fold(
        event("labelled", "NP-1", label="scan", revision=1),
        event("labelled", "NP-2", label="flood", revision=2),
        event("merged", "NP-4", into="NP-2", shard=1),
        event("merged", "NP-4", into="NP-1"),
    ).current
    assert [names.label_of(name) for name in ("NP-1", "NP-2", "NP-4")] == ["scan", "flood", "scan"]


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (
            [event("labelled", "NP-1", label="x"), event("merged", "NP-2", into="NP-1")],
            "merged into NP-1",
        ),
        ([event("forgotten", "NP-2", 5)], "forgotten"),
        ([event("started", "", generation=1, epoch=1)], "retired"),
    ],
)
def test_a_label_that_would_mislead_is_refused(events, reason):
    fold().check_label("NP-2", "y")
    with pytest.raises(InputError, match=reason):
        fold(*events).check_label("NP-2", "y")


def test_a_pattern_is_forgotten_only_once_every_shard_has_forgotten_it():
    events = [event("adopted", "NP-1", shard=1), event("forgotten", "NP-1", 5)]
    assert fold(*events).current.state_of("NP-1") == "awake"
    fewer = event("started", "", 6, generation=1, shards=1)
    assert fold(*events, fewer).current.state_of("NP-1") == "forgotten"


each_detector = pytest.mark.parametrize("name", firstsight.DETECTORS)


def label_at(model, centre):
    return Counter(model.predict(blobs((centre, 60), seed=5)[0])).most_common(1)[0][0]


def with_two_patterns(name):
    model = trained(name)
    events = model.process(blobs(("abc", 1500), ("abcd", 2000))[0]).events
    return model, events, label_at(model, "c"), label_at(model, "d")


@each_detector
def test_an_unmerged_pattern_has_its_name_back_for_good(name):
    model, events, c, d = with_two_patterns(name)
    events += model.merge(d, c)
    assert label_at(model, "d") == c
    events += model.label(c, "first")
    with pytest.raises(InputError, match=f"{d} was merged into {c}"):
        model.label(d, "second")
    model = firstsight.from_bytes(model.to_bytes())
    events += model.unmerge(d)
    model.adopt(event("merged", d, into=c, shard=1))
    assert [label_at(model, centre) for centre in "cd"] == ["first", d]
    assert History(events).current.group(d) == model.state.names.group(d)


def test_a_name_can_be_corrected_after_a_merge():
    model, _, c, d = with_two_patterns("minas")
    model.label(d, "old")
    model.merge(c, d)
    model.label(c, "new")
    assert [label_at(model, centre) for centre in "cd"] == ["new", "new"]


def test_a_refused_action_changes_nothing():
    model, _, c, d = with_two_patterns("minas")
    model.label(c, "x")
    model.label(d, "y")
    before = model.to_bytes()
    for action, arguments, reason in [
        (model.label, ("NP-99", "x"), "there is no NP-99"),
        (model.label, ("MC-1", "x"), "there is no MC-1"),
        (model.label, ("cruising", "x"), "not a pattern's name"),
        (model.label, (c, "x" * 1001), "the limit is 1,000"),
        (model.merge, (c, d), "take one of the names back"),
        (model.unmerge, (d,), "not merged"),
    ]:
        with pytest.raises(InputError, match=reason):
            action(*arguments)
    assert model.to_bytes() == before


def test_a_pattern_can_be_named_as_soon_as_it_is_published():
    model, X = trained("minas", discovery_lag=500), blobs(("abc", 3000))[0]
    while not model.upcoming():
        model.process(X[model.position : model.position + 10])
    for found in model.upcoming():
        model.label(found.pattern, "early")
    model.process(X[model.position :])
    assert label_at(model, "c") == "early"


@each_detector
def test_a_fresh_start_uses_no_name_or_id_again(name):
    _, events, c, _ = with_two_patterns(name)
    again = trained(name)
    later = again.serve(epoch=1, generation=1, used=History(events))
    later += again.process(blobs(("abe", 1500))[0]).events
    assert not {e.id for e in events} & {e.id for e in later}
    assert not {e.pattern for e in events if e.type == "new"} & {e.pattern for e in later}
    assert History(events + later).is_retired(c)
    with pytest.raises(InputError):
        again.label(c, "stale")


def test_a_model_that_is_carried_over_announces_its_names():
    model, events, c, d = with_two_patterns("minas")
    events += model.label(c, "scan", revision=40)
    for used, epoch in [([], 0), (events, 1)]:
        copy = firstsight.from_bytes(model.to_bytes())
        names = History(used + copy.serve(0, 1, epoch, epoch, History(used))).current
        assert (names.label_of(c), names.state_of(d)) == ("scan", "awake")
        copy.label(c, "probe", revision=1)
        assert label_at(copy, "c") == "probe"


@pytest.mark.parametrize("way", ["retrained", "started afresh"])
def test_a_name_that_a_row_gave_can_still_be_corrected_by_rows_in_a_later_model(way):
    model = trained("adaptive")
    model.process(blobs(("abc", 1000))[0])
    model.partial_fit(blobs(("c", 1))[0], ["scna"])
    if way == "retrained":
        old, model = model, trained("adaptive")
        model.inherit(old)
    else:
        model.serve(epoch=1, generation=1)
    model.partial_fit(blobs(("c", 20), seed=1)[0], ["scan"] * 20)
    assert [(p.name, p.label) for p in model.patterns] == [("NP-1", "scan")]


def test_a_name_that_meant_something_else_is_not_brought_in():
    used = History(trained("minas").process(blobs(("abe", 1500))[0]).events)
    model, _, c, _ = with_two_patterns("minas")
    assert c in used.current.found
    model.label(c, "scan")
    announced = model.serve(0, 1, 1, 1, used)
    assert not {e.pattern for e in announced} & set(used.current.found)
    assert label_at(model, "c") == "scan"


@each_detector
def test_one_shard_takes_over_all_that_another_knew(name):
    first, second = trained(name), trained(name)
    second.serve(1, 2)
    first.process(blobs(("abc", 1500))[0])
    second.process(blobs(("abd", 1500))[0])
    c, d = label_at(first, "c"), label_at(second, "d")
    second.label(d, "named")
    first.absorb(second)
    assert [label_at(first, centre) for centre in "abcd"] == ["a", "b", c, "named"]


@each_detector
def test_named_patterns_survive_retraining_on_other_ranges_and_columns(name):
    old, _, c, d = with_two_patterns(name)
    old.label(c, "scan")
    X, y = blobs(("ab", 600), ("e", 200), seed=4)
    new = firstsight.create(name).fit({"x3": X[:, 2], "x1": X[:, 0], "x2": X[:, 1]}, y)
    assert "Named patterns carried over: 1." in new.inherit(old)
    probes = [[row[2], row[0], row[1]] for row in map(CENTRES.get, "cd")]
    assert new.predict(probes).tolist() == ["scan", "unknown"]
    assert [(p.name, p.label) for p in new.patterns] == [(c, "scan")]
    assert new.serial >= rank(d)[0]
