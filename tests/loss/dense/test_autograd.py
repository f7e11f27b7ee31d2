"""Everything that autograd and `torch.func` may ask of the loss."""

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import (
    ALPHAS,
    NORMALIZERS,
    assert_close,
    bind,
    differentiate,
    problem,
    tensors,
    uneven,
)
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from penex import penex_loss

KINDS = {"small": {}, "ignored": {"ignored": 0.3}, "soft": {"soft": True}}


@pytest.fixture(params=KINDS)
def case(request):
    """A loss, logits that need a gradient, and that gradient. Each kind has its own backward."""
    logits, target = problem(**KINDS[request.param])
    _, gradient = oracle.evaluate(logits, target)
    return bind(target), torch.tensor(logits, requires_grad=True), gradient


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("normalizer", NORMALIZERS)
@pytest.mark.parametrize("alpha", ALPHAS)
def test_first_and_second_derivatives(alpha, normalizer, kind):
    logits, target = problem((4, 3), **KINDS[kind])
    if normalizer == "auto" and alpha:  # the terms' weights are held, which differences cannot do
        loss, logits = bind(target, alpha=alpha), torch.tensor(logits, requires_grad=True)
        (gradient,) = torch.autograd.grad(loss(logits), logits, create_graph=True)
        assert_close(gradient.detach(), oracle.evaluate(logits.detach(), target, alpha=alpha)[1])
        (curvature,) = torch.autograd.grad(gradient.square().sum(), logits)
        assert_close(
            curvature,
            torch.func.grad(lambda z: torch.func.grad(loss)(z).square().sum())(logits).detach(),
        )
        return
    logits = torch.tensor(logits, requires_grad=True)
    for reduction in ["mean"] if normalizer in ("auto", "batch") else ["mean", "none"]:
        loss = bind(target, alpha=alpha, normalizer=normalizer, reduction=reduction)
        assert gradcheck(loss, logits, rtol=1e-6, atol=1e-7, fast_mode=True)
        assert gradgradcheck(loss, logits, rtol=1e-6, atol=1e-7, fast_mode=True)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_gradients_of_targets_and_weights(normalizer, soft):
    logits, target = problem((9, 6), soft=soft)  # balanced enough for the whole penalty
    inputs = tensors(logits / 2, target, uneven(6), uneven(9))
    inputs = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs]

    def loss(logits, target, weight, copies, reduction="sum"):
        options = {"normalizer": normalizer, "reduction": reduction, "label_smoothing": 0.1}
        return penex_loss(logits, target, weight, sample_weight=copies, **options)

    assert gradcheck(loss, (*inputs, "mean"), rtol=1e-6, atol=1e-8)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    torch.testing.assert_close(
        torch.autograd.grad(loss(*inputs, "none").sum(), leaves),
        torch.autograd.grad(loss(*inputs), leaves),
    )


def test_two_calls_and_one_backward(case):
    loss, logits, gradient = case
    (loss(logits) + 2 * loss(logits + 3)).backward()
    assert_close(logits.grad, 3 * gradient)


def test_retained_graph(case):
    loss, logits, gradient = case
    value = loss(logits)
    results = [torch.autograd.grad(k * value, logits, retain_graph=True)[0] for k in (1, 2, 3)]
    assert_close(torch.stack(results), [gradient, 2 * gradient, 3 * gradient])


@pytest.mark.filterwarnings("ignore:Using backward.. with create_graph")
@pytest.mark.parametrize("create_graph", [False, True])
def test_hooks_run_once_in_each_backward_pass(case, create_graph):
    loss, logits, gradient = case
    logits.register_hook(lambda grad: 5 * grad)
    value = loss(logits)
    for _ in range(2):
        value.backward(retain_graph=True, create_graph=create_graph)
    assert_close(logits.grad.detach(), 10 * gradient)


def test_in_place_use(case):
    loss, logits, gradient = case
    value = loss(logits)
    value *= 2
    value.backward()
    assert_close(logits.grad, 2 * gradient)


def test_in_place_use_of_unreduced_values():
    logits, target = problem()
    loss, mask = bind(target, reduction="none"), np.arange(12) % 2
    _, gradient = differentiate(lambda z: loss(z).mul_(*tensors(mask)).sum(), logits)
    assert_close(gradient, oracle.evaluate(logits, target, mask, reduction="none")[1])


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(case, reentrant):
    loss, logits, gradient = case
    value = checkpoint(lambda z: loss(z + 1), logits, use_reentrant=reentrant)
    value.backward(retain_graph=True)
    value.backward()
    assert_close(logits.grad, 2 * gradient)


def test_batched_upstream_gradients(case):
    loss, logits, gradient = case
    upstream, expected = torch.tensor([1.0, -2.0]).double(), [gradient, -2 * gradient]
    (batched,) = torch.autograd.grad(loss(logits), logits, upstream, is_grads_batched=True)
    assert_close(batched, expected)
    value = loss(logits)
    assert_close(torch.vmap(lambda u: torch.autograd.grad(value, logits, u)[0])(upstream), expected)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is")
def test_forward_mode(case):
    loss, logits, gradient = case
    direction = uneven(logits.shape)
    with forward_ad.dual_level():
        dual = loss(forward_ad.make_dual(logits.detach(), *tensors(direction)))
        assert_close(forward_ad.unpack_dual(dual).tangent, (gradient * direction).sum())


@pytest.mark.parametrize("label_smoothing", [0.0, 0.1])
def test_vmap_treats_each_batch_apart(label_smoothing):
    logits, target = problem((2, 12, 5), dim=2, ignored=0.3)
    logits[1] += np.arange(12)[:, None]  # only the first batch shares
    run = torch.vmap(torch.func.grad_and_value(penex_loss))
    gradients, values = run(*tensors(logits, target), label_smoothing=label_smoothing)
    for batch in range(2):
        expected = oracle.evaluate(logits[batch], target[batch], label_smoothing=label_smoothing)
        assert_close(values[batch], expected[0])
        assert_close(gradients[batch], expected[1])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(case, mode):
    loss, logits, _ = case
    with mode():
        value = loss(logits.clone())
    assert not value.requires_grad
    assert value == loss(logits)
