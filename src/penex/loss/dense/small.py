"""The commonest call, a small batch on a CPU, in NumPy.

At this size the cost of a call outweighs its arithmetic, and NumPy's calls cost a third of torch's.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from penex.loss.batch import Array, Batch, largest
from penex.loss.dense.traced import fresh_gradient, needs_tracing, traced_loss
from penex.loss.kernels.dense import SAFE_EXPONENT
from penex.loss.rule import Rule
from penex.loss.targets import Targets

_MAX_ELEMENTS = 1 << 15


class _Term:
    """`weights` belong to the entries at `positions`, or to all entries if that is None."""

    def __init__(
        self, logits: Array, positions: Array, weights: Array, rule: Rule, batch: Batch
    ) -> None:
        self.weights, self.rule, self.batch, self.is_soft = weights, rule, batch, positions is None
        scores = rule.scores(logits)
        self.scores = scores if self.is_soft else scores.take(positions)
        self.exps = np.exp(scores)
        self.sums = _row_sums(self.exps)
        self.log_sums = np.log(self.sums)

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        gaps = normalizers - self.scores
        values, self.slopes = self.rule.exponential(self.batch, gaps, self.weights)
        return (
            (_row_sums(values), _row_sums(self.slopes)) if self.is_soft else (values, self.slopes)
        )


@np.errstate(all="ignore")
def small_loss(logits: Tensor, targets: Targets, rule: Rule) -> Tensor | None:
    """The loss, or None where the general path is needed."""
    if logits.ndim != 2 or rule.dim != 1 or rule.reduction == "none":
        return None
    if not logits.is_cpu or logits.numel() > _MAX_ELEMENTS:
        return None
    wide = logits if logits.dtype.itemsize >= 4 else logits.detach().float()
    array, positions = np.ascontiguousarray(wide.numpy(force=True)), None
    classes, weights, mass, _, spread = _arrays(targets)
    if classes is not None:
        if mass is not None and largest(classes.view(np.uint64)) >= rule.classes:
            return None  # for the error message
        positions = _row_starts(*array.shape) + classes
        weights = _ones(len(array), array.dtype) if weights is None else weights
    if spread is not None:  # at this size, every class may as well have a weight of its own
        own, weights = weights, spread + np.zeros_like(array)
        if positions is not None:
            weights.ravel()[positions] += own
        positions = None

    def class_totals() -> Array:
        if positions is None:
            return weights.sum(0)
        return np.bincount(classes.ravel(), None if mass is None else weights.ravel())

    batch, terms = Batch(np, len(array), mass, on_host=True), []
    for each in rule.terms():
        terms.append(_Term(array, positions, weights, each, batch))
        if not largest(abs(terms[-1].log_sums)) < SAFE_EXPONENT:
            return None
    values, factors = rule.rows(batch, terms, class_totals)
    scale = rule.scale(targets.divisor(batch))
    loss = rule.reduce(values, scale)
    if not math.isfinite(loss):
        return None
    gradient = terms[0].exps
    for term, (push, pull) in zip(terms, factors, strict=True):
        term.exps *= push / term.sums
        if term is not terms[0]:
            gradient += term.exps
        slopes = term.slopes * pull if terms[1:] else term.slopes
        if positions is None:
            gradient -= slopes
        else:
            gradient.ravel()[positions] -= slopes
    return SmallLoss.apply(logits, targets, (np.array(loss, array.dtype), gradient, scale, rule))


def _arrays(targets: Targets) -> list[Array]:
    return [tensor if tensor is None else tensor.numpy() for tensor in targets]


def _row_sums(values: Array) -> Array:
    return values.dot(_ones(values.shape[1], values.dtype))  # on short rows, faster than `sum`


@lru_cache(maxsize=16)
def _ones(rows: int, dtype: Any) -> Array:
    return np.ones((rows, 1), dtype)


@lru_cache(maxsize=16)
def _row_starts(rows: int, classes: int) -> Array:
    return np.arange(rows)[:, None] * classes


class SmallLoss(torch.autograd.Function):
    """Joins a finished loss and gradient to the graph."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, finished: tuple[Array, ...]) -> Tensor:
        ctx.save_for_backward(logits, *targets)
        ctx.finished = finished
        return torch.from_numpy(finished[0])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        _, gradient, scale, rule = ctx.finished
        if needs_tracing(upstream):
            logits, *parts = ctx.saved_tensors
            return fresh_gradient(traced_loss, logits, upstream, Targets(*parts), rule), None, None
        return torch.from_numpy(gradient * (scale * upstream.item())), None, None
