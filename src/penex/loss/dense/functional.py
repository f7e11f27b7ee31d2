"""The loss as a function."""

import torch
from torch import Tensor

from penex.loss.dense.compiled import operator_loss, prefers_operator
from penex.loss.dense.eager import EagerLoss, can_run_eagerly
from penex.loss.dense.small import small_loss
from penex.loss.dense.traced import TracedTerm, traced_batch, traced_loss
from penex.loss.kernels import triton
from penex.loss.rule import Normalizer, Rule, check_options
from penex.loss.safeguards import balance
from penex.loss.targets import (
    Targets,
    are_indices,
    are_plain,
    check_classes,
    check_order,
    check_weights,
    class_axis,
    weigh_targets,
    working_dtype,
)


def penex_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    alpha: float = 0.0,
    strength: float = 1.0,
    normalizer: Normalizer = "auto",
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """The PENEX loss, in place of `F.cross_entropy`. `softmax(input)` is the probability.

    By default it is cross-entropy plus a penalty on the spread of the rows' offsets,
    `l_i = logsumexp(input_i)`:

        cross_entropy + strength * fade * (log mean_i exp(l_i) - mean_i l_i)

    `fade` falls from 1 to 0 on the batches where the penalty would do harm, and has no gradient.

    Args:
        input: Logits, of shape (C), (N, C) or (N, C, ...).
        target: Class indices, shaped like `input` without its class axis, or probabilities,
            shaped like `input`.
        weight: A weight for each class, of shape (C).
        alpha: Any number above -1. Negative values discount examples that look mislabelled.
        strength: The weight of the penalty.
        normalizer: "auto" is the safeguarded loss. The others are the bare formula: "batch" shares
            one normaliser between the rows, as published, "row" gives each row its own, and a
            number fixes it.
        ignore_index: Rows with this target count for nothing, whatever their logits hold.
        reduction: "mean", "sum" or "none". The mean of no rows is 0.
        label_smoothing: The share of each target to spread evenly over the classes.
        dim: The class axis.
        sample_weight: A weight of 0 or more for each row, which counts as that many copies of it.

    Returns:
        The loss, in float32 unless `input` is float64.

    Example:
        >>> logits = torch.tensor([[2.0, 0.0, -1.0], [0.0, 1.0, 0.5]])
        >>> penex_loss(logits, torch.tensor([0, 1]))
        tensor(0.4547)
    """
    check_options(alpha, normalizer, reduction, label_smoothing, strength)
    check_order(input, target)
    dim = class_axis(input, dim)
    rule = Rule.of(alpha, strength, normalizer, input.shape[dim], dim, reduction)
    eager = can_run_eagerly(input, target, weight, sample_weight)
    check_classes(input, target, dim, can_read=eager)

    unweighted = weight is None and sample_weight is None and not label_smoothing
    usual = eager and unweighted and are_indices(input, target, dim)
    if usual and triton.covers(input) and triton.covers_rule(rule, target.numel()):
        from penex.loss.dense.triton import DefaultTritonLoss  # imports Triton

        return DefaultTritonLoss.apply(input, target, rule, ignore_index)
    if usual and are_plain(target, rule.classes, ignore_index):
        targets = Targets(target.unsqueeze(dim))
    else:
        targets = weigh_targets(
            input, target, dim, ignore_index, weight, sample_weight, label_smoothing
        )
        if eager:
            check_weights("weight", weight)
            check_weights("sample_weight", sample_weight)
            if target.is_floating_point():
                check_weights("the sum of a row of probabilities", targets.mass)

    if input.numel() == 0:
        nothing = input.sum(dim, dtype=working_dtype(input))
        return nothing if reduction == "none" else nothing.sum()
    if not eager:
        as_operator = prefers_operator(input, target, weight, sample_weight)
        return (operator_loss if as_operator else traced_loss)(input, targets, rule)
    if (loss := small_loss(input, targets, rule)) is not None:
        return loss
    if targets.spread is None and triton.covers(input):
        from penex.loss.dense.triton import TritonLoss  # imports Triton

        return TritonLoss.apply(input, targets, rule)
    return EagerLoss.apply(input, targets, rule)


@torch.no_grad()
def is_shared(
    input: Tensor,
    target: Tensor,
    *,
    alpha: float = 0.0,
    strength: float = 1.0,
    ignore_index: int = -100,
    dim: int = 1,
) -> Tensor:
    """Whether `normalizer="auto"` applies any of its penalty to these rows, as a boolean tensor.

    Where it does not, the default loss is cross-entropy. Log its mean over a run. The answer is
    the same for every `alpha`, and a greater `strength` gives way sooner.

    Example:
        >>> logits = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> is_shared(logits, torch.tensor([0, 1]))
        tensor(True)
        >>> is_shared(logits + torch.tensor([[-50.0], [20.0]]), torch.tensor([0, 1]))
        tensor(False)
    """
    check_options(alpha, strength=strength)
    dim = class_axis(input, dim)
    targets = weigh_targets(input, target, dim, ignore_index)
    if input.numel() == 0:
        return input.new_zeros((), dtype=torch.bool)
    rule = Rule.of(0.0, strength, "auto", input.shape[dim], dim, "mean")
    batch = traced_batch(input, targets, dim)
    term = TracedTerm(input, targets, rule, batch)
    fade = rule.fade(batch, term, balance(batch, targets.class_totals(rule, False), rule.classes))
    return (fade > 0) & (batch.total > 1.5)  # a lone row has no one to share with
