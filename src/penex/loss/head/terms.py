"""The rule's terms for an output layer, whose logits are never held."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from penex.loss.batch import Array, Batch
from penex.loss.kernels.tiled import LN2, Head, Tile, tiles, weighted_logits
from penex.loss.rule import Factors, Rule


class Labels(NamedTuple):
    """The targets of the live rows."""

    classes: Tensor
    weights: Tensor  # of each row's own class
    mass: Tensor  # the sum of a row's weights
    smoothing: Tensor | None  # every row's further weight on each class
    divisor: Tensor  # of the mean

    def take(self, rows: slice) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("classes", "weights", "mass")}
        return self._replace(**own)

    def batch(self) -> Batch:
        return Batch(torch, len(self.mass), self.mass, on_host=self.mass.is_cpu)

    def class_totals(self, classes: int) -> Tensor:
        totals = self.weights.new_zeros(classes).index_add_(0, self.classes, self.weights)
        return totals if self.smoothing is None else totals + self.smoothing * len(self.mass)


class HeadTerm:
    """`attract` leaves its `normalizers`, and the `slopes` at each row's own class."""

    def __init__(
        self, head: Head, labels: Labels, rule: Rule, picked: Tensor, log_sums: Tensor
    ) -> None:
        self.head = head._replace(temperature=1 + rule.alpha)
        self.labels, self.rule, self.picked, self.log_sums = labels, rule, picked, log_sums

    def attract(self, normalizers: Array) -> tuple[Tensor, Tensor]:
        head, labels, rule, batch = self.head, self.labels, self.rule, self.labels.batch()
        self.normalizers = normalizers = normalizers + torch.zeros_like(self.log_sums)
        gaps = normalizers - rule.finite_scores(batch, self.picked)
        values, self.slopes = rule.exponential(batch, gaps, labels.weights)
        if labels.smoothing is None:
            return values, self.slopes
        if is_linear(head, rule):
            spread = rule.finite_scores(batch, weighted_logits(head, labels.smoothing))
            return values + normalizers * labels.smoothing.sum() - spread, labels.mass
        pull = self.slopes.clone()
        for tile in tiles(head, normalizers):
            more, slopes = smoothed(tile, tile.values * -LN2, rule, labels.smoothing)
            values[tile.rows].add_(more.sum(1))
            pull[tile.rows].add_(slopes.sum(1))
        return values, pull


class Solved(NamedTuple):
    """What the backward pass needs of one term."""

    rule: Rule
    log_sums: Tensor
    normalizers: Tensor
    slopes: Tensor
    factors: Factors


def solve(
    head: Head,
    labels: Labels,
    rule: Rule,
    picked: Tensor,
    log_sums: Sequence[Tensor],
) -> tuple[Tensor, list[Solved]]:
    """Each row's value, given its target's logit and its log sum for each term."""
    terms = [
        HeadTerm(head, labels, each, picked, sums)
        for each, sums in zip(rule.terms(), log_sums, strict=True)
    ]
    values, factors = rule.rows(labels.batch(), terms, lambda: labels.class_totals(rule.classes))
    return values, [
        Solved(term.rule, term.log_sums, term.normalizers, term.slopes, each)
        for term, each in zip(terms, factors, strict=True)
    ]


def is_linear(head: Head, rule: Rule) -> bool:
    """Whether label smoothing's term is linear in the layer's input and weight."""
    return rule.alpha == 0 and head.softcap is None


def smoothed(tile: Tile, gaps: Tensor, rule: Rule, smoothing: Tensor) -> tuple[Tensor, Tensor]:
    """`Rule.exponential` for every class of a tile, whose `gaps` may be infinite."""
    batch = Batch(torch, len(gaps), None, gaps.is_cpu)
    gaps = rule._replace(alpha=0.0).finite_scores(batch, gaps)
    return rule.exponential(batch, gaps, smoothing[tile.classes].expand_as(gaps))
