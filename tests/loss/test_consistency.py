"""Fisher consistency: where the expected loss is least, `softmax(logits)` is the truth."""

import itertools

import pytest
import torch
from loss.harness import NORMALIZERS, assert_close

from penex import penex_loss

# P(class | x) for two equally likely inputs x.
TRUTH = torch.tensor([[0.7, 0.2, 0.1], [0.05, 0.35, 0.6]], dtype=torch.float64)

every_sign = pytest.mark.parametrize("alpha", [-0.5, 0.0, 0.1, 1.0])


def best_probabilities(risk):
    logits = torch.zeros_like(TRUTH, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [logits], max_iter=100, tolerance_change=1e-15, line_search_fn="strong_wolfe"
    )

    def closure():
        optimizer.zero_grad()
        value = risk(logits)
        value.backward()
        return value

    optimizer.step(closure)
    return logits.detach().softmax(1)


@every_sign
@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_whole_population(normalizer, alpha):
    outcomes = torch.arange(6).repeat_interleave((20 * TRUTH).round().long().flatten())

    def risk(logits):
        return penex_loss(logits[outcomes // 3], outcomes % 3, alpha=alpha, normalizer=normalizer)

    assert_close(best_probabilities(risk), TRUTH, 1e-5)


@every_sign
@pytest.mark.parametrize("size", [1, 2, 3])
def test_small_batches_in_expectation(size, alpha):
    batches = torch.tensor(list(itertools.product(range(6), repeat=size)))
    chances = (TRUTH / 2).flatten()[batches].prod(1)

    def risk(logits):
        return chances @ torch.vmap(penex_loss)(logits[batches // 3], batches % 3, alpha=alpha)

    assert_close(best_probabilities(risk), TRUTH, 1e-5)


@every_sign
def test_soft_targets(alpha):
    assert_close(best_probabilities(lambda z: penex_loss(z, TRUTH, alpha=alpha)), TRUTH, 1e-5)
