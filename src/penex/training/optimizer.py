"""AdamW for a stack whose members have learning rates of their own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from penex.training.recipe import Recipe


class StackedAdamW:
    """AdamW for `steps` steps, with the recipe's schedule and clipping.

    It calls torch's fused kernel directly: `torch.optim` adds a fifth to a small network's step,
    and seconds of imports to every worker.
    """

    def __init__(self, network: nn.Module, rates: Sequence[float], recipe: Recipe, steps: int):
        self.parameters = list(network.parameters())
        self.recipe, self.steps, self.taken = recipe, steps, 0
        self.means = [torch.zeros_like(each) for each in self.parameters]
        self.squares = [torch.zeros_like(each) for each in self.parameters]
        self.rates: float | Tensor = rates[0]
        if len(set(rates)) > 1:
            self.rates = self.parameters[0].new_tensor(rates).view(-1, 1, 1)

    @torch.no_grad()
    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        if self.recipe.clip:
            norm = nn.utils.get_total_norm(gradients)
            torch._foreach_mul_(gradients, (self.recipe.clip / norm).clamp(max=1))
        rates = self.rates
        if self.recipe.cosine:
            warm_up = min(1, (self.taken + 1) / (0.05 * self.steps))
            rates = self.rates * (warm_up * (1 + math.cos(math.pi * self.taken / self.steps)) / 2)
        self.taken += 1
        if not isinstance(rates, Tensor):
            self._adamw(self.parameters, gradients, rates)
            return
        # The kernel takes one rate. So find the step at a rate of 1, and scale it for each member.
        moved = [parameter.clone() for parameter in self.parameters]
        self._adamw(moved, gradients, 1.0)
        for parameter, end in zip(self.parameters, moved, strict=True):
            parameter.lerp_(end, rates)

    def _adamw(
        self, parameters: Sequence[Tensor], gradients: Sequence[Tensor], rate: float
    ) -> None:
        # The kernel pairs entries by their place in memory.
        gradients = [
            gradient
            if gradient.stride() == like.stride()
            else torch.empty_like(like).copy_(gradient)
            for gradient, like in zip(gradients, parameters, strict=True)
        ]
        counts = [parameters[0].new_full((), self.taken)] * len(parameters)
        torch._fused_adamw_(
            list(parameters), gradients, self.means, self.squares, [], counts,
            lr=rate, beta1=0.9, beta2=self.recipe.beta2, eps=1e-8,
            weight_decay=self.recipe.weight_decay, amsgrad=False, maximize=False,
        )  # fmt: skip
