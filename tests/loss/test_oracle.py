"""The oracle itself, against numbers worked from the formula and against finite differences."""

import math

import numpy as np
import pytest
from loss import oracle
from loss.harness import ALPHAS, NORMALIZERS, assert_close, problem, uneven


def test_worked_example():
    # At alpha = 1, exp(f) is (1, 3) and (2, 4), so exp(c) is 5.
    logits = 2 * np.log([[1, 3], [2, 4]])
    value, _ = oracle.evaluate(logits, np.array([0, 1]), alpha=1.0, normalizer="batch")
    assert math.isclose(value, 2 * ((5 / 1 - 1) + (5 / 4 - 1)) / 2)


@pytest.mark.parametrize("normalizer", NORMALIZERS[1:])  # "auto" is a weighted sum of these
@pytest.mark.parametrize("alpha", ALPHAS)
def test_gradient_is_the_derivative_of_the_value(alpha, normalizer):
    logits, target = problem((4, 3), soft=True)
    logits[0, 0] = -150  # in the far tail
    options = {"alpha": alpha, "normalizer": normalizer, "sample_weight": uneven(4)}

    def value(at):
        return oracle.evaluate(at, target, **options)[0]

    steps = 1e-5 * np.eye(12).reshape(12, 4, 3)
    slopes = [(value(logits + step) - value(logits - step)) / 2e-5 for step in steps]
    assert_close(oracle.evaluate(logits, target, **options)[1].ravel(), slopes, 1e-7)
