"""The loss for one logit a label: two classes, whose logits are 0 and that one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.loss.batch import Array, Batch, identity
from penex.loss.dense.eager import can_run_eagerly
from penex.loss.dense.traced import fresh_gradient
from penex.loss.rule import Rule, check_options
from penex.loss.targets import check_order, check_weights, working_dtype

# One logit has no offset to penalise, so only alpha can regularise.
_ALPHA = -0.6
# Up to here NumPy's cheaper calls beat torch's faster arithmetic.
_NUMPY_ELEMENTS = 2048


class _Term:
    """`attract` leaves the `slopes` of the positive labels."""

    def __init__(self, logits: Array, labels: Sequence[Array], rule: Rule, batch: Batch) -> None:
        self.labels, self.rule, self.batch = labels, rule, batch
        self.scores = scores = logits * (1 / (1 + rule.alpha)) if rule.alpha else logits
        self.log_sums = np.logaddexp(0, scores) if batch.xp is np else F.softplus(scores, 1, 40)

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        rule, batch, (negative, positive) = self.rule, self.batch, self.labels
        self.gaps = normalizers - self.scores
        values, pull = rule.exponential(batch, normalizers, negative)
        more, self.slopes = rule.exponential(batch, self.gaps, positive)
        return values + more, pull + self.slopes


def _traced(logits: Tensor, labels: Sequence[Tensor], weight: Tensor | None, rule: Rule) -> Tensor:
    batch = Batch(torch, logits.numel(), weight, on_host=False, detach=Tensor.detach)
    return rule.mix(batch, [_Term(logits, labels, each, batch) for each in rule.terms()])[0]


class BinaryLoss(torch.autograd.Function):
    """`_traced` with its gradient written out, which keeps one tensor where autograd keeps many."""

    @staticmethod
    @np.errstate(all="ignore")
    def forward(
        ctx: Any, logits: Tensor, labels: Sequence[Tensor], weight: Tensor | None, rule: Rule
    ) -> Tensor:
        small = logits.is_cpu and logits.numel() <= _NUMPY_ELEMENTS
        view: Any = Tensor.numpy if small else identity
        mass = None if weight is None else view(weight)
        batch = Batch(np if small else torch, logits.numel(), mass, logits.is_cpu)
        arrays = view(logits.detach()), [view(each) for each in labels]
        terms = [_Term(*arrays, each, batch) for each in rule.terms()]
        values, factors, _ = rule.mix(batch, terms)
        gradient = sum(
            batch.xp.exp(-term.gaps) * push - term.slopes * pull
            for term, (push, pull) in zip(terms, factors, strict=True)
        )
        ctx.save_for_backward(logits, torch.as_tensor(gradient))
        ctx.problem = labels, weight, rule
        return torch.as_tensor(values, dtype=logits.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        logits, gradient = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return gradient * upstream, None, None, None
        return fresh_gradient(_traced, logits, upstream, *ctx.problem), None, None, None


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

    target = target.to(logits.dtype)
    labels = [1 - target, target if pos_weight is None else target * pos_weight.to(logits.dtype)]
    if weight is not None:
        weight = weight.to(logits.dtype).expand_as(logits)
        live = weight != 0  # padding may hold NaN
        logits, labels = logits.where(live, 0), [each.where(live, 0) * weight for each in labels]
    evaluate = BinaryLoss.apply if eager else _traced
    values = evaluate(logits, labels, weight, Rule.of(alpha, 0.0, "auto", 2, 0, reduction))
    return values if reduction == "none" else getattr(values, reduction)()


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
