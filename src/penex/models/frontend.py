"""What happens to inputs before any training: the part of a model that no split can change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from penex.errors import InputError
from penex.training import recipes
from penex.training.recipes import Recipe

if TYPE_CHECKING:
    from penex.data import Dataset
    from penex.training.backbones import ImageBackbone, TextBackbone

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CONV_SIDE = 32
_TOKENS_A_BATCH = 2048
_IMAGES_A_BATCH = 16


@dataclass(frozen=True)
class Frontend:
    """Turns images into pixels and texts into tokens, and those into features if `frozen`."""

    name: str | None = None
    backbone: TextBackbone | ImageBackbone | None = None
    frozen: bool = False
    side: int = CONV_SIDE  # of the images, without a backbone

    @classmethod
    def choose(cls, dataset: Dataset, name: str | None, fine_tune: bool) -> Frontend:
        if dataset.kind == "table" and (name or fine_tune):
            raise InputError(
                "--model and --fine-tune are for images and text; name a text column with --text."
            )
        if dataset.kind == "text":
            name = name or TEXT_ENCODER
        if name is None:
            if fine_tune:
                raise InputError("--fine-tune needs a --model, such as microsoft/resnet-18.")
            return cls()
        from penex.training.backbones import load_backbone  # needs transformers

        backbone = load_backbone(name)
        if backbone.kind != dataset.kind:
            raise InputError(
                f"{name} is a model for {backbone.kind}, and the data is {dataset.kind}."
            )
        return cls(name, backbone, frozen=not fine_tune)

    def network(self, kind: str) -> str:
        return "mlp" if kind == "table" or self.frozen else "pretrained" if self.name else "conv"

    def recipe(self, kind: str, rows: int, effort: int = 1) -> Recipe:
        if self.network(kind) == "mlp":
            return (recipes.head if self.frozen else recipes.mlp)(rows, effort)
        return recipes.fine_tuning(rows, self.name) if self.name else recipes.conv(rows, effort)

    def describe(self, recipe: Recipe) -> str:
        if recipe.network == "pretrained":
            return f"{self.name}, fine-tuned"
        if recipe.network == "conv":
            return f"a small convolutional network on {CONV_SIDE}x{CONV_SIDE} pixels, from scratch"
        mlp = f"an MLP with hidden layers of {' and '.join(map(str, recipe.widths))} units"
        return f"{mlp}, on frozen features of {self.name}" if self.frozen else mlp

    def features(self, inputs: Any, rows: NDArray[np.int64], device: torch.device) -> NDArray[Any]:
        """For some rows of `Images` or of an array of texts."""
        backbone: Any = self.backbone
        if backbone is None:
            return inputs.read(rows, self.side)
        if backbone.kind == "text":
            raw = backbone.tokenize(inputs[rows].tolist())
            batches = _by_length((raw >= 0).sum(1))
        else:
            raw = inputs.read(rows, backbone.side)
            batches = np.array_split(np.arange(len(rows)), -(-len(rows) // _IMAGES_A_BATCH))
        if not self.frozen:
            return raw
        features = np.empty((len(rows), backbone.width), np.float32)
        backbone.to(device).eval()
        with torch.no_grad():
            for batch in batches:
                features[batch] = backbone(torch.from_numpy(raw[batch]).to(device)).cpu().numpy()
        return features


def _by_length(lengths: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """Batches of texts of like length, which waste little on padding."""
    order = np.argsort(lengths, kind="stable")
    batch = (lengths[order].cumsum() - 1) // _TOKENS_A_BATCH
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1)
