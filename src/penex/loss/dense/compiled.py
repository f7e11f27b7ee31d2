"""The eager loss as one operator, which a compiler calls instead of generating slower CPU code."""

from typing import Any

import torch
from torch import Tensor

from penex.loss.dense.eager import evaluate, needs_autograd
from penex.loss.dense.traced import fresh_gradient, traced_loss
from penex.loss.rule import Rule
from penex.loss.targets import Targets, working_dtype

# With fewer logits, the call into Python costs more than the generated code loses.
_LEAST_ELEMENTS = 1 << 17
# Older versions lack `guard_or_false`, and compile the traced loss at every size.
_HAS_GUARDS = torch.__version__ >= "2.8"


def prefers_operator(logits: Tensor, *constants: Tensor | None) -> bool:
    if not _HAS_GUARDS or not torch.compiler.is_dynamo_compiling() or torch.compiler.is_exporting():
        return False
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # slow to import

    large = logits.is_cpu and guard_or_false(logits.numel() >= _LEAST_ELEMENTS)
    return large and not needs_autograd([logits], *constants)


def operator_loss(logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
    # An operator's argument has one type, so the normaliser travels as a name and a number.
    named, fixed = (
        ("", rule.normalizer) if isinstance(rule.normalizer, float) else (rule.normalizer, 0)
    )
    options = rule.alpha, rule.strength, named, fixed, rule.dim, rule.reduction
    return _operator(logits, *targets, *options)[0]


def _rule(
    logits: Tensor,
    alpha: float,
    strength: float,
    named: Any,
    fixed: float,
    dim: int,
    reduction: str,
) -> Rule:
    return Rule(alpha, strength, named or fixed, logits.shape[dim], dim, reduction)


@torch.library.custom_op("penex::loss", mutates_args=())
def _operator(
    logits: Tensor,
    classes: Tensor | None,
    weights: Tensor | None,
    mass: Tensor | None,
    counts: Tensor | None,
    spread: Tensor | None,
    alpha: float,
    strength: float,
    named: str,
    fixed: float,
    dim: int,
    reduction: str,
) -> tuple[Tensor, Tensor]:
    """The loss, and the gradient of its sum."""
    rule = _rule(logits, alpha, strength, named, fixed, dim, reduction)
    loss, gradient = evaluate(logits, Targets(classes, weights, mass, counts, spread), rule)
    return loss.contiguous(), gradient.assemble(classes, dim, 1.0)


@_operator.register_fake
def _(logits: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *_, dim, reduction = arguments
    gradient = torch.empty_like(logits, dtype=working_dtype(logits))
    rows = logits.shape[:dim] + logits.shape[dim + 1 :]
    return gradient.new_empty(rows if reduction == "none" else ()), gradient


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1], *inputs[:6])
    ctx.rule = _rule(inputs[0], *inputs[6:])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, upstream: Tensor, _: None) -> tuple[Tensor | None, ...]:
    gradient, logits, *parts = ctx.saved_tensors
    if torch.is_grad_enabled():
        gradient = fresh_gradient(traced_loss, logits, upstream, Targets(*parts), ctx.rule)
    else:
        gradient = gradient * ctx.rule.by_row(upstream)
    return gradient, *[None] * 11


_operator.register_autograd(_backward, setup_context=_save)
