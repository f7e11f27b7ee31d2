"""What the first release stored must open in every later one. Never remake these fixtures."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import penex

FORMAT_1 = Path(__file__).parent / "format-1"
RESULTS = json.loads((FORMAT_1 / "run" / "results.json").read_bytes())


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FORMAT_1 / "run", tmp_path / "run")


def compare(out):
    options = {"epochs": 2, "trials": 1, "seeds": 1, "label_noise": 0.1}
    return penex.compare(FORMAT_1 / "data.csv", out=out, **options)


def test_a_model_still_gives_its_predictions():
    expected = pd.read_csv(FORMAT_1 / "expected.csv", keep_default_na=False)
    predictions = penex.load(FORMAT_1 / "model").predict(expected)
    pd.testing.assert_frame_equal(predictions, expected[predictions.columns], atol=1e-5)


def test_a_finished_run_is_shown_and_its_report_is_made_whole(run):
    assert compare(run) == RESULTS
    report = (run / "report.html").read_bytes()
    assert b"Generalised CE" in report
    (run / "report.html").write_bytes(report[:-100])
    compare(run)
    assert (run / "report.html").read_bytes() == report


def test_an_unfinished_run_trains_nothing_again(run):
    (run / "results.json").unlink()
    fits = {path: path.stat().st_mtime_ns for path in (run / "fits").iterdir()}
    assert compare(run)["trials"] == RESULTS["trials"]
    assert {path: path.stat().st_mtime_ns for path in (run / "fits").iterdir()} == fits
