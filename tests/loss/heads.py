"""Seeded output layers, and the fused head beside the float64 oracle."""

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import assert_close, tensors, uneven

from penex import linear_penex_loss

ALL = (True, True, True)
HAS_MODULE = hasattr(torch.nn, "LinearCrossEntropyLoss")
needs_module = pytest.mark.skipif(not HAS_MODULE, reason="LinearPENEXLoss needs torch 2.13")


def layer(rows=37, classes=53, width=7, *, ignored=0.2, offset=0.0, spread=0.0, seed=0):
    """Input, weight, bias and target. Rows of logits sit at `offset`, give or take `spread`."""
    rng = np.random.default_rng(seed)
    input = rng.normal(size=(rows, width))
    weight = rng.normal(size=(classes, width)) / np.sqrt(width)
    input[:, 0], weight[:, 0] = offset + spread * input[:, 0], 1
    target = np.where(rng.random(rows) < ignored, -100, rng.integers(classes, size=rows))
    return input, weight, rng.normal(size=classes), target


def expected(
    input, weight, bias, target, upstream=1.0, *, softcap=None, class_weight=None, **options
):
    """The value and the three gradients."""
    logits, slopes = input @ weight.T + (0 if bias is None else bias), 1
    if softcap:
        logits, slopes = softcap * np.tanh(logits / softcap), np.cosh(logits / softcap) ** -2
    value, gradient = oracle.evaluate(logits, target, upstream, weight=class_weight, **options)
    gradient = gradient * slopes
    return value, gradient @ weight, gradient.T @ input, None if bias is None else gradient.sum(0)


def leaves(arrays, dtype=torch.float64, needs=ALL):
    return [
        None if array is None else torch.tensor(array).to(dtype).requires_grad_(need)
        for array, need in zip(arrays, needs, strict=True)
    ]


def fused(input, weight, bias, target, *, class_weight=None, **options):
    if class_weight is not None:
        (options["weight"],) = tensors(class_weight)
    return linear_penex_loss(input, weight, torch.as_tensor(target), linear_bias=bias, **options)


def assert_matches(problem, dtype=torch.float64, needs=ALL, tolerance=1e-11, loss=fused, **options):
    """The oracle's value and gradients, under an upstream gradient that is not 1."""
    *arrays, target = problem
    parts = leaves(arrays, dtype, needs)
    upstream = uneven(target.shape) if options.get("reduction") == "none" else 1.7
    exact = [None if part is None else part.detach().double().numpy() for part in parts]
    truth, *gradients = expected(*exact, target, upstream, **options)
    value = loss(*parts, target, **options)
    assert_close(value.detach(), truth, tolerance)
    if value.requires_grad:
        value.backward(torch.as_tensor(upstream, dtype=value.dtype))
    for part, gradient in zip(parts, gradients, strict=True):
        if part is not None and part.requires_grad:
            assert_close(part.grad, gradient, tolerance)
