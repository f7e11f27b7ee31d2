"""The loss in plain torch operations, for compilers, transforms and higher derivatives."""

from collections.abc import Callable

import torch
from torch import Tensor

from penex.loss.batch import Array, Batch
from penex.loss.rule import Rule
from penex.loss.targets import Targets, pick, working_dtype


class TracedTerm:
    def __init__(self, logits: Tensor, targets: Targets, rule: Rule, batch: Batch) -> None:
        self.rule, self.batch = rule, batch
        logits = logits.to(working_dtype(logits))
        live = logits if targets.mass is None else logits.where(targets.mass != 0, 0)
        self.log_sums = (live / (1 + rule.alpha)).logsumexp(rule.dim, keepdim=True)
        self.weighted: list[tuple[Tensor, Tensor | None]] = []
        if targets.spread is not None:
            self.weighted.append((logits, targets.spread.expand_as(logits)))
        if targets.classes is not None:
            self.weighted.append((pick(logits, rule.dim, targets.classes), targets.weights))

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        rule, batch = self.rule, self.batch
        found = [
            rule.exponential(batch, normalizers - rule.finite_scores(batch, logits), weights)
            for logits, weights in self.weighted
        ]
        values, pull = (sum(each[n].sum(rule.dim, keepdim=True) for each in found) for n in (0, 1))
        return values, pull


def traced_batch(logits: Tensor, targets: Targets, dim: int) -> Batch:
    rows = logits.numel() // logits.shape[dim]
    return Batch(torch, rows, targets.mass, on_host=False, detach=Tensor.detach)


def traced_loss(logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
    batch = traced_batch(logits, targets, rule.dim)
    terms = [TracedTerm(logits, targets, each, batch) for each in rule.terms()]
    values, _ = rule.rows(batch, terms, lambda: targets.class_totals(rule, on_host=False))
    return rule.reduce(values, rule.scale(targets.divisor(batch)))


def fresh_gradient(
    loss: Callable[..., Tensor], logits: Tensor, upstream: Tensor, *arguments: object
) -> Tensor:
    """The gradient of `loss(logits, *arguments)`, evaluated anew within a backward pass."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        logits = logits.view_as(logits)  # or the hooks on `logits` would run twice
        value = loss(logits, *arguments)
    return torch.autograd.grad(value, logits, upstream, create_graph=create_graph)[0]


def needs_tracing(upstream: Tensor) -> bool:
    """Whether this backward pass is being differentiated, or batched over `upstream`."""
    return torch.is_grad_enabled() or not torch._C._has_storage(upstream)
