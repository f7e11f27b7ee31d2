"""The binary loss, against torch's binary cross-entropy and the oracle's two classes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from loss import oracle
from loss.harness import REDUCTIONS, assert_close, differentiate, tensors, uneven
from torch import nn

from penex import BinaryPENEXLoss, binary_penex_loss


def problem(shape=(6, 3), seed=0, soft=False):
    random = np.random.default_rng(seed)
    target = random.random(shape)
    return 2 * random.normal(size=shape), target if soft else target.round()


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("weight", [None, (3,), (6, 1), (6, 3)])
@pytest.mark.parametrize("pos_weight", [None, (), (3,)])
def test_at_alpha_zero_every_option_is_torchs(pos_weight, weight, soft, reduction):
    logits, target = problem(soft=soft)
    shapes = {"weight": weight, "pos_weight": pos_weight}
    options = {name: torch.tensor(uneven(s)) for name, s in shapes.items() if s is not None}
    ours = BinaryPENEXLoss(reduction=reduction, alpha=0, **options)
    theirs = nn.BCEWithLogitsLoss(reduction=reduction, **options)
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    found = [differentiate(lambda z, f=f: f(z, *tensors(target)), logits) for f in (ours, theirs)]
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected)


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(st.floats(-0.9, -0.01), st.integers(0, 99), st.booleans(), st.sampled_from([0, 4, 300]))
def test_it_is_the_loss_of_two_classes(alpha, seed, soft, ease):
    logits, target = problem((12,), seed, soft)
    logits += ease * (2 * target - 1)
    pairs = np.c_[0 * logits, logits], np.c_[1 - target, target]
    options = {"alpha": alpha, "strength": 0, "sample_weight": uneven(12), "reduction": "sum"}
    value, gradient = oracle.evaluate(*pairs, **options)
    arguments = tensors(target, uneven(12))
    actual = differentiate(
        lambda z: binary_penex_loss(z, *arguments, reduction="sum", alpha=alpha), logits
    )
    assert_close(actual[0], value, 1e-9)
    assert_close(actual[1], gradient[:, 1], 1e-9)


@pytest.mark.parametrize("alpha", [-0.8, -0.6, 0.0, 1.0])
def test_the_sigmoid_is_the_probability(alpha):
    truth = torch.tensor([0.02, 0.1, 0.97], dtype=torch.float64)
    outcomes = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3).double()
    chances = (outcomes * truth + (1 - outcomes) * (1 - truth)).prod(1)

    def risk(logits):
        return chances @ torch.vmap(binary_penex_loss, (None, 0))(logits, outcomes, alpha=alpha)

    assert torch.func.grad(risk)(truth.logit()).abs().max() < 1e-6
    assert risk(truth.logit()) < min(risk(truth.logit() * each) for each in (0.9, 1.1))


def test_by_default_a_label_that_looks_wrong_counts_for_less():
    logits, target = torch.tensor([4.0, 4, -1, 1]), torch.tensor([0.0, 0, 1, 1])
    ours, theirs = (
        differentiate(lambda z, loss=loss: loss(z, target), logits)[1]
        for loss in (binary_penex_loss, F.binary_cross_entropy_with_logits)
    )
    assert 0.05 < ours[0] / theirs[0] < 0.2


@pytest.mark.parametrize("size", [7, 3000])
@pytest.mark.parametrize("alpha", [-0.6, 0.5])
def test_the_written_gradient_is_autograds(size, alpha):
    logits, target = tensors(*problem((size,), soft=True))

    def loss(z):
        return binary_penex_loss(z, target, pos_weight=torch.tensor(3.0), alpha=alpha)

    assert_close(differentiate(loss, logits)[1], torch.func.grad(loss)(logits))
    (gradient,) = torch.autograd.grad(loss(logits.requires_grad_()), logits, create_graph=True)
    curvature = torch.func.grad(lambda z: torch.func.grad(loss)(z).sum())(logits.detach())
    assert_close(torch.autograd.grad(gradient.sum(), logits)[0], curvature)


def test_entries_without_weight_may_hold_anything():
    logits, target = problem((6,))
    weight = torch.tensor([1.0, 1, 1, 1, 0, 0])
    expected = binary_penex_loss(*tensors(logits[:4], target[:4]), reduction="sum")
    logits[4], target[5] = np.nan, -100
    value, gradient = differentiate(
        lambda z: binary_penex_loss(z, *tensors(target), weight, reduction="sum"), logits
    )
    assert_close(value, expected)
    assert not gradient[4:].any()


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3, 3)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float16])
def test_any_shape_and_type(shape, dtype):
    logits = torch.full(shape, 12.0, dtype=torch.float16, requires_grad=True)
    value = binary_penex_loss(logits, torch.zeros(shape, dtype=dtype))
    value.backward()
    assert (value.dtype, logits.grad.dtype) == (torch.float32, torch.float16)
    assert value.isfinite()
    assert (logits.grad > 0).all()


def test_the_deprecated_spelling_of_the_reduction():
    logits, target = tensors(*problem())
    with pytest.warns(UserWarning, match="reduction='sum'"):
        value = binary_penex_loss(logits, target, None, False)
    assert value == binary_penex_loss(logits, target, reduction="sum")


def test_one_graph_and_no_value_read_from_a_device():
    logits, target = tensors(*problem())
    loss = BinaryPENEXLoss(pos_weight=torch.tensor([1.0, 2, 3]))
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert_close(compiled(logits, target), loss(logits, target))
    assert loss.to("meta")(logits.to("meta"), target.to("meta")).is_meta


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (torch.ones(2), {}, r"shape \(2, 3\), not \(2,\)"),
        (-torch.ones(2, 3), {}, "from 0 to 1, not -1"),
        (torch.ones(2, 3), {"weight": torch.ones(2)}, "^weight .* does not broadcast"),
        (torch.ones(2, 3), {"pos_weight": -torch.ones(3)}, "pos_weight must be finite"),
        (torch.ones(2, 3), {"alpha": -1}, "alpha must be"),
        (torch.ones(2, 3, requires_grad=True), {}, "look swapped"),
    ],
)
def test_bad_arguments(target, options, message):
    with pytest.raises(ValueError, match=message):
        binary_penex_loss(torch.zeros(2, 3), target, **options)


@pytest.mark.parametrize("ease", [0, 5])
def test_many_entries_in_single_precision(ease):
    logits, target = problem((200, 100))
    logits, target = tensors(logits + ease * (2 * target - 1), target)
    logits[0, :2] = torch.tensor([0.0, -0.0])
    expected = torch.func.grad_and_value(binary_penex_loss)(logits, target)[::-1]
    actual = differentiate(lambda z: binary_penex_loss(z, target), logits.float())
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth, 1e-5)
