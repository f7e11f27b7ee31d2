import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier

from penex.analysis.guessing import NEEDED, evidence, guessing_scores


@pytest.mark.parametrize("sizes", [[900, 100], [500, 300, 200]], ids=str)
def test_guesses_score_as_scikit_learns_dummies_do(sizes):
    train = np.repeat(range(len(sizes)), sizes)
    target = np.random.default_rng(0).integers(len(sizes), size=300_000)
    prior, random = (
        DummyClassifier(strategy=each, random_state=0).fit(train, train)
        for each in ("prior", "stratified")
    )
    average = "binary" if len(sizes) == 2 else "macro"
    named = sk.precision_recall_fscore_support(target, random.predict(target), average=average)
    assert guessing_scores(target, np.array(sizes), None) == pytest.approx(
        {
            "accuracy": prior.score(target, target),
            "balanced_accuracy": sk.balanced_accuracy_score(target, prior.predict(target)),
            "auc": 0.5,
            "log_loss": sk.log_loss(target, prior.predict_proba(target)),
            **dict(zip(["precision", "recall", "f1"], named, strict=False)),
        },
        abs=0.01,
    )


def passes(shares, rows, signal, copies=1, scale=1.0):
    """How often a model is called better than guessing. It is biased towards even shares."""
    random, groups = np.random.default_rng(0), np.arange(rows * copies) // copies

    def once():
        target = random.choice(len(shares), rows, p=shares)
        logits = random.normal(size=(rows, len(shares))) + signal * np.eye(len(shares))[target]
        return evidence(target[groups], softmax(scale * logits, axis=1)[groups], groups)

    return np.mean([once() > NEEDED["test"] for _ in range(200)])


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.1] * 10], ids=str)
def test_luck_rarely_passes_even_with_copied_rows(shares, copies):
    assert passes(shares, 100, signal=0, copies=copies) <= 0.02


def test_a_real_lead_passes_despite_a_rare_class_or_overconfidence():
    assert passes([0.99, 0.01], 3000, signal=1.5) > 0.95
    assert passes([0.5, 0.5], 200, signal=0.8, scale=30) > 0.95
