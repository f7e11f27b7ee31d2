"""The mathematics of the loss, written once for every path.

With `f = logits / (1 + alpha)`, a row matters only through `logsumexp(f)`, its "log sum", and the
entries of `f` that carry target weight.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

from penex.loss.batch import Array, Batch

Normalizer: TypeAlias = Literal["auto", "batch", "row"] | float

# Rows share a normaliser while the standard deviation of their offsets, in logits, is below this.
MAX_SPREAD: dict[Normalizer, float] = {"auto": 1.0, "batch": math.inf, "row": 0.0}
# Lets cross-entropy's SGD rates carry over: 0.5 lags at the low ones, and 1 fails at the high.
_SCALE = 0.7
_LARGEST_LOGIT = 1e25


def check_options(
    alpha: float = 0.1,
    normalizer: Normalizer = "auto",
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> None:
    if not -1 < alpha < math.inf:
        raise ValueError(f"alpha must be a finite number above -1, not {alpha}")
    if normalizer not in MAX_SPREAD and not (
        isinstance(normalizer, Real) and -math.inf < normalizer < math.inf
    ):
        raise ValueError(
            f"normalizer must be 'auto', 'batch', 'row' or a finite number, not {normalizer!r}"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")


def identity(array: Array) -> Array:
    return array


class Rule(NamedTuple):
    alpha: float
    normalizer: Normalizer
    classes: int
    dim: int
    reduction: str
    tolerance: float = 1.0  # multiplies `MAX_SPREAD`, where the log sums are only estimates

    def finite_scores(self, batch: Batch, logits: Array) -> Array:
        """`f`, made finite so that a weight of 0 cancels a masked class or a padded row."""
        logits = batch.xp.nan_to_num(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        return logits * (1 / (1 + self.alpha))

    def rows(
        self,
        batch: Batch,
        log_sums: Array,
        attract: Callable[[Array], tuple[Array, Array]],
        hold: Callable[[Array], Array] = identity,
    ) -> tuple[Array, Array, Array]:
        """Each row's unscaled `(value, push, pull)`. `log_sums` is finite in ignored rows too.

        The gradient in `f` is `push` spread over `softmax(f)`, less `pull` spread over the targets.
        `attract` maps normalisers to `exponential` summed over each row's targets.
        `hold` stops gradients from crossing between rows.
        """
        if not isinstance(self.normalizer, str):
            values, pull = attract(self.normalizer)
            shares = batch.xp.exp(batch.mask(log_sums - self.normalizer))
            return values + batch.weigh(shares - 1), batch.weigh(shares), pull

        shared, center, offsets = self.sharing(batch, log_sums, hold)
        if shared is False:  # known already, so no row need depend on another
            values, pull = attract(log_sums)
            return values, pull, pull

        top = hold(batch.max(offsets))
        shares = batch.xp.exp(offsets - top)
        mean_share = hold(batch.mean(shares) + batch.empty)
        normalizer = center + top + batch.log(mean_share)
        values, pull = attract(batch.select(shared, normalizer, log_sums))
        mean_pull = hold(batch.sum(pull) / batch.total)
        push = batch.weigh(shares) * (mean_pull / mean_share)
        if self.reduction == "none":  # this term cancels over the batch
            values = values + batch.select(shared, push - batch.weigh(mean_pull), 0)
        return values, batch.select(shared, push, pull), pull

    def sharing(
        self, batch: Batch, log_sums: Array, hold: Callable[[Array], Array] = identity
    ) -> tuple[Array, Array, Array]:
        """Whether the rows share a normaliser, their mean log sum, and their offsets from it."""
        center = hold(batch.mean(log_sums))
        offsets = batch.mask(log_sums - center)
        limit = MAX_SPREAD[self.normalizer] * self.tolerance / (1 + self.alpha)
        return limit > 0 and batch.mean(offsets * offsets) < limit * limit, center, offsets

    def exponential(self, batch: Batch, gaps: Array, weights: Array | None) -> tuple[Array, Array]:
        """`weights * expm1(alpha * gaps) / alpha`, linear in the far tail, and its slope."""
        alpha, xp = self.alpha, batch.xp
        if abs(alpha) < 1e-20:  # the limit at 0, and float32 could not tell the difference
            weights = xp.ones_like(gaps) if weights is None else weights
            return weights * gaps, weights
        exponents, tail = alpha * gaps, self.tail()
        within = batch.on_host and batch.max(exponents) <= tail
        capped = exponents if within else exponents.clip(max=tail)
        growth = xp.expm1(capped) if weights is None else weights * xp.expm1(capped)
        slopes = growth + (1 if weights is None else weights)
        if not within:
            growth = growth + slopes * (exponents - capped)
        return growth * (1 / alpha), slopes

    def tail(self) -> float:
        """The top exponent, beyond any class that is a thousandth as likely as the likeliest."""
        return abs(self.alpha) * math.log(self.classes) + max(1, 7 * self.alpha / (1 + self.alpha))

    def gradient_scale(self, count: Array) -> Array:
        """The factor on the rows' gradients, given the divisor of the mean."""
        return _SCALE / count if self.reduction == "mean" else _SCALE

    def by_row(self, upstream: Array) -> Array:
        """The gradient in the loss, shaped to broadcast over the logits."""
        return upstream.unsqueeze(self.dim) if self.reduction == "none" else upstream

    def reduce(self, values: Array, gradient_scale: Array) -> Array:
        values = values.squeeze(self.dim) if self.reduction == "none" else values.sum()
        return values * (gradient_scale * (1 + self.alpha))
