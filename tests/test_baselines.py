"""The baselines against their formulas."""

import numpy as np
import pytest
import torch
from loss.harness import assert_close, differentiate, problem, tensors
from torch.autograd import gradcheck

from penex import baselines

# Each formula takes the probabilities, with classes on axis 1, and that of the target.
FORMULAS = {
    baselines.cross_entropy: ({}, lambda p, py: -np.log(py)),
    baselines.label_smoothing: (
        {"smoothing": 0.2},
        lambda p, py: -0.8 * np.log(py) - 0.2 * np.log(p).mean(1),
    ),
    baselines.confidence_penalty: (
        {"strength": 0.4},
        lambda p, py: -np.log(py) + 0.4 * (p * np.log(p)).sum(1),
    ),
    baselines.focal: ({"gamma": 0.5}, lambda p, py: -np.sqrt(1 - py) * np.log(py)),
    baselines.generalized_cross_entropy: ({"q": 0.6}, lambda p, py: (1 - py**0.6) / 0.6),
    baselines.zero_sum_exponential: (
        {"alpha": 0.5},
        lambda p, py: np.sqrt(p.prod(1) ** (1 / p.shape[1]) / py),
    ),
}
every_baseline = pytest.mark.parametrize("baseline", FORMULAS)


@every_baseline
@pytest.mark.parametrize("shape", [(6, 4), (2, 4, 3)])
def test_formula(baseline, shape):
    options, formula = FORMULAS[baseline]
    logits, target = problem(shape)
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    expected = formula(p, np.take_along_axis(p, target[:, None], 1).squeeze(1))
    logits, target = tensors(logits, target.astype(np.int32))
    assert_close(baseline(logits, target, **options, reduction="none"), expected)
    assert_close(baseline(logits, target, **options, reduction="sum"), expected.sum())
    assert_close(baseline(logits, target, **options), expected.mean())
    assert gradcheck(lambda z: baseline(z, target, **options), logits.requires_grad_())


@pytest.mark.parametrize(
    "baseline",
    [
        baselines.label_smoothing,
        baselines.confidence_penalty,
        baselines.focal,
        baselines.generalized_cross_entropy,
    ],
)
def test_parameter_of_zero_gives_cross_entropy(baseline):
    batch = tensors(*problem())
    assert_close(baseline(*batch, 0.0), baselines.cross_entropy(*batch))


@pytest.mark.parametrize(
    "baseline", [baselines.confidence_penalty, baselines.focal, baselines.generalized_cross_entropy]
)
def test_certainty_and_masked_classes_leave_the_gradient_finite(baseline):
    logits = torch.tensor([[0, -torch.inf, 1], [200, 0, 0]])
    value, gradient = differentiate(lambda z: baseline(z, torch.tensor([0, 0]), 0.5), logits, 2**16)
    assert value.isfinite()
    assert gradient.isfinite().all()
    assert gradient[0, 1] == 0


@every_baseline
def test_half_precision_is_worked_in_float32(baseline):
    logits, target = tensors(*problem(dtype=np.float16))
    assert_close(baseline(logits, target), baseline(logits.double(), target), 1e-6)


@every_baseline
def test_errors(baseline):
    logits, target = torch.zeros(2, 3), torch.tensor([0, 1])
    for misfit in (target[:1], target.float(), logits):
        with pytest.raises(ValueError, match="need a class index for each row"):
            baseline(logits, misfit)
    with pytest.raises(IndexError, match="arget -1 is out of bounds"):
        baseline(logits, -target)
    with pytest.raises(ValueError, match="reduction"):
        baseline(logits, target, reduction="max")


def test_early_learning_has_the_published_gradient_and_a_memory_for_each_row():
    """Liu et al.: `p - y + strength * g`, with `g_c = p_c * (t . p - t_c) / (1 - t . p)`."""
    loss = baselines.EarlyLearning(rows=9, classes=4, strength=3, momentum=0.7).double()
    memory, generator = torch.zeros(9, 4).double(), torch.Generator().manual_seed(0)
    for rows in torch.tensor([[5, 1, 8], [1, 2, 5]]):
        logits = torch.randn(3, 4, generator=generator).double().requires_grad_()
        loss(logits, rows % 4, rows).backward()
        p = logits.detach().softmax(1)
        memory[rows] = t = 0.7 * memory[rows] + 0.3 * p
        overlap = (t * p).sum(1, keepdim=True)
        expected = p - torch.eye(4)[rows % 4] + 3 * p * (overlap - t) / (1 - overlap)
        torch.testing.assert_close(logits.grad, expected / 3)
    loss.eval()(logits, rows % 4, rows)
    torch.testing.assert_close(loss.averages, memory)
