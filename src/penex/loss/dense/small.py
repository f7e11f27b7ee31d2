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


@np.errstate(all="ignore")
def small_loss(logits: Tensor, targets: Targets, rule: Rule) -> Tensor | None:
    """The loss, or None where the general path is needed."""
    if logits.ndim != 2 or rule.dim != 1 or rule.reduction == "none":
        return None
    if not logits.is_cpu or logits.numel() > _MAX_ELEMENTS:
        return None
    wide = logits if logits.dtype.itemsize >= 4 else logits.detach().float()
    scores = np.multiply(wide.numpy(force=True), 1 / (1 + rule.alpha), order="C")
    classes, weights, mass, _, spread = [part if part is None else part.numpy() for part in targets]
    if classes is not None:
        if mass is not None and largest(classes.view(np.uint64)) >= rule.classes:
            return None  # for the error message
        positions = _row_starts(*scores.shape) + classes
    if spread is None:
        scores, exps = scores.take(positions), np.exp(scores, out=scores)
    else:  # at this size, every class may as well have a weight of its own
        exps, own, weights = np.exp(scores), weights, spread + np.zeros_like(scores)
        if classes is not None:
            weights.ravel()[positions] += own
    sums = _row_sums(exps)
    log_sums = np.log(sums)
    if not largest(abs(log_sums)) < SAFE_EXPONENT:
        return None

    def attract(normalizers: Array) -> tuple[Array, Array]:
        values, slopes = rule.exponential(batch, normalizers - scores, weights)
        if spread is None:
            return values, slopes
        scores[:] = slopes
        return _row_sums(values), _row_sums(slopes)

    batch = Batch(np, len(sums), mass, on_host=True)
    values, push, pull = rule.rows(batch, log_sums, attract)
    scale = rule.gradient_scale(targets.divisor(batch))
    loss = rule.reduce(values, scale)
    if not math.isfinite(loss):
        return None
    exps *= push / sums
    if spread is None:
        exps.ravel()[positions] -= pull
    else:
        exps -= scores  # which `attract` replaced by the slopes
    return _attach(logits, targets, (loss, exps, scale, rule))


def _row_sums(values: Array) -> Array:
    return np.einsum("ij->i", values)[:, None]  # on short rows, faster than `sum`


@lru_cache(maxsize=16)
def _row_starts(rows: int, classes: int) -> Array:
    return np.arange(rows)[:, None] * classes


class _Attach(torch.autograd.Function):
    """Joins a finished loss and gradient to the graph."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, finished: tuple[Array, ...]) -> Tensor:
        ctx.save_for_backward(logits, *targets)
        ctx.finished = finished
        return torch.from_numpy(np.array(finished[0]))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        _, gradient, scale, rule = ctx.finished
        if needs_tracing(upstream):
            logits, *parts = ctx.saved_tensors
            return fresh_gradient(traced_loss, logits, Targets(*parts), rule, upstream), None, None
        return torch.from_numpy(gradient * (scale * upstream.item())), None, None


# `apply` without its Python preamble, which is for transforms that never reach this path.
_attach = super(torch.autograd.Function, _Attach).apply
