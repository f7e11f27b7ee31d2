import json
from dataclasses import replace

import numpy as np
import pytest
from outcomes import altered, diverged, make_outcome
from scipy import special, stats
from sklearn import metrics as sk

from penex import metrics
from penex.analysis.results import summarise
from penex.analysis.scores import best_method

PAIR = {"cross_entropy": 2, "penex_positive": 2.5}


def early(outcome, method):
    return summarise(outcome)["protocols"]["early_stopped"][method]


@pytest.mark.parametrize("design", [{}, {"seeds": 1, "folds": 4}], ids=str)
def test_scores_agree_with_scikit_learn(design):
    outcome = make_outcome(PAIR | {"adaboost": 1}, **design)
    protocols = summarise(outcome)["protocols"]
    assert list(protocols["last_epoch"]) == list(PAIR)
    for fit in outcome.evaluations:
        split, row = outcome.splits[fit.split], protocols[fit.protocol][fit.method]
        target, p = split.labels[split.test], special.softmax(np.float64(fit.test_logits), 1)
        assert row["fits"][fit.split]["scores"] == pytest.approx(
            {
                "accuracy": sk.accuracy_score(target, p.argmax(1)),
                "log_loss": sk.log_loss(target, p),
                "brier": sk.brier_score_loss(target, p),
                "ece": metrics.ece(target, probabilities=p),
            }
        )
        for metric, score in row["scores"].items():
            assert score["mean"] == pytest.approx(
                np.mean([f["scores"][metric] for f in row["fits"]])
            )
            assert score["low"] < score["mean"] < score["high"]


def test_with_one_seed_the_difference_is_a_paired_t_interval():
    outcome = make_outcome(PAIR, seeds=1)
    target = outcome.dataset.labels[outcome.splits[0].test]
    baseline, penex = (
        -special.log_softmax(np.float64(fit.test_logits), 1)[np.arange(len(target)), target]
        for fit in outcome.evaluations
        if fit.protocol == "early_stopped"
    )
    difference = early(outcome, "penex_positive")["versus_cross_entropy"]["log_loss"]
    expected = tuple(stats.ttest_rel(penex, baseline).confidence_interval())
    assert (difference["low"], difference["high"]) == pytest.approx(expected)


def test_classes_agree_with_scikit_learn():
    outcome = make_outcome(PAIR, seeds=1)
    target = outcome.dataset.labels[outcome.splits[0].test]
    confusion = sk.confusion_matrix(target, outcome.evaluations[0].test_logits.argmax(1))
    classes = early(outcome, "cross_entropy")["diagnostics"]["classes"]
    for label, counts in enumerate(confusion):
        assert classes["abc"[label]] == {
            "test_rows": counts.sum(),
            "recall": pytest.approx(counts[label] / counts.sum()),
            "mistaken_for": "abc"[np.where(np.arange(3) == label, 0, counts).argmax()],
        }


@pytest.mark.parametrize("sharpness", [1, 100])  # at 100, a blind guess has the better log loss
def test_a_divergence_improves_no_score(sharpness):
    def sharpen(fit):
        return {"test_logits": sharpness * fit.test_logits}

    outcome = altered(make_outcome(PAIR), "cross_entropy", sharpen)
    before = early(outcome, "cross_entropy")["fits"]
    for split in range(3):
        after = early(diverged(outcome, "cross_entropy", [split]), "cross_entropy")
        lost, others = after["fits"][split]["scores"], before[:split] + before[split + 1 :]
        assert after["diverged"] == 1
        assert lost["accuracy"] == pytest.approx(1 / 3)
        for metric in "log_loss", "brier", "ece":
            assert lost[metric] >= max(fit["scores"][metric] for fit in others) - 1e-12


def test_results_are_strict_json():
    outcome = diverged(make_outcome(), "focal", [0, 1, 2])
    certain = {"test_logits": np.tile(np.float32([0, -np.inf, -np.inf]), (100, 1))}
    results = summarise(altered(outcome, "adaboost", lambda _: certain))
    assert json.loads(json.dumps(results, allow_nan=False)) == results
    assert results["format_version"] == 1
    assert results["trials"][0]["early_stopped"] is None
    assert results["settings"]["epochs"] == 30
    assert results["protocols"]["early_stopped"]["adaboost"]["scores"]["log_loss"]["mean"] > 10


def test_suspects_are_named():
    suspect = summarise(make_outcome(PAIR))["suspects"][0]
    assert (suspect["name"], suspect["label"], suspect["suggestion"]) == ("row 5", "a", "b")
    assert "The text of row 5" in suspect["preview"]


def test_best_method_goes_by_early_stopped_validation_loss_and_shuns_divergence():
    outcome = make_outcome({"cross_entropy": 2, "focal": 3, "penex_positive": 1, "adaboost": 9})
    late = replace(outcome.evaluations[1], validation_log_loss=-99)
    assert best_method([*outcome.evaluations, late], outcome.methods) == "focal"
    fits = diverged(outcome, "focal", [2]).evaluations
    assert best_method(fits, outcome.methods) == "cross_entropy"
