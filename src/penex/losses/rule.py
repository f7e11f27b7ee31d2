"""The mathematics of the loss, written once for every path.

With `f = logits / (1 + alpha)`, a row matters only through `logsumexp(f)`, its "log sum", and the
entries of `f` that carry target weight.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from penex.losses.batch import Array, Batch

Normalizer: TypeAlias = Literal["auto", "batch", "row"] | float

# Rows share a normaliser while the standard deviation of their offsets, in logits, is below this.
MAX_SPREAD: dict[Normalizer, float] = {"auto": 1.0, "batch": math.inf, "row": 0.0}
# Lets cross-entropy's learning rates carry over. At 1, SGD diverges at rates that it survives.
_SCALE = 0.5


def identity(array: Array) -> Array:
    return array


class Rule(NamedTuple):
    alpha: float
    normalizer: Normalizer
    classes: int
    dim: int
    reduction: str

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
        top = hold(batch.max(offsets))
        shares = batch.xp.exp(offsets - top)
        mean_share = hold(batch.mean(shares) + batch.empty)
        normalizer = center + top + batch.log(mean_share)
        values, pull = attract(batch.select(shared, normalizer, log_sums))
        mean_pull = hold(batch.sum(pull) / batch.total)
        push = batch.weigh(shares) * (mean_pull / mean_share)
        if self.reduction == "none":  # this term cancels over the batch
            values = values + (push - batch.weigh(mean_pull)) * shared
        return values, batch.select(shared, push, pull), pull

    def sharing(
        self, batch: Batch, log_sums: Array, hold: Callable[[Array], Array] = identity
    ) -> tuple[Array, Array, Array]:
        """Whether the rows share a normaliser, their mean log sum, and their offsets from it."""
        center = hold(batch.mean(log_sums))
        offsets = batch.mask(log_sums - center)
        limit = MAX_SPREAD[self.normalizer] / (1 + self.alpha)
        return batch.mean(offsets * offsets) < limit * limit, center, offsets

    def exponential(self, batch: Batch, gaps: Array, weights: Array | None) -> tuple[Array, Array]:
        """`weights * expm1(alpha * gaps) / alpha`, linear in the far tail, and its slope."""
        alpha, xp = self.alpha, batch.xp
        if alpha == 0:
            weights = xp.ones_like(gaps) if weights is None else weights
            return weights * gaps, weights
        # The tail begins beyond any class that is a thousandth as likely as the likeliest.
        tail = abs(alpha) * math.log(self.classes) + max(1, 7 * alpha / (1 + alpha))
        exponents = alpha * gaps
        within = batch.on_host and batch.max(exponents) <= tail
        capped = exponents if within else exponents.clip(max=tail)
        growth = xp.expm1(capped) if weights is None else weights * xp.expm1(capped)
        slopes = growth + (1 if weights is None else weights)
        if not within:
            growth = growth + slopes * (exponents - capped)
        return growth / alpha, slopes

    def gradient_scale(self, count: Array) -> Array:
        """The factor on the rows' gradients, given the divisor of the mean."""
        return _SCALE / count if self.reduction == "mean" else _SCALE

    def reduce(self, values: Array, gradient_scale: Array) -> Array:
        values = values.squeeze(self.dim) if self.reduction == "none" else values.sum()
        return values * (gradient_scale * (1 + self.alpha))
