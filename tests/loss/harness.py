"""Seeded problems, and each implementation behind the oracle's signature."""

import numpy as np
import torch
from loss import oracle

from penex import penex_loss

ALPHAS = [-0.5, 0.0, 0.1, 3.0]
NORMALIZERS = ["auto", "batch", "row", 1.5]
REDUCTIONS = ["mean", "sum", "none"]
# The least and the most of the penalty that each kind of batch may get.
REGIMES = {
    "ordinary": (1, 1),
    "scattered offsets": (0.3, 0.9),
    "pretrained": (0, 0),
    "easy": (0.3, 0.9),
    "background": (0.1, 0.2),
    "contrastive": (0, 0),
    "dense": (0, 0),
}


def problem(shape=(12, 5), *, soft=False, ignored=0.0, dim=1, dtype=np.float64, seed=0):
    """Standard normal logits, and targets with a share of them `ignored`."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=shape).astype(dtype)
    if soft:
        target = rng.exponential(size=shape) ** 3
        return logits, (target / target.sum(dim, keepdims=True)).astype(dtype)
    rows = tuple(np.delete(shape, dim))
    return logits, np.where(rng.random(rows) < ignored, -100, rng.integers(shape[dim], size=rows))


def batch_in(regime, soft=False):
    """Logits and targets that set off one of the safeguards, or none."""
    logits, target = problem((16, 16))
    logits, target, rows = logits / 2, np.arange(16) % 4, np.arange(16)
    if regime in ("scattered offsets", "pretrained"):
        logits += (0.7 if regime == "scattered offsets" else 3) * (-1) ** rows[:, None]
    elif regime == "easy":
        logits[rows, target] = 5.3
    elif regime == "background":
        target[:12] = 0
    elif regime == "contrastive":
        target = rows
    elif regime == "dense":
        logits, target = np.tile(logits, (129, 1)), np.tile(target, 129)
    return logits, np.eye(16)[target] if soft else target


def uneven(shape):
    """Positive weights, no two alike."""
    return np.random.default_rng(1).uniform(0.2, 3, shape)


def tensors(*arrays, device="cpu"):
    return [torch.from_numpy(np.array(array)).to(device) for array in arrays]


def bind(target, device="cpu", **options):
    """`penex_loss` on `device` as a function of the logits alone, from NumPy arguments."""
    arrays = {name: value for name, value in options.items() if isinstance(value, np.ndarray)}
    options |= dict(zip(arrays, tensors(*arrays.values(), device=device), strict=True))
    (target,) = tensors(target, device=device)
    return lambda logits: penex_loss(logits.to(device), target, **options).cpu()


def differentiate(loss, logits, upstream=1.0):
    logits = torch.as_tensor(logits).detach().requires_grad_()
    value = loss(logits)
    value.backward(torch.as_tensor(upstream, dtype=value.dtype).expand(value.shape))
    return value.detach(), logits.grad


def eager(logits, target, upstream=1.0, **options):
    """Ordinary autograd, which takes the path for small batches where it can."""
    return differentiate(bind(target, **options), logits, upstream)


def general(logits, target, upstream=1.0, *, dim=1, **options):
    """A leading axis of size 1 rules out the path for small batches."""
    if options.get("sample_weight") is not None:
        options["sample_weight"] = options["sample_weight"][None]
    loss = bind(target[None], dim=dim + (dim >= 0), **options)
    return differentiate(lambda z: loss(z[None]).squeeze(0), logits, upstream)


def traced(logits, target, upstream=1.0, **options):
    value, pull_back = torch.func.vjp(bind(target, **options), torch.as_tensor(logits))
    return value, *pull_back(torch.as_tensor(upstream, dtype=value.dtype).expand(value.shape))


def assert_close(actual, expected, tolerance=1e-12):
    """Finite, and within `tolerance` of the largest expected magnitude."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.isfinite(actual).all()
    slack = tolerance * abs(expected).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack)


def relative_error(actual, expected):
    return np.linalg.norm(actual.detach().double().numpy() - expected) / np.linalg.norm(expected)


def assert_conforms(implementation, logits, target, tolerance=None, **options):
    """The oracle's value and gradient, under an upstream gradient that is not 1."""
    rows = np.delete(logits.shape, options.get("dim", 1))
    upstream = uneven(rows) if options.get("reduction") == "none" else 1.7
    expected = oracle.evaluate(logits, target, upstream, **options)
    actual = implementation(logits, target, upstream, **options)
    for ours, truth in zip(actual, expected, strict=True):
        assert np.asarray(ours).dtype == logits.dtype
        assert_close(ours, truth, tolerance or (1e-12 if logits.dtype == np.float64 else 3e-6))
