"""The loss on Triton's kernels, which form the exponentials twice instead of keeping them."""

from typing import Any

import torch
from torch import Tensor

from penex.loss.batch import Batch
from penex.loss.dense.traced import fresh_gradient, needs_tracing, traced_loss
from penex.loss.kernels.triton.dense import gradient, sum_exponentials
from penex.loss.rule import Rule
from penex.loss.targets import Targets, pick, working_dtype


class TritonLoss(torch.autograd.Function):
    """For targets that give each row one class."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
        assert targets.classes is not None
        temperature, dtype = 1 + rule.alpha, working_dtype(logits)
        sums, maxima = sum_exponentials(logits, targets.mass, rule.dim, temperature, dtype)
        batch = Batch(torch, sums.numel(), targets.mass, on_host=False)
        scores = rule.finite_scores(batch, pick(logits, rule.dim, targets.classes).to(dtype))
        values, push, pull = rule.rows(
            batch,
            sums.log().add_(maxima, alpha=1 / temperature),
            lambda normalizers: rule.exponential(batch, normalizers - scores, batch.mass),
        )
        ctx.save_for_backward(logits, maxima, push / sums, pull, *targets)
        ctx.rule, ctx.scale = rule, rule.gradient_scale(targets.divisor(batch))
        return rule.reduce(values, ctx.scale)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, maxima, push, pull, classes, *weights = ctx.saved_tensors
        rule = ctx.rule
        if needs_tracing(upstream):
            targets = Targets(classes, *weights)
            return fresh_gradient(traced_loss, logits, targets, rule, upstream), None, None
        scale = rule.by_row(upstream) * ctx.scale
        push, pull = push * scale, pull * scale
        return gradient(logits, maxima, push, pull, classes, rule.dim, 1 + rule.alpha), None, None
