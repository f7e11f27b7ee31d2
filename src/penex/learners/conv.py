"""A small convolutional network, trained from scratch."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.learners.frontends import Pixels
from penex.learners.network import Network, epochs_for
from penex.training.layers import Classifier, centred


@dataclass(frozen=True, kw_only=True)
class Conv(Network):
    frontend: Pixels = field(default_factory=Pixels)
    widths: tuple[int, ...] = (32, 64, 128)
    epochs: int = 40
    batch_size: int = 64
    learning_rate: float = 3e-3
    weight_decay: float = 0.05

    name = "conv"
    prediction_rows = 128
    fit_trials = 4
    compare_trials = 5

    @property
    def title(self) -> str:
        side = self.frontend.side
        return f"a small convolutional network on {side}x{side} pixels, from scratch"

    def sized(self, rows: int, effort: int = 1) -> Self:
        return replace(self, epochs=effort * epochs_for(rows, 24_000, 12, 40))

    def build(self, inputs: int, classes: int, members: int) -> nn.Module:
        return Classifier(_Body(*self.widths), self.widths[-1], classes)


class _Body(nn.Module):
    """Training shifts the images a little. Mirroring them would change a letter's class."""

    def __init__(self, first: int, second: int, third: int) -> None:
        super().__init__()

        def block(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
            convolution = nn.Conv2d(before, after, size, stride, padding=1, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))

        self.layers = nn.Sequential(
            block(3, first, size=4, stride=2),
            block(first, second, stride=2),
            block(second, second),
            nn.MaxPool2d(2),
            block(second, third),
        ).to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        images = centred(pixels)
        if self.training:
            right, down = torch.randint(-2, 3, (2,)).tolist()
            images = F.pad(images, (right, -right, down, -down), mode="replicate")
        return self.layers(images).mean((2, 3))
