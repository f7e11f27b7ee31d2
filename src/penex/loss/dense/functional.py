"""The loss as a function."""

import torch
from torch import Tensor

from penex.loss.dense.compiled import is_worth_hiding, opaque_loss
from penex.loss.dense.eager import EagerLoss, can_run_eagerly
from penex.loss.dense.small import small_loss
from penex.loss.dense.traced import live_rows, traced_loss
from penex.loss.kernels import triton
from penex.loss.rule import Normalizer, Rule, check_options
from penex.loss.targets import (
    Targets,
    are_plain,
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
    alpha: float = 0.1,
    normalizer: Normalizer = "auto",
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    dim: int = 1,
    sample_weight: Tensor | None = None,
) -> Tensor:
    """The PENEX loss, in place of `F.cross_entropy`. `softmax(input)` is the probability.

    With `f = input / (1 + alpha)` and `c = log mean_i sum_j exp(f_ij)`, the loss is

        0.7 * (1 + alpha) * mean_i (exp(alpha * (c - f_iy)) - 1) / alpha

    Args:
        input: Logits, of shape (C), (N, C) or (N, C, ...).
        target: Class indices, shaped like `input` without its class axis, or probabilities,
            shaped like `input`.
        weight: A weight for each class, of shape (C).
        alpha: Any number above -1. Negative values discount examples that look mislabelled.
        normalizer: "batch" shares `c` between the rows, which is what regularises. "row" gives
            each row its own. "auto" shares unless the rows' offsets disagree, as a pretrained
            model's do. A number fixes `c`.
        ignore_index: Rows with this target count for nothing, whatever their logits hold.
        reduction: "mean", "sum" or "none". The mean of no rows is 0.
        label_smoothing: The share of each target to spread evenly over the classes.
        dim: The class axis.
        sample_weight: A weight of 0 or more for each row, which acts as its number of copies.

    Returns:
        The loss, in float32 unless `input` is float64.

    Example:
        >>> logits = torch.tensor([[2.0, 0.0, -1.0], [0.0, 1.0, 0.5]])
        >>> penex_loss(logits, torch.tensor([0, 1]))
        tensor(0.3858)
    """
    check_options(alpha, normalizer, reduction, label_smoothing)
    dim = class_axis(input, dim)
    if not isinstance(normalizer, str):
        normalizer = float(normalizer)
    rule = Rule(float(alpha), normalizer, input.shape[dim], dim, reduction)
    eager = can_run_eagerly(input, target, weight, sample_weight)

    unweighted = weight is None and sample_weight is None and not label_smoothing
    if eager and unweighted and are_plain(input, target, dim, ignore_index):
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
        opaque = is_worth_hiding(input, target, weight, sample_weight)
        return (opaque_loss if opaque else traced_loss)(input, targets, rule)
    if (loss := small_loss(input, targets, rule)) is not None:
        return loss
    if targets.spread is None and triton.covers(input):
        from penex.loss.dense.triton import TritonLoss  # imports Triton

        return TritonLoss.apply(input, targets, rule)
    return EagerLoss.apply(input, targets, rule)


@torch.no_grad()
def is_shared(
    input: Tensor, target: Tensor, *, alpha: float = 0.1, ignore_index: int = -100, dim: int = 1
) -> Tensor:
    """Whether `normalizer="auto"` shares between these rows, as a boolean tensor.

    Where it does not, the loss regularises no more than cross-entropy. Log its mean over a run.

    Example:
        >>> logits = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> is_shared(logits, torch.tensor([0, 1]))
        tensor(True)
        >>> is_shared(logits + torch.tensor([[-50.0], [20.0]]), torch.tensor([0, 1]))
        tensor(False)
    """
    check_options(alpha)
    dim = class_axis(input, dim)
    targets = weigh_targets(input, target, dim, ignore_index)
    rule = Rule(alpha, "auto", input.shape[dim], dim, "mean")
    if input.numel() == 0:
        return input.new_zeros((), dtype=torch.bool)
    batch, log_sums = live_rows(input, targets, rule)
    shared, _, _ = rule.sharing(batch, log_sums)
    return shared & (batch.total > 1.5)  # a lone row has no one to share with
