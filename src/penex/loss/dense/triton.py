"""The loss on Triton's kernels, which form the exponentials twice instead of keeping them."""

from typing import Any

import torch
from torch import Tensor

from penex.loss.batch import Array, Batch
from penex.loss.dense.traced import fresh_gradient, needs_tracing, traced_loss
from penex.loss.kernels.triton.dense import Softmax, gradient, sum_exponentials
from penex.loss.kernels.triton.rule import solve
from penex.loss.rule import Rule
from penex.loss.targets import Targets, pick, weigh_targets, working_dtype


class _Term:
    def __init__(self, logits: Tensor, picked: Tensor, rule: Rule, batch: Batch) -> None:
        self.rule, self.batch, self.scores = rule, batch, rule.finite_scores(batch, picked)
        self.sums, self.maxima = sum_exponentials(
            logits, batch.mass, rule.dim, 1 + rule.alpha, picked.dtype
        )
        self.log_sums = self.sums.log().add_(self.maxima, alpha=1 / (1 + rule.alpha))

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        gaps = normalizers - self.scores
        values, self.slopes = self.rule.exponential(self.batch, gaps, self.batch.mass)
        return values, self.slopes


class TritonLoss(torch.autograd.Function):
    """For targets that give each row one class."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
        assert targets.classes is not None
        picked = pick(logits, rule.dim, targets.classes).to(working_dtype(logits))
        batch = Batch(torch, picked.numel(), targets.mass, on_host=False)
        terms = [_Term(logits, picked, each, batch) for each in rule.terms()]
        values, factors = rule.rows(batch, terms, lambda: targets.class_totals(rule, False))
        pairs = list(zip(terms, factors, strict=True))
        ctx.save_for_backward(logits, *targets)
        ctx.softmaxes = [Softmax(t.maxima, f.push / t.sums, 1 + t.rule.alpha) for t, f in pairs]
        ctx.pull = sum(term.slopes * each.pull for term, each in pairs)
        ctx.rule, ctx.scale = rule, rule.scale(targets.divisor(batch))
        return rule.reduce(values, ctx.scale)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (logits, *saved), rule = ctx.saved_tensors, ctx.rule
        if needs_tracing(upstream):
            return fresh_gradient(traced_loss, logits, upstream, Targets(*saved), rule), None, None
        scale = rule.by_row(upstream) * ctx.scale
        softmaxes = [each._replace(push=each.push * scale) for each in ctx.softmaxes]
        return gradient(logits, softmaxes, ctx.pull * scale, saved[0], rule.dim), None, None


class DefaultTritonLoss(torch.autograd.Function):
    """`TritonLoss` in six launches, for alpha 0 under "auto", a reduction and no weights."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, rule: Rule, ignore_index: int) -> Tensor:
        sums, maxima = sum_exponentials(logits, None, rule.dim, 1.0, working_dtype(logits))
        loss, factors, classes = solve(logits, target, sums, maxima, rule, ignore_index)
        pick(logits, rule.dim, classes)  # fails if a target is out of range
        ctx.save_for_backward(logits, target, maxima, factors, classes)
        ctx.rule, ctx.ignore_index = rule, ignore_index
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        (logits, target, maxima, factors, classes), rule = ctx.saved_tensors, ctx.rule
        if needs_tracing(upstream):
            targets = weigh_targets(logits, target, rule.dim, ctx.ignore_index)
            return fresh_gradient(traced_loss, logits, upstream, targets, rule), None, None, None
        push, pull = factors * upstream
        softmaxes = [Softmax(maxima, push, 1.0)]
        return gradient(logits, softmaxes, pull, classes, rule.dim), None, None, None
