"""The fused head equals the oracle, however the work is cut up."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from loss.harness import ALPHAS, NORMALIZERS, REDUCTIONS, REGIMES, assert_close, batch_in, uneven
from loss.heads import assert_matches, expected, fused, layer, leaves

from penex.loss.kernels import sweeps, tiled

every_normalizer = pytest.mark.parametrize("normalizer", NORMALIZERS)


@pytest.fixture(params=["whole", "strips", "tiles"], autouse=True)
def cut(request, monkeypatch):
    """Shrinks the budgets, so that a small layer is cut up as a large one is."""
    if request.param != "whole":
        monkeypatch.setattr(tiled, "_CPU_ELEMENTS", 200)
        monkeypatch.setattr(sweeps, "_LEAST_STRIP_ROWS", 2)
        monkeypatch.setattr(sweeps, "_CPU_STRIP_BYTES", 9000 if request.param == "strips" else 0)


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("alpha", [-0.6, 0.0])
def test_every_regime_of_the_safeguards(regime, alpha):
    logits, target = batch_in(regime)
    for strength in (1.0, 1.5):
        assert_matches((logits, np.eye(16), None, target), alpha=alpha, strength=strength)


@every_normalizer
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_every_option(normalizer, reduction):
    for alpha, class_weight, smoothing, softcap in itertools.product(
        [0.0, -0.4], [None, uneven(53)], [0, 0.2], [None, 3]
    ):
        options = {"class_weight": class_weight, "label_smoothing": smoothing, "softcap": softcap}
        assert_matches(layer(), alpha=alpha, normalizer=normalizer, reduction=reduction, **options)


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    problem=st.builds(
        layer,
        st.integers(1, 70),
        st.integers(2, 60),
        st.integers(2, 9),
        ignored=st.sampled_from([0, 0.5, 0.95]),
        offset=st.sampled_from([0, -100, 30]),
        spread=st.sampled_from([0, 1, 20]),
        seed=st.integers(0, 99),
    ),
    biased=st.booleans(),
    needs=st.tuples(*[st.booleans()] * 3),
    alpha=st.sampled_from(ALPHAS),
    normalizer=st.sampled_from(NORMALIZERS),
    reduction=st.sampled_from(REDUCTIONS),
    label_smoothing=st.sampled_from([0, 0, 0, 0.1, 1]),
)
def test_random_problems(problem, biased, needs, **options):
    input, weight, bias, target = problem
    problem = input, weight, bias if biased else None, target
    assert_matches(problem, needs=needs, tolerance=1e-9, **options)


@pytest.mark.parametrize("normalizer", ["auto", "batch", "row", -85.0])
@pytest.mark.parametrize("spread", [0, 20])
def test_pretrained_offsets_in_float32(normalizer, spread):
    problem = layer(offset=-100, spread=spread)
    problem[1][:, 0] += 1e-3 * uneven(53)  # or the truth in this column is 0
    assert_matches(problem, torch.float32, tolerance=1e-4, normalizer=normalizer)


@pytest.mark.parametrize("needs", list(itertools.product([False, True], repeat=3)), ids=str)
def test_every_combination_of_requires_grad(needs):
    for normalizer, reduction in itertools.product(["auto", "row"], ["mean", "none"]):
        assert_matches(layer(), needs=needs, normalizer=normalizer, reduction=reduction)


@pytest.mark.parametrize("rows_of_probe_agree", [False, True])
def test_a_wrong_guess_about_sharing_is_put_right(rows_of_probe_agree):
    input, weight, bias, target = layer(100, ignored=0)
    if rows_of_probe_agree:
        input[1, 0] = 30
    else:
        input[::4, 0] = np.resize([-1.4, 1.4], 25)
    assert_matches((input, weight, bias, target))


@every_normalizer
def test_a_class_far_above_the_target_does_not_overflow(normalizer):
    input, weight, bias, target = layer(ignored=0)
    bias[5] += 150
    normalizer = 130.0 if normalizer == 1.5 else normalizer
    assert_matches(
        (input, weight, bias, target), torch.float32, tolerance=1e-4, normalizer=normalizer
    )


@every_normalizer
def test_masked_classes(normalizer):
    input, weight, bias, target = layer()
    bias[:30], target = -np.inf, np.where(target < 0, target, 30 + target % 23)
    assert_matches((input, weight, bias, target), normalizer=normalizer)


def test_a_class_of_weight_zero():
    class_weight = uneven(53) * (np.arange(53) % 2)
    for smoothing in (0, 0.1):
        assert_matches(layer(), class_weight=class_weight, label_smoothing=smoothing)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_garbage_in_padding(reduction):
    *arrays, target = layer()
    truth = expected(*arrays, target, reduction=reduction)
    arrays[0][target < 0] = np.nan
    parts = leaves(arrays)
    value = fused(*parts, target, reduction=reduction)
    value.sum().backward()
    for ours, true in zip([value.detach(), *(part.grad for part in parts)], truth, strict=True):
        assert_close(ours, true)


@every_normalizer
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_divergence_shows_in_the_value(normalizer, fault):
    *arrays, target = layer(ignored=0)
    arrays[0][3, 2] = fault
    assert not fused(*leaves(arrays), target, normalizer=normalizer).isfinite()


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("rows", [0, 4])
def test_nothing_to_learn_from(rows, reduction):
    *arrays, target = layer(rows, ignored=1)
    parts = leaves(arrays)
    value = fused(*parts, target, reduction=reduction)
    assert value.shape == ((rows,) if reduction == "none" else ())
    for tensor in (value, *torch.autograd.grad(value.sum(), parts)):
        assert not tensor.any()


@pytest.mark.parametrize("normalizer", ["auto", "row"])
def test_second_backward_and_change_in_place(normalizer):
    *arrays, target = layer()
    parts = leaves(arrays)
    value = fused(*parts, target, normalizer=normalizer)
    value *= 2
    value.backward(retain_graph=True)
    value.backward()
    for part, truth in zip(
        parts, expected(*arrays, target, 4, normalizer=normalizer)[1:], strict=True
    ):
        assert_close(part.grad, truth)
