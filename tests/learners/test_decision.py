import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from penex.errors import InputError
from penex.learners.decision import Decision, fit_decision


def calibrated(shares, signal=1.2, rows=20_000):
    """Labels, and their exact posterior given one Gaussian feature for each class."""
    random = np.random.default_rng(0)
    target = random.choice(len(shares), rows, p=shares)
    features = random.normal(size=(rows, len(shares))) + signal * np.eye(len(shares))[target]
    return target, softmax(signal * features + np.log(shares), axis=1)


def decide(target, probabilities, aim=None, positive=None):
    return fit_decision(probabilities, np.bincount(target), aim, positive).choose(probabilities)


@pytest.mark.parametrize(
    ("shares", "signal"),
    [([0.5, 0.5], 0.2), ([0.72, 0.28], 0.3), ([0.2] * 5, 0.5), ([0.99, 0.01], 3)],
)
def test_the_default_is_the_likeliest_class_unless_a_rare_one_is_overlooked(shares, signal):
    target, probabilities = calibrated(shares, signal)
    np.testing.assert_array_equal(decide(target, probabilities), probabilities.argmax(1))


@pytest.mark.parametrize(
    ("shares", "positive", "price"),
    [
        ([0.99, 0.01], None, 0.02),
        ([0.01, 0.99], None, 0.02),
        ([0.01, 0.99], 1, 0.02),
        ([0.5, 0.49, 0.01], None, 0.005),
    ],
)
def test_the_default_finds_some_of_a_rare_class_at_a_bounded_price(shares, positive, price):
    target, probabilities = calibrated(shares)
    chosen, likeliest = decide(target, probabilities, None, positive), probabilities.argmax(1)
    is_rare = target == np.argmin(shares)
    assert (likeliest == target)[is_rare].mean() < 0.1
    assert (chosen == target)[is_rare].mean() > 0.15
    assert (chosen == target).mean() > (likeliest == target).mean() - price - 0.002


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.5, 0.5], [0.8, 0.15, 0.05]], ids=str)
def test_each_aim_does_best_by_its_own_score(shares):
    target, probabilities = calibrated(shares)
    average = "binary" if len(shares) == 2 else "macro"
    scores = {
        "accuracy": sk.accuracy_score,
        "balanced_accuracy": sk.balanced_accuracy_score,
        "f1": lambda *both: sk.f1_score(*both, average=average),
        "precision": lambda *both: sk.fbeta_score(*both, beta=0.5, average=average),
        "recall": lambda *both: sk.fbeta_score(*both, beta=2, average=average),
    }
    chosen = {aim: decide(target, probabilities, aim) for aim in scores}
    for aim, score in scores.items():
        reached = {each: score(target, chosen[each]) for each in scores}
        assert reached[aim] > max(reached.values()) - 0.01


def test_a_threshold_of_ones_own():
    probabilities = np.array([[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]])
    assert Decision().at(0.2, 2).choose(probabilities).tolist() == [0, 1, 1]
    assert Decision(positive=0).at(0.85, 2).choose(probabilities).tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="from 0 to 1, not 20"):
        Decision().at(20, 2)
    with pytest.raises(InputError, match="for two classes"):
        Decision().at(0.2, 3)
