import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from penex import InputError, noise
from penex.noise import corrector
from penex.noise.similarity import Reference

ROWS = 600


def problem(kind, seed=0):
    random = np.random.default_rng(seed)
    true = random.integers(3, size=ROWS)
    x = random.normal(size=(ROWS, 6))
    x[:, :3] += 4 * np.eye(3)[true]
    wrong = {
        "clean": np.zeros(ROWS, bool),
        "pair": (true == 0) & (random.random(ROWS) < 0.45),
        "rule": (true < 2) & (x[:, 5] > 0.2),  # a model learns it as if it were true
    }[kind]
    labels = np.where(wrong, 2, true)
    p = cross_val_predict(LogisticRegression(), x, labels, method="predict_proba")
    return x, labels, true, p


def after_checks(x, labels, answers, p, rounds):
    checked = np.full(ROWS, -1)
    found = noise.correct(labels, probabilities=p, features=x)
    for count in rounds:
        rows = noise.choose(found, count, checked=checked).rows
        checked[rows] = answers[rows]
        found = noise.correct(labels, probabilities=p, features=x, checked=checked)
    return found, checked


def test_a_confused_pair_is_ranked_better_than_by_the_labels_probability():
    x, labels, true, p = problem("pair")
    found = noise.correct(labels, probabilities=p, features=x)
    usual = average_precision_score(labels != true, -p[np.arange(ROWS), labels])
    assert average_precision_score(labels != true, found.p_wrong) > max(usual, 0.95)


@pytest.mark.parametrize(("mistakes", "left"), [(0, 0.03), (0.1, 0.05)])
def test_a_tenth_checked_undoes_a_rule(mistakes, left):
    x, labels, true, p = problem("rule")
    answers = np.where(np.random.default_rng(1).random(ROWS) < mistakes, (true + 1) % 3, true)
    found, checked = after_checks(x, labels, answers, p, [30, 30])
    assert (labels != true).mean() > 0.2
    assert (found.suggestions != true).mean() < left
    assert found.p_wrong.mean() == pytest.approx((labels != true).mean(), abs=0.03 + mistakes)
    known = checked >= 0
    assert (found.probabilities[known, checked[known]] == 1).all()


@pytest.mark.parametrize("count", [1, 4, 20])
def test_a_few_checks_leave_clean_labels_alone(count):
    x, labels, true, p = problem("clean")
    found, _ = after_checks(x, labels, true, p, [count])
    assert (found.suggestions != true).mean() < 0.005


def test_corrections_alone_do_not_teach_that_every_label_is_wrong():
    x, labels, true, p = problem("rule")
    checked = np.where((labels != true) & (np.arange(ROWS) < 200), true, -1)
    found = noise.correct(labels, probabilities=p, features=x, checked=checked)
    assert (found.suggestions != true).mean() < (labels != true).mean()


def test_rows_outside_the_sample_are_corrected_as_well(monkeypatch):
    monkeypatch.setattr(corrector, "_SAMPLE", 150)
    monkeypatch.setattr(corrector, "MOST_CHECKS", 50)
    x, labels, true, p = problem("rule")
    found, _ = after_checks(pd.DataFrame(x), labels, true, p, [30, 30])
    assert (found.suggestions != true).mean() < 0.04


def test_smoothing_leaves_each_row_out():
    random = np.random.default_rng(0)
    reference, values = (
        Reference(random.normal(size=(30, 4)), np.arange(30), np.arange(30) % 2),
        random.random((30, 2)),
    )
    kernel = reference.radial + 0.3 * reference.linear
    refitted = kernel[0, 1:] @ np.linalg.solve(kernel[1:, 1:] + np.eye(29), values[1:])
    assert reference.smooth(values)[0][0] == pytest.approx(refitted, abs=1e-4)


@pytest.mark.parametrize("share", [0, 0.05, 0.3])
def test_a_stated_share_sets_the_mean_and_keeps_the_order(share):
    _, labels, _, p = problem("pair")
    free, stated = (noise.correct(labels, probabilities=p, share=each) for each in (None, share))
    assert stated.p_wrong.mean() == pytest.approx(share, abs=1e-6)
    assert (np.diff(stated.p_wrong[free.p_wrong.argsort()]) >= 0).all()
    assert stated.probabilities.sum(1) == pytest.approx(1, abs=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(2, 6), st.floats(0, 1), st.sampled_from([0, 1, 1e4]))
def test_any_input_gives_probabilities(rows, classes, share, scale):
    random = np.random.default_rng(rows)
    labels, answers = random.integers(classes, size=(2, rows))
    features = np.c_[scale * random.normal(size=rows), np.ones(rows), np.full(rows, np.nan)]
    found = noise.correct(
        labels,
        logits=scale * random.normal(size=(rows, classes)),
        checked=np.where(random.random(rows) < share, answers, -1),
        features=features,
    )
    assert found.probabilities.sum(1) == pytest.approx(1, abs=1e-5)
    own = found.probabilities[np.arange(rows), labels]
    assert found.p_wrong == pytest.approx(1 - own, abs=1e-5)
    assert found.targets.sum(1) == pytest.approx(1, abs=1e-5)
    assert (found.targets[np.arange(rows), labels] >= own - 1e-5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checked": [True, False]}, "2 integers"),
        ({"checked": [0]}, "2 integers"),
        ({"checked": [2, -1]}, "holds 2"),
        ({"features": np.ones((3, 1))}, r"shape \(2, width\)"),
        ({"features": [["a"], ["b"]]}, "must be numbers"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        noise.correct([0, 1], probabilities=np.eye(2), **options)


def test_a_few_checks_do_not_spoil_labels_whose_errors_have_no_pattern():
    """The classes overlap along a winding border, which the kernel cannot follow."""
    changes = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        x = random.normal(size=(ROWS, 4))
        chance = 1 / (1 + np.exp(-5 * np.sin(3 * x[:, 0]) * np.sin(3 * x[:, 1])))
        true = (random.random(ROWS) < chance).astype(int)
        labels = np.where(random.random(ROWS) < 0.2, 1 - true, true)
        p = 0.2 + 0.6 * np.c_[1 - chance, chance]
        taught = after_checks(x, labels, true, p, [20])[0].targets.argmax(1)
        changes.append(np.mean(taught == true) - np.mean(labels == true))
    assert min(changes) > 0


def test_idle_features_do_not_drown_the_useful_ones():
    x, labels, true, p = problem("rule")
    idle = np.random.default_rng(1).normal(size=(ROWS, 300))
    found, _ = after_checks(np.c_[x, idle], labels, true, p, [30, 30])
    assert (found.suggestions != true).mean() < 0.03


def test_a_few_checks_keep_the_suggestions_for_a_confused_pair():
    x, labels, true, p = problem("pair")
    before, after = (after_checks(x, labels, true, p, each)[0] for each in ([], [20]))
    assert (after.suggestions != true).mean() <= (before.suggestions != true).mean() + 0.002
    assert after.p_wrong.mean() == pytest.approx((labels != true).mean(), abs=0.01)
