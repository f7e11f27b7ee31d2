"""The loss for one logit a label: two classes, whose logits are 0 and that one."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.loss.batch import Array, Batch
from penex.loss.binary_form import HIGHEST_ALPHA, Labels, closed_form
from penex.loss.dense.eager import can_run_eagerly
from penex.loss.dense.traced import fresh_gradient
from penex.loss.rule import Rule, check_options
from penex.loss.targets import check_order, check_weights, working_dtype

# One logit has no offset to penalise, so only alpha can regularise.
_ALPHA = -0.6


class _Term:
    def __init__(self, logits: Tensor, labels: Sequence[Tensor], rule: Rule, batch: Batch) -> None:
        self.labels, self.rule, self.batch = labels, rule, batch
        self.scores = rule.scores(logits)
        self.log_sums = F.softplus(self.scores, 1, 40)

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        rule, batch, (negative, positive) = self.rule, self.batch, self.labels
        values, pull = rule.exponential(batch, normalizers, negative)
        more, more_pull = rule.exponential(batch, normalizers - self.scores, positive)
        return values + more, pull + more_pull


def _traced(logits: Tensor, labels: Labels, rule: Rule) -> Tensor:
    batch = Batch(torch, logits.numel(), labels.weight, on_host=False, detach=Tensor.detach)
    both = (1 if labels.mass is None else labels.mass) - labels.positive, labels.positive
    values = rule.mix(batch, [_Term(logits, both, each, batch) for each in rule.terms()])[0]
    return values if rule.reduction == "none" else values.sum()


class BinaryLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Labels, rule: Rule) -> Tensor:
        values, gradient = closed_form(logits.detach(), labels, rule)
        ctx.save_for_backward(logits, gradient, *labels)
        ctx.rule = rule
        return values

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, gradient, *labels = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return gradient * upstream, None, None
        return fresh_gradient(_traced, logits, upstream, Labels(*labels), ctx.rule), None, None


def binary_penex_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    *,
    alpha: float = _ALPHA,
) -> Tensor:
    """In place of `F.binary_cross_entropy_with_logits`. `sigmoid(input)` is the probability.

    Args:
        input: Logits of any shape.
        target: Labels or probabilities from 0 to 1, shaped like `input`.
        weight: Broadcasts to `input`. Entries of weight 0 count for nothing.
        size_average, reduce: torch's deprecated spelling of `reduction`.
        reduction: "mean", "sum" or "none". The mean of no entries is 0.
        pos_weight: Multiplies the weight of positive labels, and broadcasts to `input`.
        alpha: Any number above -1. Negative values discount labels that look wrong, and 0 gives
            binary cross-entropy.

    Example:
        >>> binary_penex_loss(torch.tensor([2.0, -1.0, 0.5]), torch.tensor([1.0, 0.0, 0.0]))
        tensor(0.1384)
    """
    if size_average is not None or reduce is not None:
        reduction = nn.BCEWithLogitsLoss(None, size_average, reduce).reduction
    check_options(alpha, reduction=reduction)
    check_order(input, target)
    eager = can_run_eagerly(input, target, weight, pos_weight)
    _check_arguments(input, target, weight, pos_weight, can_read=eager and input.is_cpu)
    logits = input.to(working_dtype(input))
    if logits.numel() == 0:
        return logits if reduction == "none" else logits.sum()

    positive, mass = target.to(logits.dtype), None
    if pos_weight is not None:
        negative, positive = 1 - positive, positive * pos_weight.to(logits.dtype)
        mass = negative + positive
    if weight is not None:
        weight = weight.to(logits.dtype).expand_as(logits)
        live = weight != 0  # padding may hold NaN
        logits, positive = logits.where(live, 0), positive.where(live, 0) * weight
        mass = weight if mass is None else mass.where(live, 0) * weight
    rule = Rule.of(alpha, 0.0, "auto", 2, 0, reduction)
    evaluate = BinaryLoss.apply if eager and alpha <= HIGHEST_ALPHA else _traced
    values = evaluate(logits, Labels(positive, mass, weight), rule)
    return values / logits.numel() if reduction == "mean" else values


class BinaryPENEXLoss(nn.BCEWithLogitsLoss):
    """`binary_penex_loss` as a module, in place of `nn.BCEWithLogitsLoss`. It keeps no state."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        *,
        alpha: float = _ALPHA,
    ) -> None:
        if isinstance(weight, int | float):
            raise TypeError(f"the first argument is the entries' weights; write alpha={weight}")
        super().__init__(weight, size_average, reduce, reduction, pos_weight)
        check_options(alpha, reduction=self.reduction)
        self.alpha = alpha

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return binary_penex_loss(
            input,
            target,
            self.weight,
            reduction=self.reduction,
            pos_weight=self.pos_weight,
            alpha=self.alpha,
        )

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}"


def _trailing_pairs(first: tuple[int, ...], second: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(first[-i], second[-i]) for i in range(1, 1 + min(len(first), len(second)))]


def _check_arguments(
    logits: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, can_read: bool
) -> None:
    shape = tuple(logits.shape)
    if target.shape != shape:
        raise ValueError(f"target needs the logits' shape {shape}, not {tuple(target.shape)}")
    for name, each in {"weight": weight, "pos_weight": pos_weight}.items():
        sizes = [] if each is None else _trailing_pairs(tuple(each.shape), shape)
        if each is not None and (each.ndim > len(shape) or any(a not in (1, b) for a, b in sizes)):
            raise ValueError(f"{name} of shape {tuple(each.shape)} does not broadcast to {shape}")
        if can_read:
            check_weights(name, each)
    if can_read and target.is_cpu and target.numel():
        counted = target if weight is None else target.where(weight != 0, 0)
        for extreme in map(Tensor.item, counted.aminmax()):
            if not 0 <= extreme <= 1:
                raise ValueError(
                    f"targets must be from 0 to 1, not {extreme:g}; to skip some, weigh them 0"
                )
