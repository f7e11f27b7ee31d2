# mypy: allow-untyped-decorators
"""The default rule over a batch's rows, as one kernel where torch would launch dozens.

Triton cannot call `Rule`, so this restates its commonest case: alpha 0, and one class a row.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from penex.loss import safeguards
from penex.loss.kernels.triton.dense import LAUNCH, by_groups
from penex.loss.rule import LARGEST_LOGIT, Rule

_BLOCK_ROWS = 1024
_LARGEST, _EASY_LOSS = tl.constexpr(LARGEST_LOGIT), tl.constexpr(safeguards.EASY_LOSS)


class Solution(NamedTuple):
    loss: Tensor
    factors: Tensor  # each row's push over its sum, and each row's pull
    classes: Tensor  # 0 where a row is ignored


def solve(
    logits: Tensor, target: Tensor, sums: Tensor, maxima: Tensor, rule: Rule, ignore_index: int
) -> Solution:
    """Given `sum_exponentials` of every row. The `maxima` of ignored rows become 0."""
    grouped = by_groups(logits, rule.dim)
    classes = torch.empty_like(sums, dtype=torch.int64)
    found = Solution(sums.new_empty(()), sums.new_empty((2, *sums.shape)), classes)
    counts = target.new_zeros(rule.classes, dtype=torch.int32)
    with torch.cuda.device_of(logits):
        _rule_kernel[(1,)](
            grouped, grouped.stride(), target.contiguous(), sums, maxima, counts, *found,
            rule.strength, ignore_index, grouped.size(1), sums.numel(), rule.classes,
            safeguards.most_rows(rule.classes),
            MEAN=rule.reduction == "mean", BLOCK=_BLOCK_ROWS, **LAUNCH,
        )  # fmt: skip
    return found


@triton.jit
def _log_sums(
    target: tl.tensor,
    sums: tl.tensor,
    maxima: tl.tensor,
    index: tl.tensor,
    count: tl.tensor,
    ignored: tl.tensor,
) -> Any:
    """Which of these rows count, and their log sums, which are 0 for the others."""
    live = (index < count) & (tl.load(target + index, index < count) != ignored)
    return live, tl.log(tl.load(sums + index, live, 1)) + tl.load(maxima + index, live, 0)


@triton.jit
def _saturate(value: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, 0), 1)


@triton.jit
def _rule_kernel(
    logits: tl.tensor,
    strides: tl.tuple,
    target: tl.tensor,
    sums: tl.tensor,
    maxima: tl.tensor,
    counts: tl.tensor,
    loss: tl.tensor,
    factors: tl.tensor,
    own_classes: tl.tensor,
    strength: tl.float64,
    ignored: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    classes: tl.tensor,
    most_rows: tl.tensor,
    MEAN: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    dtype = sums.dtype.element_ty
    zero, weight = tl.zeros((), dtype), tl.full((), strength, dtype)
    total, center, cross_entropy, commonest, top = zero, zero, zero, zero, zero - _LARGEST
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK).to(tl.int64)
        live, log_sums = _log_sums(target, sums, maxima, index, count, ignored)
        own = tl.load(target + index, live, 0)
        tl.store(own_classes + index, own, index < count)
        valid = live & (own >= 0) & (own < classes)
        place = index // rows * strides[0] + index % rows * strides[1] + own * strides[2]
        picked = tl.maximum(tl.load(logits + place, valid, 0).to(dtype), -_LARGEST)
        # The last row to add itself to a class sees that class's whole count.
        alike = tl.where(valid, tl.atomic_add(counts + own, 1, valid) + 1, 0)
        commonest = tl.maximum(commonest, tl.max(alike).to(dtype))
        total += tl.sum(live.to(dtype))
        center += tl.sum(log_sums)
        cross_entropy += tl.sum(log_sums - picked)
        top = tl.maximum(top, tl.max(tl.where(live, log_sums, top)))

    divisor = tl.maximum(total, 1)
    center /= divisor
    squares, shares = zero, divisor - total
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK).to(tl.int64)
        live, log_sums = _log_sums(target, sums, maxima, index, count, ignored)
        squares += tl.sum(tl.where(live, (log_sums - center) * (log_sums - center), 0))
        shares += tl.sum(tl.where(live, tl.exp(log_sums - top), 0))

    agreement = _saturate(2 - 2 * tl.sqrt(squares / divisor) * tl.maximum(weight, 1))
    hardness = _saturate(cross_entropy / divisor / _EASY_LOSS)
    evenness = _saturate(2 - 2 * commonest / divisor)
    are_classes = (commonest > 1) | (divisor < commonest * tl.sqrt(8 * (zero + classes)))
    applies = are_classes & (total <= most_rows)
    fade = tl.where(applies, weight * agreement * hardness * evenness * evenness, 0)
    scale = 1 / divisor if MEAN else zero + 1
    penalty = top - center + tl.log(shares / divisor)
    tl.store(loss, (cross_entropy + total * fade * penalty) * scale)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK).to(tl.int64)
        live, log_sums = _log_sums(target, sums, maxima, index, count, ignored)
        push = 1 + fade * (tl.exp(log_sums - top) * (divisor / shares) - 1)
        push = push * scale / tl.load(sums + index, live, 1)
        tl.store(factors + index, tl.where(live, push, 0), index < count)
        tl.store(factors + count + index, tl.where(live, scale, 0), index < count)
        tl.store(maxima + index, 0, (index < count) & ~live)
