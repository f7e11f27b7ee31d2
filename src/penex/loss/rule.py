"""The mathematics of the loss, written once for every path. docs/loss.md has the formulas.

The loss has one or two terms, each of which sees the logits at its own temperature `1 + alpha`.
With scores `f = logits / (1 + alpha)`, a row matters to a term only through `logsumexp(f)`, its
"log sum", and the scores that carry target weight.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Literal, NamedTuple, Protocol

from penex.loss import safeguards
from penex.loss.batch import Array, Batch, identity

type Normalizer = Literal["auto", "batch", "row"] | float

LARGEST_LOGIT = 1e25


def check_options(
    alpha: float = 0.0,
    normalizer: Normalizer = "auto",
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    strength: float = 1.0,
) -> None:
    if not -1 < alpha < math.inf:
        raise ValueError(f"alpha must be a finite number above -1, not {alpha}")
    if normalizer not in ("auto", "batch", "row") and not (
        isinstance(normalizer, Real) and -math.inf < normalizer < math.inf
    ):
        raise ValueError(
            f"normalizer must be 'auto', 'batch', 'row' or a finite number, not {normalizer!r}"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    if not 0 <= strength < math.inf:
        raise ValueError(f"strength must be a finite number of 0 or more, not {strength}")
    if strength != 1 and normalizer != "auto":
        raise ValueError(f"strength needs normalizer='auto': {normalizer!r} leaves it no effect")


class Term(Protocol):
    """What a path knows of the logits at the temperature of one of `Rule.terms`."""

    log_sums: Array  # finite in ignored rows too

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        """`Rule.exponential` of `normalizers - scores`, summed over each row's targets."""


class Factors(NamedTuple):
    """A term's gradient is `push * softmax(f)`, less `pull` times the slopes of `attract`."""

    push: Array  # for each row
    pull: Array  # for each row, or one number


class Rule(NamedTuple):
    alpha: float
    strength: float
    normalizer: Normalizer
    classes: int
    dim: int
    reduction: str
    tolerance: float = 1.0  # the standard deviation of the offsets at which rows stop sharing

    @classmethod
    def of(
        cls,
        alpha: float,
        strength: float,
        normalizer: Normalizer,
        classes: int,
        dim: int,
        reduction: str,
    ) -> "Rule":
        """With Python's floats, since NumPy's would change the dtype of what they multiply."""
        normalizer = normalizer if isinstance(normalizer, str) else float(normalizer)
        alpha = float(alpha) if abs(alpha) > 1e-20 else 0.0  # its inverse must fit in float32
        return cls(alpha, float(strength), normalizer, classes, dim, reduction)

    def terms(self) -> tuple["Rule", ...]:
        """This rule at each alpha that it needs. Under "auto" the first is cross-entropy's, 0."""
        both = self.alpha != 0 and self.normalizer == "auto"
        return (Rule(0.0, *self[1:]), self) if both else (self,)

    def rows(
        self, batch: Batch, terms: Sequence[Term], class_totals: Callable[[], Array]
    ) -> tuple[Array, list[Factors]]:
        """Each row's value and each term's factors, before the reduction.

        `class_totals` gives the batch's target weight on each class.
        """
        if self.normalizer != "auto":
            values, push = self._unguarded(batch, terms[0])
            return values * (1 + self.alpha), [Factors(push, 1.0)]

        no_penalty = not self.strength or (
            batch.on_host and not safeguards.has_few_rows(batch, self.classes)
        )
        if no_penalty and self.alpha <= 0:  # only a positive alpha needs the agreement
            return self.mix(batch, terms)[:2]

        offsets, _ = self._offsets(batch, terms[0].log_sums)
        agreement = self._agreement(batch, offsets)
        values, factors, cross_entropies = self.mix(batch, terms, agreement)
        if no_penalty:
            return values, factors
        fade = self.strength * agreement * safeguards.hardness(batch, cross_entropies)
        if not (batch.on_host and fade == 0):
            fade = fade * safeguards.balance(batch, class_totals(), self.classes)
        if batch.on_host and fade == 0:
            return values, factors

        shares, penalty = self._shares(batch, offsets, fade)
        excess, penalty = shares - fade, penalty * fade
        if self.reduction == "none":  # these two cancel over the batch
            penalty = penalty + excess - offsets * fade
        factors[0] = Factors(factors[0].push + batch.weigh(excess), factors[0].pull)
        return values + batch.weigh(penalty), factors

    def mix(
        self, batch: Batch, terms: Sequence[Term], agreement: Array = 1.0
    ) -> tuple[Array, list[Factors], Array]:
        """As `rows` under "auto", without the penalty; and each row's cross-entropy."""
        cross_entropies, mass = terms[0].attract(terms[0].log_sums)
        if len(terms) == 1:
            return cross_entropies, [Factors(mass, 1.0)], cross_entropies
        tempered, pull = terms[1].attract(terms[1].log_sums)

        def mixed(first: Array, second: Array) -> Array:
            return cross_entropies * first + tempered * (second * (1 + self.alpha))

        # The mean weight that alpha would give the rows, were their labels as predicted.
        exponents = terms[1].log_sums * (1 + self.alpha) - terms[0].log_sums
        expected = batch.detach(batch.mean(batch.xp.exp(batch.mask(exponents))) + batch.empty)
        share = safeguards.noisiness(batch, cross_entropies) if self.alpha < 0 else agreement
        first, second = safeguards.mixture(self.alpha, share, expected)
        # The value keeps fixed weights, or its minimum would move with them. Both terms are least
        # at the true probabilities, so there the gradient is 0 under any weights.
        values = batch.detach(mixed(*safeguards.mixture(self.alpha, 1.0, 1.0)))
        if batch.detach is not identity:  # autograd needs the gradient's weights too
            moving = mixed(first, second)
            values = values + (moving - batch.detach(moving))
        factors = [Factors(mass * first, first), Factors(pull * second, second)]
        return values, factors, cross_entropies

    def fade(self, batch: Batch, term: Term, balance: Array) -> Array:
        """The penalty's weight under "auto", given the first term and `safeguards.balance`."""
        agreement = self._agreement(batch, self._offsets(batch, term.log_sums)[0])
        hardness = safeguards.hardness(batch, term.attract(term.log_sums)[0])
        return self.strength * agreement * hardness * balance

    def scores(self, logits: Array) -> Array:
        return logits * (1 / (1 + self.alpha)) if self.alpha else logits

    def finite_scores(self, batch: Batch, logits: Array) -> Array:
        """`scores`, made finite so that a weight of 0 cancels a masked class or a padded row."""
        return self.scores(batch.xp.nan_to_num(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT)))

    def exponential(self, batch: Batch, gaps: Array, weights: Array | None) -> tuple[Array, Array]:
        """`weights * expm1(alpha * gaps) / alpha`, linear in the far tail, and its slope."""
        alpha, xp = self.alpha, batch.xp
        if alpha == 0:
            return (gaps, xp.ones_like(gaps)) if weights is None else (weights * gaps, weights)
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

    def scale(self, count: Array) -> Array:
        """The factor on the rows' values and gradients, given the divisor of the mean."""
        return 1 / count if self.reduction == "mean" else 1.0

    def by_row(self, upstream: Array) -> Array:
        """The gradient in the loss, shaped to broadcast over the logits."""
        return upstream.unsqueeze(self.dim) if self.reduction == "none" else upstream

    def reduce(self, values: Array, scale: Array) -> Array:
        return (values.squeeze(self.dim) if self.reduction == "none" else values.sum()) * scale

    def _unguarded(self, batch: Batch, term: Term) -> tuple[Array, Array]:
        """The values and the push under a normaliser that the caller chose."""
        if self.normalizer == "row":
            return term.attract(term.log_sums)
        if self.normalizer != "batch":
            values, _ = term.attract(self.normalizer)
            shares = batch.xp.exp(batch.mask(term.log_sums - self.normalizer))
            return values + batch.weigh(shares - 1), batch.weigh(shares)
        offsets, center = self._offsets(batch, term.log_sums)
        shares, log_mean = self._shares(batch, offsets, 1)
        values, pull = term.attract(center + log_mean)
        mean_pull = self._statistic(batch, batch.sum(pull) / batch.total)
        push = batch.weigh(shares * mean_pull)
        if self.reduction == "none":  # this cancels over the batch
            values = values + push - batch.weigh(mean_pull)
        return values, push

    def _statistic(self, batch: Batch, value: Array) -> Array:
        """Without a reduction, a row's value must send gradient to that row alone."""
        return batch.detach(value) if self.reduction == "none" else value

    def _offsets(self, batch: Batch, log_sums: Array) -> tuple[Array, Array]:
        """The log sums less their mean, and that mean."""
        center = self._statistic(batch, batch.mean(log_sums))
        return batch.mask(log_sums - center), center

    def _shares(self, batch: Batch, offsets: Array, mean_share: Array) -> tuple[Array, Array]:
        """`exp(offsets)`, scaled to have `mean_share` as its mean; and the log of its own mean."""
        top = batch.detach(batch.max(offsets))
        shares = batch.xp.exp(offsets - top)
        mean = self._statistic(batch, batch.mean(shares) + batch.empty)
        return shares * (mean_share / mean), top + batch.log(mean)

    def _agreement(self, batch: Batch, offsets: Array) -> Array:
        # A stronger penalty is less stable, so it must give way sooner.
        return safeguards.agreement(batch, offsets, self.tolerance / max(1, self.strength))
