"""The loss with its gradient written out: one large buffer, where autograd needs several."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from penex.kernels.dense import empty_like, exponentiate, try_exponentiate
from penex.losses.batch import Array, Batch
from penex.losses.rule import Rule, identity
from penex.losses.soft import attract_softly
from penex.losses.targets import Targets, pick, working_dtype
from penex.losses.traced import fresh_gradient, needs_tracing, traced_loss

# Up to here NumPy's cheaper calls beat torch's threads on the values that a row has one of.
_NUMPY_ROWS = 8192


def can_run_eagerly(logits: Tensor, *constants: Tensor | None) -> bool:
    """Whether ordinary autograd is all that is watching, and only the logits need a gradient."""
    if (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._get_tracing_state()
        or torch._C._len_torch_dispatch_stack()
        or type(logits) not in (Tensor, torch.nn.Parameter)
    ):
        return False
    return not any(constant is not None and constant.requires_grad for constant in constants)


class EagerLoss(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # like torch, pass NaN on silently
    def forward(ctx: Any, logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
        dim, temperature, dtype = rule.dim, 1 + rule.alpha, working_dtype(logits)
        rows = logits.numel() // logits.shape[dim]
        small = logits.is_cpu and rows <= _NUMPY_ROWS
        xp, view, tensor = (np, _to_numpy, _from_numpy) if small else (torch, identity, identity)
        batch = Batch(xp, rows, None if targets.mass is None else view(targets.mass), logits.is_cpu)

        exps = empty_like(logits, dtype)
        if targets.classes is None:  # then any class will do, to judge the need for a shift
            picked, pulls = logits.narrow(dim, 0, 1).to(dtype), empty_like(logits, dtype)
        else:
            picked, pulls = pick(logits, dim, targets.classes).to(dtype), None
        sums = try_exponentiate(exps, logits, picked, dim, temperature) if logits.is_cpu else None
        if sums is not None:
            log_sums, scores = xp.log(view(sums)), view(picked) / temperature
        else:
            sums, maxima = exponentiate(exps, logits, targets.mass, dim, temperature)
            log_sums = xp.log(view(sums)) + view(maxima) / temperature
            scores = rule.finite_scores(batch, view(picked))

        def attract(normalizers: Array) -> tuple[Array, Array]:
            if pulls is None:
                return rule.exponential(batch, normalizers - scores, batch.mass)
            normalizers = tensor(normalizers + xp.zeros_like(log_sums))
            values, pull = attract_softly(logits, targets, rule, normalizers, pulls)
            return view(values), view(pull)

        values, push, pull = rule.rows(batch, log_sums, attract)
        ctx.save_for_backward(logits, exps, pulls, *targets)
        ctx.rule, ctx.spent = rule, False
        ctx.push, ctx.pull = tensor(push / view(sums)), tensor(pull)
        ctx.scale = rule.gradient_scale(targets.divisor(batch))
        return tensor(rule.reduce(values, ctx.scale))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, exps, pulls, *parts = ctx.saved_tensors
        targets, rule = Targets(*parts), ctx.rule
        if ctx.spent or needs_tracing(upstream):
            loss = traced_loss if needs_tracing(upstream) else EagerLoss.apply
            return fresh_gradient(loss, logits, targets, rule, upstream), None, None

        ctx.spent = True
        if rule.reduction == "none":
            upstream = upstream.unsqueeze(rule.dim)
        scale = upstream * ctx.scale
        # Through `.data`, so that a second backward pass can still unpack what was saved.
        gradient = exps.data.mul_(ctx.push * scale)
        if pulls is None:
            return gradient.scatter_add_(rule.dim, targets.classes, ctx.pull * -scale), None, None
        return gradient.addcmul_(pulls, scale, value=-1), None, None


def _to_numpy(tensor: Any) -> Array:
    return tensor.numpy()


def _from_numpy(array: Array) -> Tensor:
    return torch.from_numpy(np.asarray(array))
