"""Networks that map a batch to logits of shape (members, rows, classes)."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.training.recipes import PublishedRecipe, Recipe

Weights = dict[str, Tensor]


def build(recipe: Recipe, inputs: int, classes: int, members: int = 1) -> nn.Module:
    """A fresh network. `inputs` and `members` are for the MLP, the only one that stacks."""
    if recipe.network == "mlp":
        return StackedMLP((inputs, *recipe.widths, classes), recipe.dropout, members)
    if recipe.network == "conv":
        return Classifier(ConvNet(recipe.widths), recipe.widths[-1], classes)
    if recipe.network == "paper":
        assert isinstance(recipe, PublishedRecipe)
        return Classifier(PaperNet(recipe), recipe.widths[-1], classes)
    from penex.training.backbones import load_backbone  # needs transformers

    assert recipe.backbone is not None
    backbone = load_backbone(recipe.backbone)
    return Classifier(backbone, backbone.width, classes)


class StackedMLP(nn.Module):
    """Independent MLPs that start from the same weights and share their dropout masks."""

    def __init__(self, widths: tuple[int, ...], dropout: float, members: int) -> None:
        super().__init__()
        layers = [
            nn.Linear(before, after).requires_grad_(False) for before, after in pairwise(widths)
        ]
        self.weights = nn.ParameterList(layer.weight.T.repeat(members, 1, 1) for layer in layers)
        self.biases = nn.ParameterList(layer.bias.repeat(members, 1, 1) for layer in layers)
        self.members, self.dropout = members, dropout

    def forward(self, features: Tensor) -> Tensor:
        # A ParameterList's own iterator costs as much as a small layer.
        weights: Any = self.weights._parameters.values()
        biases: Any = self.biases._parameters.values()
        *layers, (last_weight, last_bias) = zip(weights, biases, strict=True)
        hidden = features.to(last_weight.dtype).expand(self.members, -1, -1)
        for weight, bias in layers:
            hidden = torch.baddbmm(bias, hidden, weight).relu_()
            if self.training and self.dropout:
                hidden = hidden * _dropout_mask(hidden[0], self.dropout)
        return torch.baddbmm(last_bias, hidden, last_weight)


class Classifier(nn.Module):
    """A linear head on a body: a stack of one."""

    def __init__(self, body: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.body, self.head = body, nn.Linear(width, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(inputs))[None]


class ConvNet(nn.Module):
    """Features of small RGB images, given as bytes of shape (rows, side, side, 3).

    Training shifts the images a little. It never mirrors them, which would change a letter's class.
    """

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()

        def block(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
            convolution = nn.Conv2d(before, after, size, stride, padding=1, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))

        first, second, third = widths
        self.layers = nn.Sequential(
            block(3, first, size=4, stride=2),
            block(first, second, stride=2),
            block(second, second),
            nn.MaxPool2d(2),
            block(second, third),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> Tensor:
        images = _centred(pixels)
        if self.training:
            right, down = torch.randint(-2, 3, (2,)).tolist()
            images = F.pad(images, (right, -right, down, -down), mode="replicate")
        return self.layers(images).mean((2, 3))


class PaperNet(nn.Module):
    """The paper's three convolutions and hidden layer, on bytes of shape (rows, side, side, 3).

    A CPU with bfloat16 instructions multiplies in that type, which nearly halves a step.
    """

    def __init__(self, recipe: PublishedRecipe) -> None:
        super().__init__()
        *channels, width = recipe.widths
        self.convolutions: Any = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1) for before, after in pairwise([3, *channels])
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        inputs = channels[-1] * (recipe.side >> len(channels)) ** 2
        self.hidden = nn.Linear(inputs, width)
        self.dropout = recipe.dropout
        self.mixed = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def forward(self, pixels: Tensor) -> Tensor:
        images = _centred(pixels)
        with torch.autocast("cpu", enabled=self.mixed):
            for convolution in self.convolutions:
                images = F.max_pool2d(convolution(images), 2).relu_()
            features = images.permute(0, 2, 3, 1).flatten(1)
            if self.training:
                features = features * _dropout_mask(features, self.dropout)
            return self.hidden(features).relu_().to(self.hidden.weight.dtype)


def _dropout_mask(like: Tensor, share: float) -> Tensor:
    """On a CPU, several times as fast as torch's dropout."""
    return torch.rand_like(like).ge_(share).div_(1 - share)


def _centred(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def member_weights(network: nn.Module, member: int, members: int) -> Weights:
    """A copy of one member's weights, which loads into a stack of one."""
    return {
        name: (tensor[member : member + 1] if members > 1 else tensor).to(
            "cpu", copy=True, memory_format=torch.contiguous_format
        )
        for name, tensor in network.state_dict().items()
    }
