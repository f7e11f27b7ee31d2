"""Half precision and autocast: worked in float32, with the gradient in the input's dtype."""

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import assert_close, problem

halves = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def assert_only_the_gradient_is_rounded(path, logits, target, **options):
    value, gradient = path(logits, target, 1024.0, **options)  # scaled, as under a GradScaler
    true_value, true_gradient = oracle.evaluate(logits.double(), target, 1024.0, **options)
    assert (value.dtype, gradient.dtype) == (torch.float32, logits.dtype)
    assert_close(value, true_value, 5e-6)
    assert_close(gradient.double(), true_gradient, 0.51 * torch.finfo(logits.dtype).eps)


@halves
@pytest.mark.parametrize("kind", [{}, {"ignored": 0.3}, {"soft": True}], ids=str)
@pytest.mark.parametrize("peak", [0, 12, 200])
def test_half_precision(path, peak, kind, dtype):
    logits, target = problem(**kind)
    logits[0, 0] = peak
    assert_only_the_gradient_is_rounded(path, torch.tensor(logits, dtype=dtype), target)


def test_more_rows_than_float16_can_count(path):
    logits = torch.zeros(70_000, 3, dtype=torch.float16)
    assert_only_the_gradient_is_rounded(path, logits, np.arange(70_000) % 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("label_smoothing", [0.0, 0.1])
def test_autocast_costs_no_precision(path, label_smoothing, dtype):
    logits, target = problem()
    logits = torch.tensor(logits, dtype=dtype)
    expected = path(logits, target, label_smoothing=label_smoothing)
    with torch.autocast("cpu"):
        actual = path(logits, target, label_smoothing=label_smoothing)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
