"""How events become the list that people see, and which of their actions are let through."""

from itertools import count

import pytest
from firstsight import Event, InputError
from firstsight_worker.console.undoing import undo_for
from firstsight_worker.control.catalogue import Catalogue
from firstsight_worker.control.labelling import check, label_for
from firstsight_worker.runtime.labels import Merge, Unmerge
from firstsight_worker.runtime.tally import Sighting

serial = count(1)


def event(type, pattern, epoch=0, **fields):
    n = next(serial)
    own = {"id": f"p0-g{epoch}-e{n}", "position": n, "partition": 0, "epoch": epoch}
    return Event(type=type, pattern=pattern, **own | fields)


def new(*names, **fields):
    return [event("new", name, size=10, **fields) for name in names]


def catalogue_of(*events):
    catalogue = Catalogue()
    for each in events:
        catalogue.apply(each, 1000 * each.position)
    return catalogue


def listed(catalogue):
    return [(p.pattern, p.label, p.state, p.merged) for p in catalogue.patterns()]


def test_unnamed_patterns_come_first_and_merged_ones_count_together():
    catalogue = catalogue_of(
        *new("NP-1", "NP-2", "NP-3", "NP-4", "NP-5"),
        event("labelled", "NP-1", label="scan", revision=1),
        event("merged", "NP-4", into="NP-3"),
        event("forgotten", "NP-5"),
    )
    catalogue.count([{"NP-1": Sighting(900, 0, 1), "NP-4": Sighting(5, 0, 1)}] * 2)
    assert [(p.pattern, p.size) for p in catalogue.patterns()] == [
        ("NP-3", 30),
        ("NP-2", 10),
        ("NP-1", 1810),
        ("NP-5", 10),
    ]
    assert catalogue.find("NP-4").pattern == "NP-3"


def test_after_a_fresh_start_old_patterns_are_retired_and_their_names_stay_with_them():
    catalogue = catalogue_of(
        *new("NP-1"),
        event("labelled", "NP-1", label="cavitation", revision=1),
        event("label_requested", "NP-1", cluster="MC-4"),
        event("asked", "unknown", rows=((0, 7),)),
        event("started", "", epoch=1, shards=1),
        *new("NP-2", epoch=1),
    )
    assert listed(catalogue) == [("NP-2", None, "awake", []), ("NP-1", "cavitation", "retired", [])]
    assert catalogue.questions() == []
    for old in "NP-1", "MC-4":
        with pytest.raises(InputError, match="retired"):
            check(catalogue.history, label_for(old, "leak"))


def test_patterns_with_different_names_stay_apart_whatever_shards_merge():
    catalogue = catalogue_of(
        *new("NP-1", "NP-2", "NP-3"),
        event("labelled", "NP-1", label="leak", revision=1),
        event("labelled", "NP-2", label="fire", revision=2),
        event("merged", "NP-3", into="NP-1"),
        event("merged", "NP-3", into="NP-2", shard=1),
    )
    assert {p.pattern: p.label for p in catalogue.patterns()} == {"NP-1": "leak", "NP-2": "fire"}
    with pytest.raises(InputError, match="take one of the names back"):
        check(catalogue.history, Merge("NP-2", "NP-1"))


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        (label_for("NP-2", "fire"), "was merged into NP-1"),
        (label_for("NP-3", "fire"), "forgotten"),
        (label_for("NP-9", "fire"), "there is no NP-9"),
        (Merge("NP-2", "NP-1"), "one pattern already"),
        (Unmerge("NP-1"), "kept its name"),
    ],
)
def test_an_action_that_cannot_hold_is_refused_with_the_reason(said, reason):
    catalogue = catalogue_of(
        *new("NP-1", "NP-2", "NP-3"),
        event("labelled", "NP-1", label="leak", revision=1),
        event("merged", "NP-2", into="NP-1"),
        event("forgotten", "NP-3"),
    )
    with pytest.raises(InputError, match=reason):
        check(catalogue.history, said)


@pytest.mark.parametrize(
    ("subject", "answer", "reason"),
    [
        ("NP-1", "NP-2", "merge them"),
        ("NP-1", "x" * 1001, "the limit is 1,000"),
        ("NP-1", " ", "cannot name a class"),
        ("leak", "NP-1x", "neither a pattern"),
        ("0:x", "leak", "PARTITION:OFFSET"),
        ("0:41", None, "cannot be cleared"),
    ],
)
def test_a_label_that_makes_no_sense_is_refused(subject, answer, reason):
    with pytest.raises(InputError, match=reason):
        label_for(subject, answer)


def test_what_is_announced_again_counts_once():
    def named():
        return event("labelled", "NP-1", label="leak", revision=1)

    catalogue = catalogue_of(*new("NP-1"), named(), event("inherited", "NP-1", size=99), named())
    [pattern] = catalogue.patterns()
    assert pattern.size == 10
    assert undo_for(catalogue.life(pattern), catalogue.history).fields == {"clear": "yes"}


def test_a_pattern_that_a_new_model_inherits_is_compared_with_that_models_classes():
    catalogue = catalogue_of(
        *new("NP-1", centre={"heat": 9.0}, nearest_class="normal", rows=((0, 7),)),
        event("inherited", "NP-1", epoch=1, centre={"heat": 9.0}, nearest_class="idle"),
    )
    assert [(p.nearest_class, p.rows) for p in catalogue.patterns()] == [("idle", ("0:7",))]


def test_a_question_is_open_until_its_row_is_labelled():
    asked = [event("asked", "unknown", rows=(row,)) for row in ((0, 7), (1, 3, 9), (0, 8))]
    catalogue = catalogue_of(*asked, event("answered", "unknown", rows=((0, 7),), label="leak"))
    assert [question.subject for question in catalogue.questions()] == ["0:8", "1:3:9"]


def test_an_event_of_format_1_has_its_rows_on_its_partition():
    catalogue = catalogue_of(*new("NP-1-p2", partition=2, offsets=(5, 6)))
    assert catalogue.find("NP-1-p2").rows == ("2:5", "2:6")


def test_undo_takes_back_the_last_thing_that_a_person_did():
    catalogue = catalogue_of(*new("NP-1", "NP-2", "NP-3"), event("merged", "NP-3", into="NP-1"))

    def undo_after(*events):
        for each in events:
            catalogue.apply(each, 1000 * each.position)
        undo = undo_for(catalogue.life(catalogue.find("NP-1")), catalogue.history)
        return undo and undo[1:]

    assert undo_after() is None
    named = event("labelled", "NP-1", label="leak", revision=1)
    assert undo_after(named) == ("NP-1", "name", {"clear": "yes"})
    renamed = event("labelled", "NP-1", label="fire", revision=2)
    assert undo_after(renamed) == ("NP-1", "name", {"class": "leak"})
    assert undo_after(event("merged", "NP-2", into="NP-1", revision=3)) == ("NP-2", "unmerge", {})
    parted = event("unmerged", "NP-2", into="NP-1", revision=4)
    assert undo_after(parted) == ("NP-2", "merge", {"into": "NP-1"})
