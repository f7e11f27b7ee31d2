"""PENEX as published by Kladny, Schölkopf and Muehlebach (arXiv:2510.02107).

Here the model's output is `f`, and `softmax(f)` is not the probability: use `probabilities`.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from penex.loss.targets import at_target, class_indices, working_dtype

_RHO_RANGE = (1e-10, 100.0)


def objective(f: Tensor, target: Tensor, alpha: float, rho: float | Tensor) -> Tensor:
    """`mean_i [exp(-alpha * f_iy) + rho * sum_j exp(f_ij)]`, for `f` of shape (N, C, ...).

    Example:
        >>> objective(torch.zeros(1, 3), torch.tensor([0]), alpha=0.1, rho=0.5)
        tensor(2.5000)
    """
    _check_positive(alpha=alpha)
    if not isinstance(rho, Tensor):
        _check_positive(rho=rho)
    attractions, penalties = _terms(f, target, alpha)
    return (attractions + rho * penalties).mean()


def probabilities(f: Tensor, alpha: float) -> Tensor:
    """The class probabilities `softmax((1 + alpha) * f)`, for `f` of shape (C) or (N, C, ...)."""
    return torch.softmax((1 + alpha) * f, dim=min(1, f.ndim - 1))


def margin_bound(
    gamma: float | Tensor, loss: float | Tensor, alpha: float, rho: float | Tensor
) -> Tensor:
    """The published bound on the share of rows whose margin is at most `gamma`, in float64.

    A row's margin is `f_y - max_{j != y} f_j`, and `loss` is `objective` on the same rows. With
    `k = alpha / (1 + alpha)`, the bound is `exp(k * gamma) * rho^-k * loss`. It is above 1 for
    every `gamma >= 0`: see `sharp_margin_bound`.

    Example:
        >>> margin_bound(0.0, loss=1.11, alpha=0.1, rho=0.1)
        tensor(1.3685, dtype=torch.float64)
    """
    k, gamma, scaled = _bound_terms(gamma, loss, alpha, rho)
    return (k * gamma).exp() * scaled


def sharp_margin_bound(
    gamma: float | Tensor, loss: float | Tensor, alpha: float, rho: float | Tensor
) -> Tensor:
    """A bound on the same share as `margin_bound`, and the lower wherever either is below 1.

    With `C = (1 + alpha) * alpha^-k`, it is `(rho^-k * loss / C - 1) / ((1 + exp(-gamma))^k - 1)`.
    It rests on a small difference, so compute `loss` in float64.

    Example:
        >>> sharp_margin_bound(0.0, loss=1.11, alpha=0.1, rho=0.1)
        tensor(0.1398, dtype=torch.float64)
    """
    k, gamma, scaled = _bound_terms(gamma, loss, alpha, rho)
    excess = scaled * alpha**k / (1 + alpha) - 1
    if (excess < -1e-5).any():
        raise ValueError(
            f"no outputs have a loss as low as {loss} at this alpha and rho: pass the value of "
            "paper.objective, which is on another scale than penex_loss"
        )
    # Rounding must not make a share of 0 out of an excess too small to see.
    excess = excess.clamp(min=torch.finfo(excess.dtype).eps)
    return excess / (k * gamma.neg().logaddexp(gamma.new_zeros(()))).expm1()


class RunningPENEX(nn.Module):
    """`objective`, with the authors' rule for rho: a moving average of each batch's best value.

    rho moves only in training mode, with gradients enabled, on a batch with a finite loss.
    It is saved in `state_dict`, and stays in full precision through any cast. Reentrant
    checkpointing moves it in the backward pass, so in reverse order if several calls share one.
    """

    rho_bits: Tensor

    def __init__(self, alpha: float = 0.1, *, momentum: float = 0.1, ignore_index: int = -100):
        super().__init__()
        _check_positive(alpha=alpha)
        if not 0 < momentum <= 1:
            raise ValueError(f"momentum must be above 0 and at most 1, not {momentum}")
        self.alpha, self.momentum, self.ignore_index = alpha, momentum, ignore_index
        # A float32 stored as an integer, which `.half()` and mixed-precision wrappers leave alone.
        self.register_buffer("rho_bits", torch.zeros((), dtype=torch.int32))

    @property
    def rho(self) -> Tensor:
        """The moving average; 0 until the first training batch."""
        return self.rho_bits.view(torch.float32)

    def forward(self, f: Tensor, target: Tensor) -> Tensor:
        live = class_indices(f, target) != self.ignore_index
        terms = _terms(f.where(live.unsqueeze(1), 0), target * live, self.alpha)
        attraction, penalty = ((term * live).sum() / live.sum().clamp(min=1) for term in terms)

        moves = self.training and not _is_recomputation()
        rho = self._next_rho((self.alpha * attraction / penalty).detach(), moves)
        if moves and torch.is_grad_enabled():
            self.rho.copy_(rho)
        return attraction + _Scale.apply(penalty, rho)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        bits = self.rho_bits
        super()._apply(fn, recurse)
        if self.rho_bits.dtype != bits.dtype:  # `Module.type` casts integers too
            self.rho_bits = bits.to(self.rho_bits.device)
        return self

    def _next_rho(self, estimate: Tensor, moves: bool) -> Tensor:
        previous = self.rho.to(estimate)
        usable = estimate.isfinite() & (estimate > 0)  # 0 means that the penalty overflowed
        estimate = estimate.clamp(*_RHO_RANGE)
        moved = previous.lerp(estimate, self.momentum) if moves else previous
        return torch.where(previous == 0, estimate, moved).where(usable, previous)


class _Scale(torch.autograd.Function):
    """A product that keeps its factor, where checkpointing would recompute it from a later rho."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, factor: Tensor) -> Tensor:
        ctx.factor = factor
        return value * factor

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream * ctx.factor, None


def _terms(f: Tensor, target: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """Each row's `exp(-alpha * f_y)` and `sum_j exp(f_j)`."""
    f = f.to(working_dtype(f))
    return torch.exp(-alpha * at_target(f, target)), f.exp().sum(1)


def _bound_terms(
    gamma: float | Tensor, loss: float | Tensor, alpha: float, rho: float | Tensor
) -> tuple[float, Tensor, Tensor]:
    """`k`, `gamma` and `rho^-k * loss`."""
    _check_positive(alpha=alpha, rho=float(rho))
    k = alpha / (1 + alpha)
    gamma, loss = (torch.as_tensor(each, dtype=torch.float64) for each in (gamma, loss))
    return k, gamma, loss * float(rho) ** -k


def _is_recomputation() -> bool:
    """Whether activation checkpointing is repeating a forward pass that has already moved rho.

    That happens within a backward pass, under saved-tensor hooks. Reentrant checkpointing sets no
    hooks, and its first pass ran without gradients, so moved nothing.
    """
    if torch.compiler.is_compiling() or torch._C._current_graph_task_id() == -1:
        return False
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("raises if any hooks are set"):
            return False
    except RuntimeError:
        return True


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"the published loss needs a finite {name} above 0, not {value}")
