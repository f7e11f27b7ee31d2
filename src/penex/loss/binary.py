"""The loss for one logit a label: two classes, whose logits are 0 and that one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.loss.batch import Batch
from penex.loss.dense.eager import can_run_eagerly
from penex.loss.rule import Rule, check_options
from penex.loss.targets import check_order, check_weights, working_dtype

# One logit has no offset to penalise, so only alpha can regularise.
_ALPHA = -0.6


class _Term:
    def __init__(self, logits: Tensor, weights: tuple[Tensor, Tensor], rule: Rule) -> None:
        self.scores = logits * (1 / (1 + rule.alpha)) if rule.alpha else logits
        self.log_sums = F.softplus(self.scores, threshold=40)
        self.weights, self.rule = weights, rule

    def attract(self, normalizers: Tensor) -> tuple[Tensor, Tensor]:
        batch = Batch(torch, normalizers.numel(), None, on_host=False)
        negative = self.rule.exponential(batch, normalizers, self.weights[0])
        positive = self.rule.exponential(batch, normalizers - self.scores, self.weights[1])
        return negative[0] + positive[0], negative[1] + positive[1]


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
    _check_arguments(input, target, weight, pos_weight)
    logits = input.to(working_dtype(input))
    if logits.numel() == 0:
        return logits if reduction == "none" else logits.sum()

    target = target.to(logits.dtype)
    weights = 1 - target, target if pos_weight is None else target * pos_weight.to(logits.dtype)
    if weight is not None:
        weight = weight.to(logits.dtype).expand_as(logits)
        live = weight != 0  # padding may hold NaN
        logits = logits.where(live, 0)
        weights = weights[0].where(live, 0) * weight, weights[1].where(live, 0) * weight
    rule = Rule.of(alpha, 0.0, "auto", 2, 0, reduction)
    batch = Batch(torch, logits.numel(), weight, on_host=False, detach=Tensor.detach)
    values, _, _ = rule.mix(batch, [_Term(logits, weights, each) for each in rule.terms()])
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


def _check_arguments(
    logits: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None
) -> None:
    shape = tuple(logits.shape)
    if target.shape != shape:
        raise ValueError(f"target needs the logits' shape {shape}, not {tuple(target.shape)}")
    can_read = logits.is_cpu and can_run_eagerly(logits, target, weight, pos_weight)
    for name, each in {"weight": weight, "pos_weight": pos_weight}.items():
        sizes = [] if each is None else list(zip(each.shape[::-1], shape[::-1], strict=False))
        if each is not None and (each.ndim > len(shape) or any(a not in (1, b) for a, b in sizes)):
            raise ValueError(f"{name} of shape {tuple(each.shape)} does not broadcast to {shape}")
        if can_read:
            check_weights(name, each)
    if can_read and target.is_cpu and target.numel():
        counted = target if weight is None else target.where(weight != 0, 0)
        for extreme in counted.aminmax():
            if not 0 <= extreme <= 1:
                raise ValueError(
                    f"targets must be from 0 to 1, not {extreme:g}; to skip some, weigh them 0"
                )
