"""The pull of targets that have a weight on every class, without large temporaries."""

import torch
from torch import Tensor

from penex.loss.batch import Batch
from penex.loss.kernels.dense import SAFE_EXPONENT, fill
from penex.loss.rule import LARGEST_LOGIT, Rule

# A block's temporaries stay in a CPU's cache.
_BLOCK_ELEMENTS = 1 << 18
# Nearer to 0, `exp(x) - 1` loses too many digits to stand in for `expm1(x)`.
_LEAST_ALPHA = 0.05


def weighted_logits(logits: Tensor, spread: Tensor, dim: int, scratch: Tensor) -> Tensor:
    """Each row's finite `sum(spread * logits)`, all that alpha 0 needs of these targets."""
    if spread.shape[dim] == 1:
        totals = logits.sum(dim, keepdim=True, dtype=scratch.dtype) * spread
    else:  # `nansum` drops `0 * -inf`; a real NaN still shows in the log sum
        totals = torch.mul(logits, spread, out=scratch).nansum(dim, keepdim=True)
    return totals.nan_to_num_(0, LARGEST_LOGIT, -LARGEST_LOGIT)


def attract_softly(
    logits: Tensor, spread: Tensor, mass: Tensor, rule: Rule, normalizers: Tensor, pulls: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's value and pull, as `Term.attract` gives them, for weights that sum to `mass`.

    The third result is a factor for each row. Times that, `pulls` now holds every class's slope.
    """
    alpha, dim = rule.alpha, rule.dim
    if _is_plain_exponential(logits, rule, normalizers):
        fill(pulls, logits, -alpha / (1 + alpha))
        factors = (alpha * normalizers).exp()
        (factors if spread.shape == factors.shape else pulls).mul_(spread)
        pull = pulls.sum(dim, keepdim=True) * factors
        return (pull - mass) / alpha, pull, factors

    values = torch.empty_like(normalizers)
    axis = max(range(values.ndim), key=values.size)
    count = min(1 + logits.numel() // _BLOCK_ELEMENTS, values.size(axis)) if logits.is_cpu else 1
    batch = Batch(torch, values.numel(), None, logits.is_cpu)
    wholes = logits, spread.expand_as(logits), normalizers, values, pulls
    for block, weights, block_normalizers, block_values, block_pulls in zip(
        *(whole.chunk(count, axis) for whole in wholes), strict=True
    ):
        scores = rule.finite_scores(batch, block.to(pulls.dtype))
        terms, slopes = rule.exponential(batch, block_normalizers - scores, weights)
        block_values.copy_(terms.sum(dim, keepdim=True))
        block_pulls.copy_(slopes)
    return values, pulls.sum(dim, keepdim=True), torch.ones_like(values)


def _is_plain_exponential(logits: Tensor, rule: Rule, normalizers: Tensor) -> bool:
    """Whether no class reaches the tail, and the exponential splits safely into two factors."""
    if not logits.is_cpu or abs(rule.alpha) < _LEAST_ALPHA:
        return False
    by_class = [-rule.alpha / (1 + rule.alpha) * extreme.item() for extreme in logits.aminmax()]
    by_row = [rule.alpha * extreme.item() for extreme in normalizers.aminmax()]
    moderate = all(abs(exponent) < SAFE_EXPONENT for exponent in by_class + by_row)
    return moderate and max(by_class) + max(by_row) <= rule.tail()
