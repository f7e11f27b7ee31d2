"""The theory report, with fewer seeds than a user gets."""

import copy
import json
import re

import pytest
import torch

from penex import theory
from penex.theory import boundaries, penalty, study


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out, before = tmp_path_factory.mktemp("theory"), torch.get_rng_state()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(penalty, "SEEDS", 1)
        patch.setattr(boundaries, "SEEDS", 2)
        results = theory.run(out)
    assert torch.equal(torch.get_rng_state(), before)
    return results, out


def verdicts(name, measured):
    return [claim["holds"] for claim in study.EXPERIMENTS[name].judge(measured)]


def test_files(finished):
    results, out = finished
    assert json.loads((out / "results.json").read_text()) == results
    assert results["format_version"] == 1
    page = (out / "report.html").read_text("utf-8")
    failures = sum(not claim["holds"] for claim in results["claims"])
    assert page.count("Does not hold") == 2 * failures > 0  # in the summary, then in its section
    assert all(section.count("<svg") >= 2 for section in page.split("<section")[1:])
    assert not re.search(r'<script|(src|href)="(?!#|data:)', page)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adaboost", [True, True]),
        ("penalty", [True, True, True]),
        ("consistency", [True, True]),
        ("bounds", [True, False, True]),
    ],
)
def test_verdicts(finished, name, expected):
    assert verdicts(name, finished[0]["measured"][name]) == expected


@pytest.mark.parametrize(
    ("path", "value", "flipped"),
    [
        (["adaboost", "weights", 7], 9.0, [0]),
        (["adaboost", "loss", 7], 9.0, [0]),
        (["adaboost", "margins", "400", 0], 0.0, [1]),
        (["penalty", "runs", "Unconstrained", 0, "mean_output", -1], 0.0, [0]),
        (["penalty", "runs", "Squared penalty", 0, "mean_output", -1], 9.0, [1]),
        (["penalty", "runs", "PENEX", 0, "log_loss", -1], 9.0, [2]),
        (["consistency", "minima", "penex_loss", "predicted", 0], 0.0, [0]),
        (["consistency", "minima", "L2 0.01", "gradient"], 0.1, [1]),
        (["bounds", "test", "Observed", 0], 0.5, [2]),
        (["bounds", "test", "Published bound", -1], 0.0, [0, 1]),
    ],
)
def test_verdicts_follow_the_numbers(finished, path, value, flipped):
    name, measured = path[0], finished[0]["measured"]
    part = altered = copy.deepcopy(measured[name])
    for key in path[1:-1]:
        part = part[key]
    part[path[-1]] = value
    pairs = zip(verdicts(name, measured[name]), verdicts(name, altered), strict=True)
    assert [index for index, (before, after) in enumerate(pairs) if before != after] == flipped


@pytest.mark.parametrize(
    ("margins", "finding"),
    [([2, 2.1, 2.2], "Wider"), ([0.9, 1.2, 2], "No clear"), ([0, 0.1, 0.2], "Narrower")],
)
def test_a_wider_margin_needs_an_interval_above_zero(margins, finding):
    models = {name: {"margin": 1.0, "test_error": 0.0} for name in boundaries.LEGEND}
    samples = [{"models": models | {"PENEX": models["SVM"] | {"margin": m}}} for m in margins]
    (claim,) = boundaries.judge({"samples": samples})
    assert claim["holds"] == (finding == "Wider")
    assert claim["finding"].startswith(finding)


def test_every_boundary_separates_the_moons(finished):
    for model in finished[0]["measured"]["boundaries"]["samples"][0]["models"].values():
        assert 0 < model["margin"] < 0.5
        assert model["test_error"] < 0.1
