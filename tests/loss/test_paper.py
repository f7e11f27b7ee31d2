"""The published formula, and how the default loss relates to it."""

import numpy as np
import pytest
import torch
from loss.harness import assert_close, differentiate, problem, tensors

from penex import paper


@pytest.mark.parametrize("shape", [(12, 5), (3, 5, 4)])
def test_objective(shape):
    f, target = problem(shape)
    picked = np.take_along_axis(f, target[:, None], 1)
    expected = np.exp(-0.3 * picked).mean() + 0.02 * np.exp(f).sum(1).mean()
    assert_close(paper.objective(*tensors(f, target), 0.3, 0.02), expected)


def test_objective_in_half_precision():
    f = torch.tensor([[12.0, 0.0]], dtype=torch.float16)
    assert_close(paper.objective(f, torch.tensor([1]), 0.1, 1.0), 2 + np.exp(12), 1e-6)


def test_probabilities_of_the_minimiser_are_the_truth():
    alpha, rho, truth = 0.3, 0.02, np.array([0.7, 0.2, 0.1])
    best = np.log(alpha * truth / rho) / (1 + alpha)
    target = torch.tensor([0] * 7 + [1] * 2 + [2])
    _, gradient = differentiate(
        lambda f: paper.objective(f.expand(10, 3), target, alpha, rho), best
    )
    assert gradient.abs().max() < 1e-15
    assert_close(paper.probabilities(*tensors(best), alpha), truth)
    assert_close(paper.probabilities(*tensors(best[None, :, None]), alpha), truth[None, :, None])


@pytest.mark.parametrize("alpha", [0.025, 0.1, 1.0])
@pytest.mark.parametrize("normalizer", ["batch", 1.5])
def test_default_gradient_is_parallel_to_the_published_one(path, normalizer, alpha):
    f, target = problem()
    attraction, penalty = np.exp(-alpha * f[np.arange(12), target]).mean(), np.exp(f).sum(1).mean()
    if normalizer == "batch":
        c, rho = np.log(penalty), alpha * attraction / penalty
    else:
        c, rho = normalizer, alpha * np.exp(-(1 + alpha) * normalizer)
    _, published = differentiate(lambda f: paper.objective(f, *tensors(target), alpha, rho), f)
    _, gradient = path((1 + alpha) * f, target, alpha=alpha, normalizer=normalizer)
    assert_close(gradient, published * (np.exp(alpha * c) / alpha))


@pytest.mark.parametrize(
    ("target", "alpha", "rho", "error", "message"),
    [
        ([0, 1], 0.0, 1.0, ValueError, "alpha above 0, not 0.0"),
        ([0, 1], 0.1, -1.0, ValueError, "rho above 0, not -1.0"),
        ([0], 0.1, 1.0, ValueError, "a class index for each row"),
        ([0.5, 1.0], 0.1, 1.0, ValueError, "a class index for each row"),
        ([0, -1], 0.1, 1.0, IndexError, "target -1 is out of bounds"),
    ],
)
def test_errors(target, alpha, rho, error, message):
    with pytest.raises(error, match=message):
        paper.objective(torch.zeros(2, 3), torch.tensor(target), alpha, rho)
