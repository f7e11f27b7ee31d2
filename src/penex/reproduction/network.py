"""The paper's network for images."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.learners.frontends import Pixels
from penex.learners.network import Network
from penex.loss.kernels.products import CPU_FEATURES
from penex.training.layers import Classifier, centred, dropout_mask


@dataclass(frozen=True, kw_only=True)
class PaperNet(Network):
    frontend: Pixels = field(default_factory=Pixels)
    widths: tuple[int, ...] = (32, 64, 128, 256)  # three convolutions and a hidden layer
    dropout: float = 0.5

    name, title = "paper", "the paper's convolutional network"
    prediction_rows = 64

    @property
    def needs_all_cores(self) -> bool:
        return self.epochs >= 100  # such a fit takes hours on one core

    def build(self, inputs: int, classes: int, members: int) -> nn.Module:
        body = _Body(self.widths, self.frontend.side, self.dropout)
        return Classifier(body, self.widths[-1], classes)


class _Body(nn.Module):
    """A CPU with bfloat16 instructions multiplies in that type, which nearly halves a step."""

    def __init__(self, widths: tuple[int, ...], side: int, dropout: float) -> None:
        super().__init__()
        *channels, width = widths
        self.convolutions: Any = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1) for before, after in pairwise([3, *channels])
        ).to(memory_format=torch.channels_last)
        self.hidden = nn.Linear(channels[-1] * (side >> len(channels)) ** 2, width)
        self.dropout = dropout
        self.mixed = bool(CPU_FEATURES.get("avx512_bf16"))

    def forward(self, pixels: Tensor) -> Tensor:
        images = centred(pixels)
        with torch.autocast("cpu", enabled=self.mixed):
            for convolution in self.convolutions:
                images = F.max_pool2d(convolution(images), 2).relu_()
            features = images.permute(0, 2, 3, 1).flatten(1)
            if self.training:
                features = features * dropout_mask(features, self.dropout)
            return self.hidden(features).relu_().to(self.hidden.weight.dtype)
