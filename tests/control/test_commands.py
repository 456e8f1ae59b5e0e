"""`patterns`, `show`, `explain`, `label`, `merge` and `unmerge`, against a running worker."""

import json
import shlex
import sys
from functools import partial
from types import SimpleNamespace

import firstsight
import pyarrow as pa
import pytest
from confluent_kafka import TopicPartition
from firstsight_worker.cli import main
from firstsight_worker.formats.messages import Decoder

from tests.control.pumps import CENTRES, NOTES, Pumps
from tests.waiting import wait_for


@pytest.fixture
def run(rig, monkeypatch, capsys):
    """Runs a command in this process. With --json, it gives what was printed."""

    def run(line, status=0):
        for name, value in rig.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["firstsight", *shlex.split(line)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return json.loads(out) if "--json" in line else out + err

    return run


@pytest.fixture
def fleet(rig):
    pumps = Pumps(rig)
    worker = rig.thread().ready()
    return SimpleNamespace(pumps=pumps, worker=worker, leak=pumps.discover("leak"))


def names(run):
    return {p["pattern"]: (p["class"], p["state"]) for p in run("patterns --json")["patterns"]}


def test_show_and_explain_give_messages_as_they_were_sent(fleet, run):
    shown = run(f"show {fleet.leak} --json")
    assert (shown["nearest_class"], shown["features"][0]["feature"]) == ("calm", "heat")
    assert next(iter(shown["keys"])) == "pump-leak"
    first = shown["examples"][0]
    assert first["message"]["note"] == NOTES["leak"]
    assert first["message"]["id"] == "r" + first["row"].removeprefix("0:")
    assert abs(first["message"]["heat"] - 40) < 0.5
    assert all(part in run(f"show {fleet.leak}") for part in (NOTES["leak"], "pump-leak", "heat"))

    [odd] = fleet.pumps.send("odd")
    broken = fleet.pumps.send_raw(b'{"flow": 1}')
    reason = run(f"explain 0:{odd} --json")
    assert (reason["label"], reason["nearest"]) == ("unknown", "calm")
    assert reason["score"] > reason["threshold"]
    assert {each["feature"] for each in reason["features"]} == {"flow", "heat"}
    assert all(part in run(f"explain 0:{odd}") for part in ("It was unknown", NOTES["odd"]))
    assert "It was rejected: feature 'heat' is absent" in run(f"explain 0:{broken}")
    assert "has no row 0:999999" in run("explain 0:999999", 1)
    assert "has no partition 7" in run("explain 7:0", 1)
    assert "there is no pattern" in run("show NP-99", 1)


def test_explain_does_not_pass_off_an_old_snapshot_as_the_detector_of_now(fleet, run, monkeypatch):
    assert fleet.pumps.decide("leak") == fleet.leak
    line = f"explain 0:{fleet.pumps.sent - 1} --json"
    assert run(line)["label_now"] == fleet.leak
    monkeypatch.setattr("firstsight_worker.control.fleet._MAX_REPLAY", 0)
    assert run(line)["label_now"] in (None, fleet.leak)  # The latter, if it has just taken one.


def test_a_row_of_an_arrow_message_on_another_shard_is_known_by_its_index(rig, run):
    pumps = Pumps(rig, partitions=2)
    rig.thread(shards=2).ready()
    kinds = ["calm", "busy", "leak"] * 400

    def found():
        flow, heat = pumps.draw(kinds).T
        table = pa.table({"flow": flow, "heat": heat, "note": [NOTES[kind] for kind in kinds]})
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write(table)
        rig.send([sink.getvalue().to_pybytes()], partition=1)
        return names(run)

    [pattern] = wait_for(found)
    example = run(f"show {pattern} --json")["examples"][0]
    assert example["other"] == {"note": NOTES["leak"]}
    assert int(example["row"].split(":")[2]) % 3 == 2
    assert run(f"explain {example['row']} --json")["example"] == example
    assert run("explain 1:0:1 --json")["nearest"] == "busy"
    assert "PARTITION:OFFSET:INDEX" in run("explain 1:0", 1)
    assert "Done" in run(f"label {pattern} leak")


def test_once_its_messages_have_aged_out_a_pattern_shows_what_the_model_kept(
    apache_rig, fleet, run
):
    fleet.worker.stop()
    everything = TopicPartition(apache_rig.topics.examples, 0, fleet.pumps.sent)
    for deleted in apache_rig.connection.admin.delete_records([everything]).values():
        deleted.result()
    shown = run(f"show {fleet.leak} --json")
    assert (shown["examples"], shown["centre"]["heat"]) == ([], pytest.approx(40, abs=1))
    assert "have aged out" in run(f"show {fleet.leak}")
    assert all(part in run("explain 0:0") for part in ("called calm", "has aged out"))


def test_names_and_merges_change_decisions_and_can_be_taken_back(fleet, run):
    pumps, leak = fleet.pumps, fleet.leak
    fire = pumps.discover("fire")
    assert "Done" in run(f"merge {leak} {fire}")
    assert "Done" in run(f"label {leak} 'big trouble'")
    assert pumps.decide("fire") == "big trouble"
    assert f"was merged into {leak}" in run(f"label {fire} smoke", 1)
    assert names(run) == {leak: ("big trouble", "awake")}

    run(f"unmerge {fire}")
    assert (pumps.decide("leak"), pumps.decide("fire")) == ("big trouble", fire)
    assert list(names(run)) == [fire, leak]
    run(f"label {fire} busy")
    assert "take one of the names back" in run(f"merge {leak} {fire}", 1)
    run(f"label {leak} --clear")
    assert (pumps.decide("leak"), pumps.decide("fire")) == (leak, "busy")


def test_rows_are_labelled_one_at_a_time_or_from_a_file(fleet, run, rig):
    assert "Done: 0:0 is calm" in run("label 0:0 calm")
    assert "Done" in run("label id=r1 busy")
    assert "error: " in run("label 0:999999 calm", 1)
    files = {
        "places.csv": "partition,offset,verdict\n0,3,calm\n0,4,busy\n0,6,\n",
        "ids.csv": "id,verdict\nr6,calm\nr7,busy\n",
        "features.csv": "flow,heat,verdict\n0.5,0.25,calm\n20.5,0.25,busy\n",
    }
    for name, text in files.items():
        (rig.folder / name).write_text(text)
        assert "2 labels: 2 applied" in run(f"label --file {rig.folder / name} --label verdict")
    assert json.loads(rig.records("labels")[-1].value()) == {
        "id": None,
        "flow": 20.5,
        "heat": 0.25,
        "verdict": "busy",
        "class": "busy",
    }

    (windows := rig.folder / "windows.csv").write_text("id,class\nr8,fuite \u00e0 eau\n", "cp1252")
    assert "--encoding cp1252" in run(f"label --file {windows}", 1)
    run(f"label --file {windows} --encoding cp1252")
    assert json.loads(rig.records("labels")[-1].value())["class"] == "fuite \u00e0 eau"

    (rig.folder / "some.csv").write_text("id,class\nr9,calm\nnobody,calm\n")
    assert "1 applied, 1 refused" in run(f"label --file {rig.folder / 'some.csv'}", 1)
    (rig.folder / "bad.csv").write_text("partition,offset,class\n0,3,calm\n0,-4,busy\n")
    sent = len(rig.records("labels"))
    assert "row 2: the offset must be" in run(f"label --file {rig.folder / 'bad.csv'}", 1)
    assert len(rig.records("labels")) == sent


def test_export_has_what_the_workers_learned_from_a_label_field_of_their_choice(rig, run):
    pumps = Pumps(rig)
    rig.thread(teach_from_examples=True, decoder_for=partial(Decoder, label_field="note")).ready()
    pumps.decide("leak")
    run(f"export --out {rig.folder / 'exported.model'} --label-field note")
    exported = firstsight.load(rig.folder / "exported.model")
    assert (exported.position, exported.predict([CENTRES["leak"]]).tolist()) == (9, [NOTES["leak"]])


def test_a_label_waits_for_a_worker_and_junk_on_the_topics_is_skipped(fleet, run, rig):
    fleet.worker.stop()
    junk = [b"[" * 100_000, b'{"id":' + b"[" * 100_000, b"\xff", b"", None, b'{"type": "new"}']
    for role in "patterns", "labels":
        rig.send(junk, role=role)
    assert "as soon as a worker reads it" in run(f"label {fleet.leak} leak --wait 0.5")
    assert names(run) == {fleet.leak: (None, "awake")}
    rig.thread().ready()
    wait_for(lambda: names(run) == {fleet.leak: ("leak", "awake")})


def test_a_new_model_retires_old_patterns_unless_it_was_exported_with_them(fleet, run, rig):
    pumps, leak = fleet.pumps, fleet.leak
    run(f"label {leak} leak")
    run(f"export --out {rig.folder / 'exported.model'}")
    fleet.worker.stop()

    rig.model = pumps.train()
    worker = rig.thread(start_afresh=True).ready()
    fire = pumps.discover("fire")
    assert names(run) == {fire: (None, "awake"), leak: ("leak", "retired")}
    assert "retired" in run(f"label {leak} flood", 1)
    assert f"{leak} = leak" in run(f"show {leak}")
    worker.stop()

    rig.model = firstsight.load(rig.folder / "exported.model")
    rig.thread(start_afresh=True).ready()
    assert pumps.decide("leak") == "leak"
    assert names(run) == {leak: ("leak", "awake"), fire: (None, "retired")}
