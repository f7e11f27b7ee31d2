"""The commonest call, a small plain batch on a CPU, in NumPy.

At this size the cost of a call outweighs its arithmetic, and NumPy's calls cost a third of torch's.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from penex.kernels.dense import SAFE_EXPONENT
from penex.losses.batch import Array, Batch, largest
from penex.losses.rule import Rule
from penex.losses.targets import Targets
from penex.losses.traced import fresh_gradient, needs_tracing, traced_loss

_MAX_ELEMENTS = 1 << 15
_DTYPES = (torch.float32, torch.float64)


@np.errstate(all="ignore")
def small_loss(logits: Tensor, target: Tensor, rule: Rule) -> Tensor | None:
    """The loss for plain targets, or None where the general path is needed."""
    if logits.ndim != 2 or rule.dim != 1 or rule.reduction == "none":
        return None
    if logits.dtype not in _DTYPES or logits.numel() > _MAX_ELEMENTS:
        return None
    scores = np.multiply(logits.numpy(force=True), 1 / (1 + rule.alpha), order="C")
    positions = np.arange(0, scores.size, rule.classes) + target.numpy()
    picked = scores.take(positions)
    exps = np.exp(scores, out=scores)
    sums = np.einsum("ij->i", exps)
    log_sums = np.log(sums)
    if not largest(abs(log_sums)) < SAFE_EXPONENT:
        return None

    batch = Batch(np, len(sums), None, on_host=True)
    values, push, pull = rule.rows(
        batch, log_sums, lambda normalizers: rule.exponential(batch, normalizers - picked, None)
    )
    scale = rule.gradient_scale(batch.total)
    loss = rule.reduce(values, scale)
    if not math.isfinite(loss):
        return None
    exps *= (push / sums)[:, None]
    exps.ravel()[positions] -= pull
    return _attach(logits, target, (loss, exps, scale, rule))


class _Attach(torch.autograd.Function):
    """Joins a finished loss and gradient to the graph."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, finished: tuple[Array, ...]) -> Tensor:
        ctx.save_for_backward(logits, target)
        ctx.finished = finished
        return torch.from_numpy(np.array(finished[0]))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        _, gradient, scale, rule = ctx.finished
        if needs_tracing(upstream):
            logits, target = ctx.saved_tensors
            targets = Targets(target[:, None])
            return fresh_gradient(traced_loss, logits, targets, rule, upstream), None, None
        return torch.from_numpy(gradient * (scale * upstream.item())), None, None


# `apply` without its Python preamble, which is for transforms that never reach this path.
_attach = super(torch.autograd.Function, _Attach).apply
