"""The losses that PENEX is compared with.

Each takes logits of shape (N, C, ...), class indices of shape (N, ...) and a `reduction`.
`EarlyLearning` keeps state for each row, and so is a module.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.loss.rule import check_options
from penex.loss.targets import at_target, class_indices, working_dtype


def cross_entropy(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`-log p_y`."""
    return label_smoothing(input, target, 0.0, reduction=reduction)


def label_smoothing(
    input: Tensor, target: Tensor, smoothing: float = 0.1, *, reduction: str = "mean"
) -> Tensor:
    """Cross-entropy against a target with the share `smoothing` spread over all classes."""
    input, target = input.to(working_dtype(input)), class_indices(input, target)
    return F.cross_entropy(input, target, label_smoothing=smoothing, reduction=reduction)


def confidence_penalty(
    input: Tensor, target: Tensor, strength: float = 0.25, *, reduction: str = "mean"
) -> Tensor:
    """`-log p_y - strength * entropy(p)` (Pereyra et al. 2017)."""
    log_p = _log_softmax(input)
    entropy = -(log_p.exp() * log_p.clamp(min=-1e3)).sum(1)  # a masked class adds 0
    return _reduce(-at_target(log_p, target) - strength * entropy, reduction)


def focal(input: Tensor, target: Tensor, gamma: float = 2.0, *, reduction: str = "mean") -> Tensor:
    """`-(1 - p_y)^gamma * log p_y` (Lin et al. 2017)."""
    log_p = at_target(_log_softmax(input), target)
    doubt = (-log_p.expm1()).clamp(min=1e-30)  # at 0, the slope is infinite for gamma below 1
    return _reduce(-(doubt**gamma) * log_p, reduction)


def generalized_cross_entropy(
    input: Tensor, target: Tensor, q: float = 0.7, *, reduction: str = "mean"
) -> Tensor:
    """`(1 - p_y^q) / q` (Zhang and Sabuncu 2018), which is cross-entropy at `q = 0`."""
    log_p = at_target(_log_softmax(input), target)
    return _reduce((q * log_p).expm1() / -q if q else -log_p, reduction)


def zero_sum_exponential(
    input: Tensor, target: Tensor, alpha: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """`exp(-alpha * f_y)`, where `f` is `input` centred so that each row sums to 0.

    This is multiclass AdaBoost's loss. Its probabilities are `softmax(alpha * input)`.
    """
    input = input.to(working_dtype(input))
    return _reduce(torch.exp(-alpha * (at_target(input, target) - input.mean(1))), reduction)


class EarlyLearning(nn.Module):
    """Early-learning regularisation (Liu et al. 2020): `-log p_y + strength * log(1 - t . p)`.

    Each of the training set's `rows` keeps `t`, a moving average of its own probabilities with
    `momentum` on the past. It holds the model to what it predicted before memorising wrong labels.

    Example:
        >>> loss = EarlyLearning(rows=100, classes=2)
        >>> loss(torch.zeros(2, 2), torch.tensor([0, 1]), rows=torch.tensor([17, 4]))
        tensor(0.2056)
    """

    averages: Tensor

    def __init__(self, rows: int, classes: int, strength: float = 3.0, momentum: float = 0.7):
        super().__init__()
        self.strength, self.momentum = strength, momentum
        self.register_buffer("averages", torch.zeros(rows, classes))

    def forward(self, input: Tensor, target: Tensor, rows: Tensor) -> Tensor:
        """The mean, for logits of shape (N, C). `rows` are their places in the training set."""
        log_p = _log_softmax(input)
        p = log_p.exp().clamp(1e-4, 1 - 1e-4)  # cuts the gradient, or training would diverge
        averages = self.averages[rows].to(p)
        if self.training:
            averages = (p / p.sum(1, keepdim=True)).detach().lerp(averages, self.momentum)
            self.averages[rows] = averages.to(self.averages)
        return F.nll_loss(log_p, target) + self.strength * (-averages * p).sum(1).log1p().mean()


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(1, dtype=working_dtype(logits))


def _reduce(values: Tensor, reduction: str) -> Tensor:
    check_options(reduction=reduction)
    return values if reduction == "none" else getattr(values, reduction)()
