"""Parts of networks. A whole one maps a batch to logits of shape (members, rows, classes)."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class StackedMLP(nn.Module):
    """Independent MLPs that start from the same weights and share their dropout masks."""

    def __init__(self, widths: tuple[int, ...], dropout: float, members: int) -> None:
        super().__init__()
        layers = [
            nn.Linear(before, after).requires_grad_(False) for before, after in pairwise(widths)
        ]
        self.weights = nn.ParameterList(layer.weight.T.repeat(members, 1, 1) for layer in layers)
        self.biases = nn.ParameterList(layer.bias.repeat(members, 1, 1) for layer in layers)
        # A plain list, since iterating over a ParameterList costs as much as a small layer.
        self.layers = list(zip(self.weights, self.biases, strict=True))
        self.members, self.dropout = members, dropout

    def forward(self, features: Tensor) -> Tensor:
        *layers, (last_weight, last_bias) = self.layers
        hidden = features.to(last_weight.dtype).expand(self.members, -1, -1)
        for weight, bias in layers:
            hidden = torch.baddbmm(bias, hidden, weight).relu_()
            if self.training and self.dropout:
                hidden = hidden * dropout_mask(hidden[0], self.dropout)
        return torch.baddbmm(last_bias, hidden, last_weight)


class Classifier(nn.Module):
    """A linear head on a body: a stack of one."""

    def __init__(self, body: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(inputs))[None]


def dropout_mask(like: Tensor, share: float) -> Tensor:
    """On a CPU, several times as fast as torch's dropout."""
    return torch.rand_like(like).ge_(share).div_(1 - share)


def centred(pixels: Tensor) -> Tensor:
    """From bytes of shape (rows, side, side, 3) to [-1, 1], with the channels first."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1
