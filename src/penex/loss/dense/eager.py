"""The loss with its gradient written out: one large buffer, where autograd needs several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from penex.loss.batch import Array, Batch
from penex.loss.dense.soft import attract_softly
from penex.loss.dense.traced import fresh_gradient, needs_tracing, traced_loss
from penex.loss.kernels.dense import empty_like, exponentiate, try_exponentiate
from penex.loss.rule import Rule, identity
from penex.loss.targets import Targets, pick, working_dtype

# Up to here NumPy's cheaper calls beat torch's threads on the values that a row has one of.
_NUMPY_ROWS = 8192


def can_run_eagerly(logits: Tensor, *constants: Tensor | None) -> bool:
    """Whether ordinary autograd is all that is watching, and only the logits need a gradient."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or needs_autograd([logits], *constants)
    )


def needs_autograd(inputs: Sequence[Tensor], *constants: Tensor | None) -> bool:
    """Whether a gradient that is written out, and only for `inputs`, will not do."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._get_tracing_state()
        or [each for each in inputs if type(each) not in (Tensor, torch.nn.Parameter)]
        or [each for each in constants if each is not None and each.requires_grad]
    )


class Slopes(NamedTuple):
    """The gradient in parts: `scale * (push * exps - factors * pulls)`, less `pull` at a class."""

    exps: Tensor
    pulls: Tensor | None
    push: Tensor
    pull: Tensor | None
    factors: Tensor | None
    scale: Array

    def spend(self, classes: Tensor | None, dim: int, upstream: Tensor | float) -> Tensor:
        """The gradient, which overwrites `exps`."""
        scale = upstream * self.scale
        # Through `.data`, so that a second backward pass can still unpack what was saved.
        gradient = self.exps.data.mul_(self.push * scale)
        if self.pulls is not None and self.factors is not None:
            gradient.addcmul_(self.pulls, self.factors * -scale)
        if classes is not None and self.pull is not None:
            gradient.scatter_add_(dim, classes, self.pull * -scale)
        return gradient


@np.errstate(all="ignore")  # like torch, pass NaN on silently
def evaluate(logits: Tensor, targets: Targets, rule: Rule) -> tuple[Tensor, Slopes]:
    dim, temperature, dtype = rule.dim, 1 + rule.alpha, working_dtype(logits)
    rows = logits.numel() // logits.shape[dim]
    small = logits.is_cpu and rows <= _NUMPY_ROWS
    xp, view, tensor = (np, _to_numpy, _from_numpy) if small else (torch, identity, identity)
    classes, weights, mass, _, spread = targets
    batch = Batch(xp, rows, None if mass is None else view(mass), logits.is_cpu)

    exps, pulls = empty_like(logits, dtype), None if spread is None else empty_like(logits, dtype)
    # Without a class of its own, any will do to judge a row's need for a shift.
    picked = (logits.narrow(dim, 0, 1) if classes is None else pick(logits, dim, classes)).to(dtype)
    sums = try_exponentiate(exps, logits, picked, dim, temperature) if logits.is_cpu else None
    if sums is not None:
        log_sums, scores = xp.log(view(sums)), view(picked) / temperature
    else:
        sums, maxima = exponentiate(exps, logits, mass, dim, temperature)
        log_sums = xp.log(view(sums)) + view(maxima) / temperature
        scores = rule.finite_scores(batch, view(picked))

    own_pull = factors = None

    def attract(normalizers: Array) -> tuple[Array, Array]:
        nonlocal own_pull, factors
        values = pull = 0
        if classes is not None:
            own = None if weights is None else view(weights)
            values, pull = rule.exponential(batch, normalizers - scores, own)
            own_pull = tensor(pull)
        if spread is None or pulls is None or mass is None:
            return values, pull
        normalizers = tensor(normalizers + xp.zeros_like(log_sums))
        rest = mass if weights is None else mass - weights
        more, more_pull, factors = attract_softly(logits, spread, rest, rule, normalizers, pulls)
        return values + view(more), pull + view(more_pull)

    values, push, _ = rule.rows(batch, log_sums, attract)
    scale = rule.gradient_scale(targets.divisor(batch))
    slopes = Slopes(exps, pulls, tensor(push / view(sums)), own_pull, factors, scale)
    return tensor(rule.reduce(values, scale)), slopes


class EagerLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
        loss, slopes = evaluate(logits, targets, rule)
        ctx.save_for_backward(logits, *slopes[:2], *targets)
        ctx.rule, ctx.by_row, ctx.spent = rule, slopes[2:], False
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, exps, pulls, *parts = ctx.saved_tensors
        targets, rule = Targets(*parts), ctx.rule
        if ctx.spent or needs_tracing(upstream):
            loss = traced_loss if needs_tracing(upstream) else EagerLoss.apply
            return fresh_gradient(loss, logits, targets, rule, upstream), None, None
        ctx.spent, slopes = True, Slopes(exps, pulls, *ctx.by_row)
        return slopes.spend(targets.classes, rule.dim, rule.by_row(upstream)), None, None


def _to_numpy(tensor: Any) -> Array:
    return tensor.numpy()


def _from_numpy(array: Array) -> Tensor:
    return torch.from_numpy(np.asarray(array))
