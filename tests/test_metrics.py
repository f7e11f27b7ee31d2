from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import calibration
from sklearn import metrics as sk

from penex import metrics

METRICS = [
    metrics.accuracy,
    metrics.log_loss,
    metrics.brier,
    metrics.ece,
    metrics.margins,
    metrics.fit_temperature,
]
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def sample(seed=0, rows=300, classes=5, temperature=1.0):
    """Labels drawn from `softmax(logits / temperature)`, and those logits."""
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(rows, classes))
    return (logits + random.gumbel(size=logits.shape)).argmax(1), logits * temperature


samples = st.builds(
    sample, st.integers(0, 999), st.integers(1, 60), st.integers(2, 12), st.floats(0.05, 1.5)
)


@quick
@given(samples, st.booleans())
@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
def test_scores_of_decisions_and_of_ranks_agree_with_scikit_learn(case, has_ties):
    target, logits = case
    probabilities = special.softmax(logits.round() if has_ties else logits, axis=1)
    chosen, classes = probabilities.argmax(1), logits.shape[1]

    def score(metric, **more):
        return metric(target, probabilities=probabilities, **more)

    usual = {"labels": [1]} if classes == 2 else {}
    for name in "precision", "recall", "f1":
        oracle = partial(getattr(sk, f"{name}_score"), target, chosen, average="macro")
        ours = getattr(metrics, name)
        assert score(ours) == pytest.approx(oracle(zero_division=0, **usual))
        assert score(ours, positive=0) == pytest.approx(oracle(zero_division=0, labels=[0]))
    assert score(metrics.balanced_accuracy) == pytest.approx(
        sk.balanced_accuracy_score(target, chosen)
    )
    if len(present := np.unique(target)) == 1:
        assert np.isnan(score(metrics.auc))
        return
    areas = {k: sk.roc_auc_score(target == k, probabilities[:, k]) for k in present}
    assert score(metrics.auc, positive=present[0]) == pytest.approx(areas[present[0]])
    assert score(metrics.auc) == pytest.approx(
        areas[1] if classes == 2 else np.mean([*areas.values()])
    )


def test_the_auc_of_logits_is_that_of_their_probabilities_and_positive_must_be_a_class():
    target, logits = sample()
    expected = sk.roc_auc_score(target, special.softmax(logits, axis=1), multi_class="ovr")
    assert metrics.auc(target, logits=logits) == pytest.approx(expected)
    with pytest.raises(ValueError, match="positive is -1, but the classes are 0 to 4"):
        metrics.recall(target, logits=logits, positive=-1)


@quick
@given(samples)
def test_agrees_with_scikit_learn(case):
    target, logits = case
    p, labels = special.softmax(logits, 1), range(logits.shape[1])
    assert metrics.accuracy(target, logits=logits) == sk.accuracy_score(target, p.argmax(1))
    assert metrics.log_loss(target, logits=logits) == pytest.approx(
        sk.log_loss(target, p, labels=labels)
    )
    assert metrics.brier(target, logits=logits) == pytest.approx(
        sk.brier_score_loss(target, p, labels=labels, scale_by_half=False)
    )


@pytest.mark.parametrize("metric", METRICS)
@quick
@given(samples)
def test_logits_with_any_offset_equal_their_probabilities(metric, case):
    target, logits = case
    offset = logits + np.linspace(-1e3, 1e3, len(logits))[:, None]
    p = special.softmax(logits, 1)
    before = offset.copy(), p.copy()
    np.testing.assert_allclose(
        metric(target, logits=offset), metric(target, probabilities=p), rtol=1e-6, atol=1e-9
    )
    np.testing.assert_array_equal((offset, p), before)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("mask", [-np.inf, -1e4])
def test_a_masked_class_changes_nothing(metric, mask):
    target, logits = sample()
    masked = np.pad(logits, [(0, 0), (0, 1)], constant_values=mask)
    np.testing.assert_allclose(metric(target, logits=masked), metric(target, logits=logits))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_tensors_equal_lists(metric, dtype):
    target, logits = sample()
    tensor = torch.tensor(logits, dtype=dtype, requires_grad=True)
    np.testing.assert_allclose(
        metric(torch.tensor(target, dtype=torch.uint8), logits=tensor),
        metric(target.tolist(), logits=tensor.tolist()),
    )


def test_probabilities_in_bfloat16_are_accepted():
    target, logits = sample()
    p = torch.tensor(logits).softmax(1).bfloat16()
    expected = metrics.log_loss(target, logits=logits)
    assert metrics.log_loss(target, probabilities=p) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("metric", [metrics.accuracy, metrics.log_loss, metrics.fit_temperature])
def test_stacked_equals_one_by_one(metric):
    target, logits = sample()
    stack = np.multiply.outer([[0.01, 1, 50], [-1, 0, 3]], logits)
    alone = [[metric(target, logits=scores) for scores in row] for row in stack]
    assert type(alone[0][0]) is float
    np.testing.assert_allclose(metric(target, logits=stack), alone)


def test_logits_between_0_and_1_are_still_logits():
    assert metrics.log_loss([1], logits=[[0.2, 0.7]]) == pytest.approx(np.log1p(np.exp(-0.5)))


def test_log_loss_is_not_clipped():
    assert metrics.log_loss([0], logits=[[0, 1000]]) == 1000
    assert metrics.log_loss([0], probabilities=[[0, 1]]) == np.inf


def test_full_confidence_belongs_to_the_last_bin():
    p = [[0.95, 0.05], [1.0, 0.0]]
    assert metrics.ece([0, 1], probabilities=p, bins=10) == pytest.approx(0.475)


def test_reliability_and_ece_agree_with_scikit_learn():
    target, logits = sample(temperature=2)
    p = special.softmax(logits, 1)
    right, confidence = calibration.calibration_curve(
        p.argmax(1) == target, p.max(1), n_bins=15, strategy="uniform"
    )
    rows = np.histogram(p.max(1), 15, (0, 1))[0]
    rows = rows[rows > 0]
    np.testing.assert_allclose(
        metrics.reliability(target, logits=logits), (confidence, right, rows)
    )
    assert metrics.ece(target, logits=logits) == pytest.approx(
        np.average(abs(right - confidence), weights=rows)
    )


def test_ece_by_batch_is_the_mean_of_the_batches():
    target, logits = sample(rows=150)
    batches = [metrics.ece(target[i : i + 64], logits=logits[i : i + 64]) for i in (0, 64, 128)]
    assert metrics.ece(target, logits=logits, batch_size=64) == pytest.approx(
        np.average(batches, weights=[64, 64, 22])
    )


def test_margins():
    logits = [[3, 1, 0], [3, 1, 0], [2, 2, 0], [0, -np.inf, -np.inf]]
    assert metrics.margins([0, 2, 1, 0], logits=logits).tolist() == [2, -3, 0, np.inf]


@quick
@given(samples, st.sampled_from([0.1, 1, 100]))
def test_temperature_minimises_the_smoothed_log_loss(case, scale):
    target, logits = case[0], case[1] * scale
    one_hot = np.eye(logits.shape[1])
    rival = np.where(one_hot[target], -np.inf, logits).argmax(1)
    smoothed = ((len(target) + 1) * one_hot[target] + one_hot[rival]) / (len(target) + 2)

    def loss(log_temperature):
        return -(smoothed * special.log_softmax(logits / np.exp(log_temperature), 1)).sum(1).mean()

    best = optimize.minimize_scalar(loss, bounds=np.log([1e-4, 1e4]))
    assert loss(np.log(metrics.fit_temperature(target, logits=logits))) <= best.fun + 1e-5


@pytest.mark.parametrize("temperature", [0.02, 1, 30])
def test_temperature_is_recovered(temperature):
    target, logits = sample(rows=20_000, temperature=temperature)
    assert metrics.fit_temperature(target, logits=logits) == pytest.approx(temperature, rel=0.03)


@pytest.mark.parametrize("rows", [1, 8, 1000])
def test_no_errors_give_the_confidence_of_the_rule_of_succession(rows):
    temperature = metrics.fit_temperature([0] * rows, logits=[[5, 0]] * rows)
    assert special.expit(5 / temperature) == pytest.approx((rows + 1) / (rows + 2))


def test_temperature_of_uninformative_scores():
    assert metrics.fit_temperature([0, 1], logits=np.zeros((2, 3))) == 1
    assert metrics.fit_temperature([0, 1], probabilities=[[1, 0], [1, 0]]) == 1
    assert metrics.fit_temperature([1, 1], logits=[[1, 0], [1, 0]]) == pytest.approx(1e4, rel=0.01)


def test_bootstrap_agrees_with_scipy():
    target, logits = sample()
    losses = -special.log_softmax(logits, 1)[np.arange(len(target)), target]
    expected = stats.bootstrap([losses], np.mean, method="percentile", confidence_level=0.9, rng=1)
    interval = metrics.bootstrap_interval(
        metrics.log_loss, target, logits=logits, level=0.9, resamples=5000
    )
    assert interval == pytest.approx(tuple(expected.confidence_interval), abs=0.005)


def test_bootstrap_of_an_infinite_log_loss():
    p = [[1, 0], [1, 0]]
    assert metrics.bootstrap_interval(metrics.log_loss, [0, 1], probabilities=p) == (0, np.inf)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("target", "scores", "message"),
    [
        ([2], {"logits": [[0, 1]]}, "holds 2, but the classes are 0 to 1"),
        ([-100], {"logits": [[0, 1]]}, "holds -100"),
        ([0.5], {"logits": [[0, 1]]}, "integer class indices"),
        (["cat"], {"logits": [[0, 1]]}, "integer class indices"),
        ([0, 1], {"logits": [[0, 1]]}, r"must have shape \(1,\)"),
        ([0, 1], {"logits": [0.2, 0.7]}, r"got \(2,\)"),
        ([0], {"logits": [[0.2]]}, "at least two"),
        ([], {"logits": np.zeros((0, 3))}, "no rows"),
        ([0], {"logits": [[0, np.nan]]}, "NaN"),
        ([0], {"logits": [[0, np.inf]]}, r"\+inf"),
        ([0], {"logits": [[-np.inf, -np.inf]]}, "every class"),
        ([0], {"probabilities": [[1, np.nan]]}, "NaN"),
        ([0], {"probabilities": [[1.5, -0.5]]}, "hold -0.5"),
        ([0], {"probabilities": [[0.2, 0.7]]}, "sums to 0.9"),
    ],
)
def test_bad_input_is_named(metric, target, scores, message):
    with pytest.raises(ValueError, match=message):
        metric(target, **scores)


@pytest.mark.parametrize("scores", [{}, {"logits": [[0, 1]], "probabilities": [[0, 1]]}])
def test_exactly_one_kind_of_scores(scores):
    with pytest.raises(TypeError, match="exactly one"):
        metrics.accuracy([0], **scores)


@pytest.mark.parametrize(
    ("metric", "option"),
    [
        (metrics.ece, "bins"),
        (metrics.ece, "batch_size"),
        (partial(metrics.bootstrap_interval, metrics.brier), "level"),
        (partial(metrics.bootstrap_interval, metrics.brier), "resamples"),
    ],
)
def test_bad_options_are_named(metric, option):
    with pytest.raises(ValueError, match=option):
        metric([0], logits=[[0, 1]], **{option: 0})
