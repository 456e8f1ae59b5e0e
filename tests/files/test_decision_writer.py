import csv
import gzip

import numpy as np
import pytest
from firstsight_worker.formats.files.writer import DecisionWriter, spreadsheet_safe


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_a_formula_stays_text(text):
    assert spreadsheet_safe(text) == f"'{text}"


@pytest.mark.parametrize("text", ["dos", "-1", "+1.5e3", "NP-1", "<b>x</b>", ""])
def test_an_ordinary_label_is_unchanged(text):
    assert spreadsheet_safe(text) == text


def test_chunks_make_one_file(tmp_path):
    path, one = tmp_path / "out.csv", np.ones(1)
    with DecisionWriter(path) as writer:
        writer.write(['a,"b"\n'], np.array(["=1+1"], object), ["known"], one / 4, one)
        writer.write([], [], [], one[:0], one[:0])
        writer.write(["=2"], ["unknown"], ["unknown"], one * np.inf, one)
    assert list(csv.reader(path.read_text().splitlines(keepends=True))) == [
        ["id", "label", "kind", "score", "threshold"],
        ['a,"b"\n', "'=1+1", "known", "0.25", "1.0"],
        ["'=2", "unknown", "unknown", "", "1.0"],
    ]


def test_a_failed_run_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def fail():
        with DecisionWriter(path) as writer:
            writer.write(None, ["a"], ["known"], np.ones(1), np.ones(1))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_file_named_gz_is_gzipped(tmp_path):
    path = tmp_path / "out.csv.gz"
    with DecisionWriter(path) as writer:
        writer.write(None, ["é"], ["known"], np.ones(1), np.ones(1))
    text = gzip.decompress(path.read_bytes()).decode()
    assert text == "label,kind,score,threshold\né,known,1.0,1.0\n"
