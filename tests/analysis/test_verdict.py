from dataclasses import replace

import numpy as np
import pytest
from outcomes import altered, diverged, make_outcome

from penex.analysis.scores import Scoreboard
from penex.analysis.verdict import Duel, judge

EQUALS = {"cross_entropy": 2, "penex_positive": 2}


def verdict(outcome):
    return judge(Scoreboard(outcome, "early_stopped"), Scoreboard(outcome, "last_epoch"))


@pytest.mark.parametrize(
    ("skill", "outcome", "words"),
    [
        (4, "PENEX wins", "was better than"),
        (0.5, "cross-entropy wins", "was worse than"),
        (2, "no detectable difference", "could have been missed"),
    ],
)
def test_outcomes(skill, outcome, words):
    result = verdict(make_outcome(EQUALS | {"penex_positive": skill}))
    assert result["outcome"] == outcome
    assert words in result["summary"]
    assert outcome in result["last_epoch"]
    assert ("No method detectably beats PENEX" in result["overall"]) == (skill >= 2)
    assert result["caveats"] == []


def test_more_accurate_but_worse_calibrated_is_mixed():
    outcome = make_outcome(EQUALS | {"penex_positive": 4})
    timid = altered(outcome, "penex_positive", lambda fit: {"test_logits": fit.test_logits / 50})
    assert verdict(timid)["outcome"] == "mixed"


def test_two_flawless_models_leave_room_for_a_missed_difference():
    result = verdict(make_outcome({"cross_entropy": 50, "penex_positive": 50}))
    assert result["outcome"] == "no detectable difference"
    assert "0.000 in log loss, or 3.2 points" in result["summary"]  # about 3 in 100 test rows


@pytest.mark.parametrize(
    "design", [{"seeds": 3}, {"seeds": 3, "copies": 5}, {"seeds": 1, "folds": 5}], ids=str
)
def test_equal_losses_are_rarely_told_apart(design):
    outcomes = (make_outcome(EQUALS, seed=seed, **design) for seed in range(200))
    duels = [Duel.of(Scoreboard(each, "early_stopped"), "cross_entropy") for each in outcomes]
    assert np.mean([duel.outcome != "no detectable difference" for duel in duels]) <= 0.05


def test_the_sign_of_alpha_is_chosen_on_validation_data():
    outcome = make_outcome({"cross_entropy": 2, "penex_positive": 4, "penex_negative": 0.5})
    misled = altered(outcome, "penex_negative", lambda _: {"validation_log_loss": 0.01})
    assert verdict(outcome)["outcome"] == "PENEX wins"
    assert verdict(misled)["outcome"] == "cross-entropy wins"
    assert "alpha -0.5" in verdict(misled)["summary"]


def test_no_fold_chooses_the_sign_for_another():
    outcome = make_outcome(EQUALS | {"penex_negative": 1.9}, seeds=1, folds=3)
    outcome = altered(outcome, "penex_negative", lambda _: {"validation_log_loss": 0}, splits=[1])
    chosen = Scoreboard(outcome, "early_stopped").penex()
    assert [fit.settings["alpha"] for fit in chosen.values()] == [0.1, -0.5, 0.1]


@pytest.mark.parametrize("splits", [[0], [0, 1, 2]])
@pytest.mark.parametrize(
    ("method", "outcome"),
    [("penex_positive", "cross-entropy wins"), ("cross_entropy", "PENEX wins")],
)
def test_a_divergence_counts_against_its_loss(method, outcome, splits):
    result = verdict(diverged(make_outcome(EQUALS), method, splits))
    assert result["outcome"] == outcome
    assert "diverged" in result["summary"]


def test_a_better_rival_is_named():
    rivals = {"focal": 4, "label_smoothing": 2, "gradient_boosting": 5}
    overall = verdict(make_outcome(EQUALS | rivals))["overall"]
    assert overall.startswith("Focal loss had the lowest test log loss of the 4 losses")
    assert "Focal loss detectably beats PENEX on log loss" in overall
    assert "Gradient boosting detectably beats PENEX" in overall
    assert "Label smoothing" not in overall


def test_caveats():
    outcome = altered(make_outcome(EQUALS, seeds=1), "penex_positive", lambda _: {"shared": 0.2})
    one_group = replace(outcome.dataset, groups=np.zeros(300, int))
    once, group, shared = verdict(replace(outcome, dataset=one_group))["caveats"]
    assert "fitted once" in once
    assert "one group" in group
    assert "only about 20% of steps" in shared
