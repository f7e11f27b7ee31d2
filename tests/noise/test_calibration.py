"""The noise floor and checked rows, as the estimator, `fit` and `compare` use them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

import penex
from penex.sklearn import PENEXClassifier
from penex.training.validation import _fit_soft

QUICK = {"epochs": 8, "trials": 1, "workers": 1}


def blobs(share, seed=0, rows=900):
    random = np.random.default_rng(seed)
    true = random.integers(3, size=rows)
    x = random.normal(size=(rows, 4)) + 4 * np.eye(3, 4)[true]
    other = (true + random.integers(1, 3, rows)) % 3
    return x, np.where(random.random(rows) < share, other, true), true


def estimator(**options):
    return PENEXClassifier(0.0, max_epochs=10, hidden_layer_sizes=16, random_state=0, **options)


def test_the_estimator_gives_probabilities_of_the_true_class():
    (x, labels, _), (new, _, true) = blobs(0.25), blobs(0, seed=1)
    found, trusting = (estimator(wrong_share=each).fit(x, labels) for each in (None, 0))
    assert found.wrong_share_ == pytest.approx(0.25, abs=0.05)
    assert trusting.wrong_share_ == 0
    losses = [
        penex.metrics.log_loss(true, probabilities=m.predict_proba(new)) for m in (found, trusting)
    ]
    assert losses[0] < 0.1 < 0.25 < losses[1]


def test_the_estimator_learns_a_rule_from_checked_rows():
    (x, _, true), (new, _, expected) = blobs(0), blobs(0, seed=1)
    names = np.array(["a", "b", "c"])
    y = names[np.where((true == 0) & (x[:, 3] > -0.5), 1, true)]
    checked = pd.Series(names[true]).where(np.arange(900) < 90)
    assert estimator().fit(x, y).score(new, names[expected]) < 0.85
    taught = estimator().fit(x, y, checked=checked)
    assert taught.score(new, names[expected]) > 0.97
    assert taught.wrong_share_ == pytest.approx((y != names[true]).mean(), abs=0.04)


def test_the_estimator_refuses_an_unknown_check():
    x, labels, _ = blobs(0, rows=30)
    with pytest.raises(ValueError, match="holds -1, which is not a class"):
        estimator().fit(x, labels, checked=np.full(30, -1))


def test_fit_says_what_it_found_and_takes_a_stated_share():
    x, labels, _ = blobs(0.25)
    found, trusting = (penex.fit(x, target=labels, wrong_share=each, **QUICK) for each in (None, 0))
    assert found.about["wrong_share"] == pytest.approx(0.25, abs=0.05)
    assert "look wrong at random" in found.about["notes"][-1]
    assert (trusting.about["wrong_share"], trusting.about["notes"]) == (0, [])
    with pytest.raises(penex.InputError, match=r"below 0\.667"):
        penex.fit(x, target=labels, wrong_share=20, **QUICK)


@pytest.mark.parametrize("added", [True, False])
def test_compare_is_calibrated_to_the_labels_that_it_is_scored_on(added, tmp_path):
    x, labels, _ = blobs(0 if added else 0.25, rows=2000)
    options = QUICK | {"epochs": 3, "seeds": 1, "label_noise": 0.25 if added else None}
    results = penex.compare(x, target=labels, out=tmp_path, **options)
    assert results["settings"]["wrong_share"] == pytest.approx(0.25, abs=0.06)
    for method in results["methods"]:
        assert results["protocols"]["early_stopped"][method]["scores"]["ece"]["mean"] < 0.1


def test_soft_targets_are_calibrated_as_by_an_optimiser():
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(50, 3))
    soft = softmax(logits / 3 + random.normal(size=(50, 3)), 1)
    best = minimize_scalar(lambda s: -(soft * log_softmax(s * logits, 1)).sum(1).mean())
    assert np.ravel(_fit_soft(soft, logits[None])) == pytest.approx([best.x, best.fun], abs=1e-3)
