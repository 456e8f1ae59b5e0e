import csv
import gzip
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from firstsight import DETECTORS, load

ON_FILES = "evaluate stream.csv --train train.csv"


def labels_in(path):
    with Path(path).open(newline="") as file:
        return [row["label"] for row in csv.DictReader(file)]


def test_train_says_what_it_understood(write_files, firstsight):
    write_files()
    rows = [f"{i % 7 / 2},{('tcp', 'udp')[i % 2]},{'ab'[i < 10]}" for i in range(30)]
    Path("mixed.csv").write_text("\n".join(["size,protocol,label", *rows]))
    words = " ".join(firstsight("train mixed.csv --out model --detector minas").out.split())
    assert "Numeric features 1 size Categorical features 1 protocol (2 values)" in words
    assert "Classes 2 a (20), b (10)" in words
    assert load("model").classes == ["a", "b"]


def test_file_options_reach_the_reader(write_files, firstsight):
    write_files()
    firstsight("train train.csv --out model --ignore width --set seed=3 --detector minas:k=2")
    model = load("model")
    assert (model.schema.names, model.settings.seed, model.settings.k) == (("height",), 3, 2)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_saved_model_training_anew_and_the_library_decide_alike(name, write_files, firstsight):
    X, _ = write_files()
    firstsight(f"train train.csv --out model --detector {name}")
    saved = firstsight("evaluate stream.csv --model model --decisions saved.csv --json")
    anew = firstsight(f"{ON_FILES} --detector {name} --decisions anew.csv --json")
    assert json.loads(saved.out) == json.loads(anew.out)
    expected = load("model").process(X).labels.tolist()
    assert labels_in("saved.csv") == labels_in("anew.csv") == expected


def test_json_agrees_with_the_independent_scorer(shared, firstsight, tmp_path, monkeypatch):
    monkeypatch.chdir(shared / "streams" / "rbf-noise")
    line = f"evaluate stream.csv.gz --train train.csv.gz --json --decisions {tmp_path}/out.csv"
    ours = json.loads(firstsight(line).out)
    score_folder = runpy.run_path(str(shared / "score.py"))["score_folder"]
    theirs = score_folder(Path(), tmp_path / "out.csv")
    monkeypatch.syspath_prepend(shared)
    theirs |= runpy.run_path(str(shared / "strict.py"))["strict_folder"](
        Path(), tmp_path / "out.csv"
    )
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-12)
    assert [scores["rows"] for scores in ours["timeline"]] == list(range(1_000, 36_001, 1_000))


def test_an_unlabelled_stream_has_patterns_but_no_rates(write_files, firstsight):
    write_files()
    summary = json.loads(firstsight("evaluate unlabelled.csv --train train.csv --json").out)
    assert (summary["rows"], summary["cer"], summary["named_f1"]) == (4_000, None, None)
    assert summary["patterns"] == json.loads(firstsight(f"{ON_FILES} --json").out)["patterns"] > 0


def test_detectors_side_by_side_score_as_they_do_alone(write_files, firstsight):
    write_files()
    options = ["--detector minas:preset=s4,seed=1", "--detector pfuzznd"]
    together = json.loads(firstsight(f"{ON_FILES} {' '.join(options)} --json").out)
    alone = [json.loads(firstsight(f"{ON_FILES} {option} --json").out) for option in options]
    assert together == {"rows": 4_000, "detectors": alone}


def test_the_specialist_gives_a_new_class_its_true_name(write_files, firstsight):
    _, truth = write_files()
    line = f"{ON_FILES} --detector minas:ask_every=1500,unknowns=100 --decisions out.csv"
    firstsight(line)
    assert "c" not in labels_in("out.csv")
    firstsight(f"{line} --specialist")
    named = [row for row, label in enumerate(labels_in("out.csv")) if label == "c"]
    assert 3_000 <= named[0] < 3_030
    assert {truth[row] for row in named} == {"c"}


def test_class_names_stay_text_in_the_terminal(write_files, firstsight):
    write_files(classes=("[red]a[/red]", ":smile:\x1b[2J", "[/b]\x1b]0;c\x07"))
    trained, scored = firstsight("train train.csv --out model").out, firstsight(ON_FILES).out
    assert "[red]a[/red]" in trained
    assert r":smile:\x1b[2J" in trained
    assert r"[/b]\x1b]0;c\x07" in scored
    assert "\x1b" not in trained + scored


@pytest.mark.parametrize(
    "line",
    [
        "train train.csv --out train.csv",
        "train train.csv --out link.csv",
        f"{ON_FILES} --decisions ./stream.csv",
        f"{ON_FILES} --report link.csv",
        f"{ON_FILES} --decisions out --report out",
        f"{ON_FILES} --report no/such/folder.html",
        f"{ON_FILES} --report .",
    ],
)
def test_an_output_never_replaces_another_file(line, write_files, firstsight):
    write_files()
    Path("link.csv").symlink_to("train.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert firstsight(line, status=1).err.startswith("error: cannot write")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("evaluate stream.csv", 2, "either --model or --train"),
        (f"{ON_FILES} --model model", 2, "either --model or --train"),
        ("evaluate stream.csv --dataset demo", 2, "takes the place of FILE"),
        ("evaluate stream.csv --model model --set seed=1", 2, "fixed at training"),
        (f"{ON_FILES} --detector minas --detector fuzznd --decisions out", 2, "one detector"),
        ("evaluate typo.csv --train train.csv", 1, "typo.csv: No such file"),
        ("evaluate --dataset typo", 1, "the data sets are demo, moa-like"),
        (f"{ON_FILES} --detector typo", 1, "the detectors are"),
        (f"{ON_FILES} --detector minas:s3", 1, "expected NAME or NAME:KEY=VALUE"),
        (f"{ON_FILES} --specialist", 1, "ask_every"),
        (f"{ON_FILES} --teach-every 9 --ask-every 9", 2, "only one of"),
        (f"{ON_FILES} --teach-delay 9", 2, "goes with"),
        (f"{ON_FILES} --teach-every 9 --detector fuzznd", 1, "does not learn from the labels"),
        ("train --out model", 2, "give FILE"),
        ("train unlabelled.csv --out model", 1, "--one-class"),
        (
            "evaluate unlabelled.csv --train train.csv --specialist --detector minas:ask_every=9",
            1,
            "the stream has none",
        ),
    ],
)
def test_a_mistake_is_named(line, status, cause, write_files, firstsight):
    write_files()
    assert cause in firstsight(line, status).err


def test_help_loads_no_heavy_library():
    heavy = {"numpy", "sklearn", "pyarrow"}
    check = f"import sys, firstsight_worker.cli; print({heavy} & set(sys.modules))"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", check], cwd=root, text=True) == "set()\n"


def test_a_class_that_the_model_has_already_found_takes_no_rows(write_files, firstsight):
    X, _ = write_files()
    firstsight("train train.csv --out model --detector pfuzznd")
    model = load("model")
    model.process(X)
    model.save("model")
    summary = json.loads(firstsight("evaluate stream.csv --model model --json").out)
    assert summary["new_classes"]["c"]["rows_to_pattern"] == 0


def test_a_closed_pipe_does_not_cost_the_report(write_files):
    write_files()
    reading, writing = os.pipe()
    os.close(reading)
    line = f"-m firstsight_worker {ON_FILES} --detector minas --report page.html"
    with os.fdopen(writing) as pipe:
        run = subprocess.run(
            [sys.executable, *line.split()],
            stdout=pipe,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert b"Traceback" not in run.stderr
    assert "Confusion matrix" in Path("page.html").read_text()


def command(line, **options):
    arguments = [sys.executable, "-m", "firstsight_worker", *line.split()]
    return subprocess.run(arguments, capture_output=True, check=True, **options)


def test_the_scores_lead_with_strict_f1_and_say_what_it_is(write_files, firstsight):
    write_files()
    lines = [line.split() for line in firstsight(ON_FILES).out.splitlines()[2:5]]
    assert [words[0] for words in lines] == ["Strict", "Kept", "Hidden"]
    assert " ".join(lines[0][3:]).startswith("mean F1")


def test_rows_with_no_labels_train_as_one_class(write_files, firstsight):
    write_files()
    for name in ("train", "unlabelled"):
        firstsight(f"train {name}.csv --one-class --out model")
        assert (load("model").classes, load("model").schema.names) == (
            ["normal"],
            ("width", "height"),
        )


def test_the_demo_takes_rows_with_no_labels_and_passes_over_delete_events(write_files, firstsight):
    X, _ = write_files()
    rows = [{"op": "c", "before": None, "after": {"width": x, "height": y}} for x, y in X.tolist()]
    rows[9] = {"op": "d", "before": rows[9]["after"], "after": None}
    Path("changes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = "--train unlabelled.csv --one-class --detector minas --json"
    shown = json.loads(firstsight(f"demo --stream changes.jsonl {options}").out)
    assert shown["rows"] == 3_999
    assert shown == json.loads(firstsight(f"evaluate changes.jsonl {options}").out)


def test_standard_input_trains_the_same_model_even_in_an_ascii_locale(write_files, firstsight):
    write_files(classes=("caf\u00e9", "b", "c"))
    firstsight("train train.csv --out model --detector minas")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    piped = gzip.compress(Path("train.csv").read_bytes())
    run = command("train - --out piped --detector minas", input=piped, env=ascii_only)
    assert rb"caf\xe9" in run.stdout
    assert Path("piped").read_bytes() == Path("model").read_bytes()


def test_train_names_doubtful_rows_by_their_numbers_in_the_file(write_files, firstsight):
    write_files()
    header, *rows = Path("train.csv").read_text().splitlines()
    rows[4], rows[49], rows[99] = "0.1,0.1,", "0.0,0.0,b", "10.0,99999,b"
    Path("dirty.csv").write_text("\n".join([header, *rows]))
    words = " ".join(firstsight("train dirty.csv --out model").out.split())
    assert "What to expect" in words
    assert "b, likely a: data row 50" in words
    assert "height: data row 100" in words


def test_retraining_keeps_the_names_that_people_gave(write_files, firstsight):
    X, truth = write_files()
    firstsight("train train.csv --out old")
    old = load("old")
    old.label(old.process(X).labels[len(truth) - 1 - truth[::-1].index("c")], "scan")
    old.save("old")
    firstsight("train train.csv --out new --from old")
    assert load("new").predict([[5, 10], [0, 0]]).tolist() == ["scan", "a"]


@pytest.mark.parametrize("option", ["--teach-every", "--ask-every"])
def test_a_few_labels_give_a_new_class_its_name(option, write_files, firstsight):
    write_files()
    untaught = json.loads(firstsight(f"{ON_FILES} --json").out)
    taught = json.loads(firstsight(f"{ON_FILES} {option} 50 --teach-delay 100 --json").out)
    assert untaught["plain_f1"] < 0.67 < 0.85 < taught["plain_f1"]
    assert untaught["taught"] == 0 < taught["timeline"][-2]["taught"] < taught["taught"] <= 78


def test_a_million_rows_with_a_thousand_categories_train_in_little_memory(tmp_path):
    rows = "".join(f"{n % 7 + 9 * (n % 2)},w{n % 1000},{'ab'[n % 2]}\n" for n in range(7_000))
    (tmp_path / "wide.csv").write_text("size,word,label\n" + rows * 143)
    line = "-m firstsight_worker train wide.csv --out model"
    with subprocess.Popen([sys.executable, *line.split()], cwd=tmp_path) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) < 2e9
