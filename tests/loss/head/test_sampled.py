"""The head whose loss is estimated from a sample of the classes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from loss.heads import needs_module
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import penex
from penex.loss.head.proposal import Proposal, draw_rates

CLASSES = 13
ZIPF = torch.tensor([3.0, 1, 40, 2, 1, 9, 1, 2, 20, 1, 4, 1, 2])
proposals = pytest.mark.parametrize("frequencies", [None, ZIPF], ids=["uniform", "zipf"])


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def problem(rows=11, dtype=torch.float64):
    shapes = (rows, 4), (CLASSES, 4), (CLASSES,)
    parts = [torch.randn(shape, dtype=dtype).mul(0.4).requires_grad_() for shape in shapes]
    return parts, torch.randint(CLASSES, (rows,))


def sampled(parts, target, **options):
    return penex.linear_penex_loss(*parts[:2], target, linear_bias=parts[2], **options)


def exact(parts, target, **options):
    return penex.penex_loss(F.linear(*parts), target, **options)


def outcome(loss, parts):
    """The value and every gradient, in one vector. Rows have different upstream gradients."""
    upstream = torch.arange(1, loss.numel() + 1).view_as(loss).to(loss)
    gradients = torch.autograd.grad(loss, parts, upstream)
    return torch.cat([each.to_dense().flatten() for each in (loss.detach(), *gradients)])


@proposals
@pytest.mark.parametrize("alpha", [-0.4, 0.5])
def test_value_and_gradients_are_unbiased_for_a_fixed_normalizer(frequencies, alpha):
    parts, target = problem()
    options = {"alpha": alpha, "normalizer": 2.0}
    truth = outcome(exact(parts, target, **options), parts)
    options |= {"num_samples": 5, "frequencies": frequencies}
    draws = torch.stack([outcome(sampled(parts, target, **options), parts) for _ in range(300)])
    errors = draws.std(0) / len(draws) ** 0.5
    assert 0 < errors[0] < 0.02 * truth[0].abs()  # noisy, yet sharp enough to show a bias
    assert ((draws.mean(0) - truth).abs() < 4 * errors + 1e-7).all()


@proposals
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("normalizer", ["auto", "batch", "row", 2.0])
@pytest.mark.parametrize("alpha", [-0.5, 0.0])
def test_a_sample_of_every_class_is_exact(frequencies, alpha, normalizer, reduction):
    parts, target = problem()
    target[::4] = 2
    options = {"normalizer": normalizer, "reduction": reduction, "ignore_index": 2, "alpha": alpha}
    options["weight"] = torch.rand(CLASSES)
    loss = sampled(parts, target, num_samples=99, frequencies=frequencies, **options)
    options["strength"] = 0 if normalizer == "auto" else 1
    assert_close(outcome(loss, parts), outcome(exact(parts, target, **options), parts))


@proposals
def test_each_set_draws_classes_at_the_stated_rates(frequencies):
    proposal = Proposal(CLASSES, 5, frequencies)
    drawn = torch.stack([proposal.draw(3, torch.device("cpu")) for _ in range(2000)])
    expected = draw_rates(np.ones(CLASSES) if frequencies is None else ZIPF.double().numpy(), 5)
    assert_close(proposal.rates(drawn), torch.tensor(expected).float()[drawn])
    for one_set in drawn.unbind(1):
        assert np.abs(one_set.flatten().bincount().numpy() / 2000 - expected).max() < 0.035


def test_common_classes_are_drawn_exactly_once():
    assert draw_rates(np.array([1.0, 100, 2, 10, 1]), 3).tolist() == [0.25, 1, 0.5, 1, 0.25]
    drawn = Proposal(CLASSES, 5, ZIPF).draw(50, torch.device("cpu"))
    for common in 2, 8:
        assert ((drawn == common).sum(1) == 1).all()


def test_sets_cover_the_classes_between_them():
    drawn = Proposal(60, 6).draw(10, torch.device("cpu"))
    assert sorted(drawn.flatten().tolist()) == list(range(60))


@proposals
def test_sparse_gradients_equal_dense_ones(frequencies):
    parts, target = problem()
    gradients = []
    for sparse in False, True:
        torch.manual_seed(1)
        loss = sampled(parts, target, num_samples=5, frequencies=frequencies, sparse=sparse)
        gradients.append(torch.autograd.grad(loss, parts))
    assert [each.is_sparse for each in gradients[1]] == [False, True, True]
    assert_close([each.to_dense() for each in gradients[1]], gradients[0])


@pytest.mark.parametrize("alpha", [0.0, -0.6])
def test_by_default_a_small_sample_learns_nearly_the_true_probabilities(alpha):
    truth = ZIPF.flip(0).sqrt() / ZIPF.sqrt().sum()  # unlike the frequencies that are drawn by
    bias, inputs, weight = (
        torch.zeros(CLASSES, requires_grad=True),
        torch.zeros(256, 1),
        ZIPF[:, None],
    )
    optimizer = torch.optim.SGD([bias], 1.0)
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 2 * (1 - step / 300)
        optimizer.zero_grad()
        target, options = truth.multinomial(256, True), {"num_samples": 7, "frequencies": ZIPF}
        sampled((inputs, weight, bias), target, alpha=alpha, **options).backward()
        optimizer.step()
    assert_close(bias.softmax(0), truth, atol=0.025, rtol=0)


@pytest.mark.parametrize("ignored", [slice(None, None, 3), slice(None)], ids=["some", "all"])
def test_ignored_rows_may_hold_anything(ignored):
    parts, target = problem()
    target[ignored] = -100
    outcomes = []
    for garbage in 0, torch.nan:
        torch.manual_seed(1)
        parts[0].data[ignored] = garbage
        outcomes.append(outcome(sampled(parts, target, num_samples=5), parts))
    assert_close(*outcomes)
    assert outcomes[0].any() == (target != -100).any()


def test_autocast():
    parts, target = problem(dtype=torch.float32)
    truth = outcome(exact(parts, target, strength=0), parts)
    parts[0] = parts[0].bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        loss = sampled(parts, target, num_samples=CLASSES, sparse=True)
    assert loss.dtype == torch.float32
    assert_close(outcome(loss, parts), truth, atol=3e-3, rtol=0)


def test_second_derivatives():
    parts, target = problem(rows=5)

    def loss(*parts):
        torch.manual_seed(1)
        return sampled(parts, target, num_samples=5, frequencies=ZIPF)

    assert torch.autograd.gradcheck(loss, parts, fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, parts, fast_mode=True)


@needs_module
def test_evaluation_is_exact():
    head = penex.LinearPENEXLoss(4, CLASSES, num_samples=3, frequencies=ZIPF)
    features, target = torch.randn(2, 6, 4), torch.randint(CLASSES, (2, 6))
    truth = penex.penex_loss(head.linear(features), target, dim=-1)
    assert not torch.isclose(head(features, target), truth)
    with torch.no_grad():
        assert_close(head(features, target), truth)
    assert_close(head.eval()(features, target), truth)


@pytest.mark.parametrize("uniform", [True, False])
@needs_module
def test_a_step_makes_nothing_as_large_as_the_classes(uniform):
    classes, sizes = 100_000, []
    ones = torch.ones(classes)
    options = {"frequencies": None if uniform else ones, "weight": ones, "sparse": True}
    head = penex.LinearPENEXLoss(4, classes, bias=True, num_samples=8, **options)

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **kwargs or {})
            if not operation.is_view:
                made = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
                sizes.extend(each.numel() for each in made if not each.is_sparse)
            return result

    with Watch():
        head(torch.randn(16, 4), torch.randint(classes, (16,))).backward()
    assert head.linear.weight.grad.is_sparse
    assert max(sizes) < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_samples": 0}, "integer of at least 1, not 0"),
        ({"num_samples": 0.5}, "integer of at least 1, not 0.5"),
        ({"frequencies": ZIPF[1:]}, r"needs shape \(13,\), not \(12,\)"),
        ({"frequencies": ZIPF - 1}, "above 0, not 0: .* Add 1"),
        ({"frequencies": ZIPF * torch.nan}, "not nan"),
        ({"label_smoothing": 0.1}, "label_smoothing"),
        ({"strength": 2}, "strength need the exact loss"),
        ({"num_samples": None, "sparse": True}, "need num_samples"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        sampled(*problem(), **{"num_samples": 5} | options)


@pytest.mark.parametrize("label", [-1, CLASSES])
def test_a_bad_target_is_named(label):
    parts, target = problem()
    target[3] = label
    with pytest.raises(IndexError, match=f"target {label} is out of bounds: .* 0 to 12"):
        sampled(parts, target, num_samples=5)
