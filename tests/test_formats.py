"""What a release stored must open in every later one. Never remake these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import penex

FORMAT_1 = Path(__file__).parent / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")  # the same models saved anew, and new kinds
RESULTS = json.loads((FORMAT_1 / "run" / "results.json").read_bytes())


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FORMAT_1 / "run", tmp_path / "run")


def compare(out):
    options = {"epochs": 2, "trials": 1, "seeds": 1, "label_noise": 0.1}
    return penex.compare(FORMAT_1 / "data.csv", out=out, **options)


@pytest.mark.parametrize("model", [FORMAT_1 / "model", FORMAT_2 / "table"], ids=["1", "2"])
def test_a_model_still_gives_its_predictions(model):
    expected = pd.read_csv(FORMAT_1 / "expected.csv", keep_default_na=False)
    predictions = penex.load(model).predict(expected)
    pd.testing.assert_frame_equal(predictions, expected[predictions.columns], atol=1e-5)


def test_a_blend_of_a_network_trees_and_a_linear_model_still_gives_its_predictions():
    expected = pd.read_csv(FORMAT_2 / "blend.csv")
    predictions = penex.load(FORMAT_2 / "blend").predict(expected)
    pd.testing.assert_frame_equal(predictions, expected[predictions.columns], atol=1e-5)


def test_a_finished_run_is_shown_and_its_report_is_made_whole(run):
    assert compare(run) == RESULTS
    report = (run / "report.html").read_bytes()
    assert b"Generalised CE" in report
    (run / "report.html").write_bytes(report[:-100])
    compare(run)
    assert (run / "report.html").read_bytes() == report


@pytest.mark.parametrize(
    ("kind", "expected"), json.loads((FORMAT_1 / "kinds" / "expected.json").read_bytes()).items()
)
def test_every_kind_of_model_gives_the_predictions_that_it_gave_when_trained(
    kind, expected, tmp_path
):
    new = np.random.default_rng(0).integers(256, size=(4, 20, 20, 3), dtype=np.uint8)
    if kind.endswith(("text", "t5")):
        new = ["apple pear", "saw axe drill", "fig file", ""]
    old = penex.load(FORMAT_1 / "kinds" / kind)
    old.save(tmp_path)
    for model in old, penex.load(tmp_path), *map(penex.load, FORMAT_2.glob(kind)):
        np.testing.assert_allclose(model.predict(new).iloc[:, 1], expected, atol=1e-6)


def test_an_unfinished_run_says_that_it_starts_again(run, caplog):
    (run / "results.json").unlink()
    old = set((run / "fits").iterdir())
    assert compare(run)["data"]["rows"] == RESULTS["data"]["rows"]
    assert "of an earlier penex, so it starts again" in caplog.text
    assert not old & set((run / "fits").iterdir())


@pytest.mark.parametrize("kind", ["text-and-columns", "head-vit"])
def test_the_newer_kinds_of_member_keep_their_predictions(kind):
    new = np.random.default_rng(0).integers(256, size=(4, 20, 30, 3), dtype=np.uint8)
    if kind == "text-and-columns":
        notes = ["apple pear", "Saw axe, drill", None, "无 fig"]
        new = pd.DataFrame({"notes": notes, "size": [0, 6, 3, None]})
    expected = json.loads((FORMAT_2 / "pretrained.json").read_bytes())[kind]
    found = penex.load(FORMAT_2 / kind).predict(new).iloc[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-5)
