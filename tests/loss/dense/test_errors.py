"""Bad arguments are refused with a message that names the cause."""

import math

import numpy as np
import pytest
import torch
from loss.harness import problem

from penex import PENEXLoss, penex_loss

LOGITS, TARGET = torch.zeros(2, 3), torch.tensor([0, 2])


# On a GPU the device asserts instead, which leaves it unusable.
@pytest.mark.parametrize("path", ["eager", "general", "traced"], indirect=True)
@pytest.mark.parametrize("bad", [3, -1, 255, -(2**40)])
@pytest.mark.parametrize("options", [{}, {"weight": np.ones(3)}, {"label_smoothing": 0.1}], ids=str)
def test_bad_targets_are_never_wrapped_or_clamped(path, options, bad):
    with pytest.raises(IndexError, match=f"target {bad} is out of bounds: classes run from 0 to 2"):
        path(problem((2, 3))[0], np.array([bad, 1]), **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("alpha", value) for value in (-1, math.inf, math.nan)),
        *(("normalizer", value) for value in ("shared", None, math.inf, math.nan)),
        *(("label_smoothing", value) for value in (-0.1, 1.5, math.nan)),
        *(("strength", value) for value in (-1, math.inf, math.nan)),
        ("reduction", "batchmean"),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* not '?{value}"):
        penex_loss(LOGITS, TARGET, **{name: value})
    with pytest.raises(ValueError, match=f"{name} must be"):
        PENEXLoss(**{name: value})


@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
@pytest.mark.parametrize(("name", "size"), [("weight", 3), ("sample_weight", 2)])
def test_bad_weights(name, size, bad):
    weights = torch.ones(size)
    weights[1] = bad
    with pytest.raises(ValueError, match=f"^{name} must be finite and at least 0, not {bad:g}"):
        penex_loss(LOGITS, TARGET, **{name: weights})


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (TARGET[:1], {}, r"need integer targets of shape \(2,\).*not torch.int64 of shape \(1,\)"),
        (TARGET[:, None], {}, r"not torch.int64 of shape \(2, 1\)"),
        (TARGET.float(), {}, r"probabilities of shape \(2, 3\), not torch.float32 of shape \(2,\)"),
        (LOGITS.long(), {}, r"not torch.int64 of shape \(2, 3\)"),
        (LOGITS - 1, {}, "the sum of a row of probabilities must be finite and at least 0, not -3"),
        (LOGITS, {"ignore_index": 0}, "ignore_index needs class indices"),
        (TARGET, {"dim": 2}, "no class axis dim=2"),
        (TARGET, {"weight": torch.ones(2)}, r"^weight needs shape \(3,\), not \(2,\)"),
        (TARGET, {"sample_weight": torch.ones(2, 1)}, r"sample_weight needs shape \(2,\)"),
    ],
)
def test_arguments_that_do_not_fit(target, options, message):
    with pytest.raises(ValueError, match=message):
        penex_loss(LOGITS, target, **options)


def test_swapped_arguments():
    with pytest.raises(TypeError, match=r"floating-point, not torch\.int64; they come first"):
        penex_loss(TARGET, LOGITS)


@pytest.mark.parametrize("labels", [TARGET.float(), TARGET[:, None].float(), torch.eye(3)[TARGET]])
def test_arguments_in_the_order_of_keras(labels):
    with pytest.raises(ValueError, match=r"look swapped.*penex\.keras\.PENEXLoss"):
        penex_loss(labels, LOGITS.clone().requires_grad_())
    with pytest.raises(TypeError, match=r"must be torch tensors.*penex\.keras\.PENEXLoss"):
        penex_loss(labels.numpy(), LOGITS.numpy())


def test_targets_may_be_learned_against_frozen_logits():
    target = torch.full((2, 3), 1 / 3, requires_grad=True)
    penex_loss(LOGITS - 1, target).backward()
    assert target.grad.any()


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((4, 1), torch.ones(4, 1)),
        ((4, 1), torch.zeros(4).long()),
        ((2, 1, 3, 3), torch.ones(2, 1, 3, 3)),
        ((4,), torch.tensor([1.0, 0, 1, 1])),
        ((4,), torch.tensor([1, 0, 0, 0])),
    ],
)
def test_one_logit_names_the_binary_loss(shape, target):
    with pytest.raises(ValueError, match=r"use penex\.BinaryPENEXLoss"):
        penex_loss(torch.zeros(shape), target)


def test_a_contrastive_batch_of_one_costs_nothing():
    assert penex_loss(torch.zeros(1, 1), torch.tensor([0])) == 0


def test_strength_without_an_effect_is_refused():
    with pytest.raises(ValueError, match="strength needs normalizer='auto'"):
        PENEXLoss(strength=2, normalizer="batch")
