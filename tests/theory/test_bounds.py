"""The two margin bounds hold for any outputs."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from loss.harness import problem, tensors

from penex import metrics, paper

quick = settings(max_examples=100, derandomize=True, database=None, deadline=None)
alphas, rhos = st.floats(0.01, 3), st.floats(1e-3, 10)


def at_best_offsets(f, target, alpha, rho):
    """Each row shifted to its lowest loss, which is where the bounds come closest."""
    own = f.gather(1, target[:, None])
    return f + (math.log(alpha / rho) - alpha * own - f.logsumexp(1, keepdim=True)) / (1 + alpha)


@st.composite
def cases(draw):
    shape = draw(st.integers(1, 20)), draw(st.integers(2, 6))
    f, target = tensors(*problem(shape, seed=draw(st.integers(0, 1000))))
    f[range(len(f)), target] += draw(st.floats(0, 6))
    f, alpha, rho = f * draw(st.sampled_from([0.1, 1, 3])), draw(alphas), draw(rhos)
    if draw(st.booleans()):
        f = at_best_offsets(f, target, alpha, rho)
    margins = torch.from_numpy(metrics.margins(target, logits=f))
    return margins, (paper.objective(f, target, alpha, rho), alpha, rho)


@quick
@given(cases())
def test_the_sharp_bound_lies_between_the_truth_and_the_published_one(case):
    margins, arguments = case
    shares = (margins <= margins[:, None]).double().mean(1)  # at each step of the distribution
    sharp = paper.sharp_margin_bound(margins, *arguments)
    assert (shares <= sharp * (1 + 1e-3)).all()
    assert (sharp.clamp(max=1) <= paper.margin_bound(margins, *arguments)).all()


@quick
@given(cases(), st.floats(0, 20))
def test_the_published_bound_is_above_one_for_positive_margins(case, gamma):
    assert paper.margin_bound(gamma, *case[1]) > 1


@quick
@given(st.integers(1, 10), st.floats(-5, 5), alphas, rhos)
def test_the_sharp_bound_is_attained(close, gamma, alpha, rho):
    f, target = torch.zeros(10, 2, dtype=torch.float64), torch.zeros(10, dtype=torch.int64)
    f[:close, 1], f[close:, 1] = -gamma, -math.inf
    loss = paper.objective(at_best_offsets(f, target, alpha, rho), target, alpha, rho)
    assert paper.sharp_margin_bound(gamma, loss, alpha, rho).item() == pytest.approx(close / 10)


def test_the_published_formula():
    assert paper.margin_bound(2, 3, alpha=1, rho=4).item() == pytest.approx(math.e * 3 / 2)


@pytest.mark.parametrize(
    ("loss", "alpha", "rho", "message"),
    [(2, -0.5, 1, "alpha above 0"), (2, 0.1, 0, "rho above 0"), (0.3, 0.1, 0.1, "paper.objective")],
)
def test_errors(loss, alpha, rho, message):
    with pytest.raises(ValueError, match=message):
        paper.sharp_margin_bound(0, loss, alpha, rho)
