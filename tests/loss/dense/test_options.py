"""Weights, smoothing and reductions, in every combination and on every path."""

import itertools

import numpy as np
import pytest
import torch.nn.functional as F
from loss import oracle
from loss.harness import (
    ALPHAS,
    NORMALIZERS,
    REDUCTIONS,
    assert_close,
    assert_conforms,
    differentiate,
    problem,
    tensors,
    uneven,
)

TARGETS = {"plain": {}, "ignored": {"ignored": 0.3}, "soft": {"soft": True}}


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_every_combination(path, normalizer, kind):
    choices = {
        "alpha": ALPHAS,
        "reduction": REDUCTIONS,
        "weight": [None, uneven(5) * [1, 0, 1, 1, 1]],
        "sample_weight": [None, uneven(12) * (np.arange(12) != 2)],
        "label_smoothing": [0.0, 0.2],
    }
    logits, target = problem(**TARGETS[kind])
    for chosen in itertools.product(*choices.values()):
        options = dict(zip(choices, chosen, strict=True))
        assert_conforms(path, logits, target, normalizer=normalizer, **options)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(("shape", "dim"), [((4,), 0), ((4, 4, 4), 1), ((4, 4, 4), -1)])
@pytest.mark.parametrize("label_smoothing", [0.0, 1.0])
def test_weights_follow_the_class_axis(path, label_smoothing, shape, dim, kind):
    logits, target = problem(shape, dim=dim, dtype=np.float32, **TARGETS[kind])
    weights = {"weight": uneven(4), "sample_weight": uneven(shape[1:])}
    assert_conforms(path, logits, target, dim=dim, label_smoothing=label_smoothing, **weights)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("label_smoothing", [0.0, 0.2])
def test_options_mean_what_they_do_in_cross_entropy(path, label_smoothing, reduction, kind):
    logits, target = problem(**TARGETS[kind])
    options = {"label_smoothing": label_smoothing, "reduction": reduction}
    expected = differentiate(
        lambda z: F.cross_entropy(z, *tensors(target, uneven(5)), **options), logits
    )
    actual = path(logits, target, weight=uneven(5), alpha=0.0, normalizer="row", **options)
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth)


def test_indices_divide_by_their_weights_and_probabilities_by_their_number(path):
    logits, target, weight = problem((4, 3))[0], np.array([0, 2, 2, 1]), np.array([1.0, 1, 4])
    total, _ = path(logits, target, weight=weight, reduction="sum")
    assert_close(path(logits, target, weight=weight)[0], total / 10)
    assert_close(path(logits, np.eye(3)[target], weight=weight)[0], total / 4)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_sample_weights_equal_repeated_rows(path, normalizer, kind):
    logits, target = problem(**TARGETS[kind])
    copies = np.arange(12) % 4
    rows = np.repeat(np.arange(12), copies)
    options = {"normalizer": normalizer, "weight": uneven(5)}
    value, gradient = path(logits, target, sample_weight=copies, **options)
    repeated_value, repeated_gradient = path(logits[rows], target[rows], **options)
    assert_close(value, repeated_value)
    assert_close(gradient, np.eye(12)[rows].T @ repeated_gradient.numpy())


def test_auto_weighs_the_spread(path):
    logits, target = problem()
    logits[0] += 30 * oracle.MAX_SPREAD
    assert_conforms(path, logits, target, sample_weight=np.r_[1e-4, np.ones(11)])


@pytest.mark.parametrize("ignore_index", [0, 2, 255])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_any_index_can_be_ignored(path, dtype, ignore_index):
    logits, target = problem((4, 3))[0], np.array([1, ignore_index, 0, 2], dtype)
    assert_conforms(path, logits, target, ignore_index=ignore_index)
    assert path(logits, target, ignore_index=ignore_index, reduction="none")[0][1] == 0


@pytest.mark.parametrize("soft", [False, True])
def test_a_row_without_weight_may_hold_anything(path, soft):
    logits, target = problem(soft=soft)
    options = {"sample_weight": np.arange(12) != 3, "label_smoothing": 0.1}
    expected = oracle.evaluate(logits, target, **options)
    logits[3] = np.nan
    if soft:
        target[3] = np.nan
    for ours, truth in zip(path(logits, target, **options), expected, strict=True):
        assert_close(ours, truth)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("shape", "kind", "options"),
    [
        ((0, 3), {"soft": True}, {}),
        ((2, 3, 0), {}, {"label_smoothing": 0.1, "weight": np.ones(3)}),
        ((4, 3), {"ignored": 1}, {"label_smoothing": 0.1}),
        ((4, 3), {}, {"weight": np.zeros(3)}),
        ((4, 3), {"soft": True}, {"sample_weight": np.zeros(4)}),
    ],
)
def test_no_weight_at_all_gives_zero(path, shape, kind, options, reduction):
    assert_conforms(path, *problem(shape, **kind), reduction=reduction, **options)
