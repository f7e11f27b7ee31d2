"""The loss in plain torch operations, for compilers, transforms and higher derivatives."""

from collections.abc import Callable

import torch
from torch import Tensor

from penex.loss.batch import Array, Batch
from penex.loss.rule import Rule, identity
from penex.loss.targets import Targets, pick, working_dtype


def traced_loss(logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
    dim = rule.dim
    logits = logits.to(working_dtype(logits))
    batch, log_sums = live_rows(logits, targets, rule)
    parts: list[tuple[Tensor, Tensor | None]] = []
    if targets.spread is not None:
        parts.append((logits, targets.spread.expand_as(logits)))
    if targets.classes is not None:
        parts.append((pick(logits, dim, targets.classes), targets.weights))

    def attract(normalizers: Tensor) -> tuple[Array, Array]:
        terms = [
            rule.exponential(batch, normalizers - rule.finite_scores(batch, part), weights)
            for part, weights in parts
        ]
        values, pulls = (sum(t[n].sum(dim, keepdim=True) for t in terms) for n in (0, 1))
        return values, pulls

    hold = Tensor.detach if rule.reduction == "none" else identity
    values, _, _ = rule.rows(batch, log_sums, attract, hold)
    return rule.reduce(values, rule.gradient_scale(targets.divisor(batch)))


def fresh_gradient(
    loss: Callable[..., Tensor], logits: Tensor, targets: Targets, rule: Rule, upstream: Tensor
) -> Tensor:
    """Evaluate `loss` anew within a backward pass, for the gradient in `logits`."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        logits = logits.view_as(logits)  # or the hooks on `logits` would run twice
        value = loss(logits, targets, rule)
    return torch.autograd.grad(value, logits, upstream, create_graph=create_graph)[0]


def needs_tracing(upstream: Tensor) -> bool:
    """Whether this backward pass is being differentiated, or batched over `upstream`."""
    return torch.is_grad_enabled() or not torch._C._has_storage(upstream)


def live_rows(logits: Tensor, targets: Targets, rule: Rule) -> tuple[Batch, Tensor]:
    """The rows and their log sums, with whatever an ignored row holds replaced by zeros."""
    if targets.mass is not None:
        logits = logits.where(targets.mass != 0, 0)
    scores = logits.to(working_dtype(logits)) / (1 + rule.alpha)
    log_sums = scores.logsumexp(rule.dim, keepdim=True)
    return Batch(torch, log_sums.numel(), targets.mass, on_host=False), log_sums
