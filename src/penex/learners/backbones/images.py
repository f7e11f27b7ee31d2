"""Image encoders, with their own preprocessing and the features that their own classifiers read."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from penex.data.images.pixels import in_runs
from penex.learners.backbones.base import Backbone, Contract
from penex.training.examples import Rows

_IMAGES_A_BATCH = 16
_WIDEST = 20  # the largest aspect ratio; a processor would enlarge a sliver until memory ran out
_CLASS_AND_MEAN = ("dinov2", "dinov2_with_registers")


class ImageBackbone(Backbone):
    kind, rows_at_once = "images", 64

    def __init__(self, model: Any, processor: Any, contract: Contract, side: int | None) -> None:
        """`side` replaces the network's own resolution, if it takes any, as DINOv2 does."""
        super().__init__(model, processor, contract)
        self.processor, self.sizes = processor, _sizes_for(processor, side) if side else {}
        if hasattr(self.model.config, "mask_ratio"):  # a masked autoencoder hides most patches
            self.model.config.mask_ratio = 0.0
        blank = self._pixels(Image.new("RGB", (64, 64)))
        self.side = blank.shape[-1]
        self.keeps_aspect = self._pixels(Image.new("RGB", (128, 64))).shape != blank.shape
        with torch.no_grad():
            self.width = self(torch.from_numpy(blank[None])).shape[1]

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[Any]:
        def pixels(row: int) -> NDArray[Any]:
            image = inputs.open(row, 2 * self.side)  # the processor may resize to more, and crop
            # A batch needs one shape.
            longest = min(image.size) * (1 if self.keeps_aspect else _WIDEST)
            return self._pixels(image.resize([min(each, longest) for each in image.size]))

        return np.stack(list(in_runs(pixels, rows.tolist())))

    def batches(self, prepared: NDArray[Any]) -> list[Rows]:
        return np.array_split(np.arange(len(prepared)), -(-len(prepared) // _IMAGES_A_BATCH))

    def forward(self, pixels: Tensor) -> Tensor:
        config, options = self.model.config, {}
        if config.model_type == "vit_mae":  # it shuffles the patches by this, or else at random
            patches = self.model.embeddings.patch_embeddings.num_patches
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        output = self.model(pixel_values=pixels.float(), **options)
        states, pooled = output.last_hidden_state, output.get("pooler_output")
        if config.model_type in _CLASS_AND_MEAN:
            patches = states[:, 1 + getattr(config, "num_register_tokens", 0) :]
            return torch.cat([states[:, 0], patches.mean(1)], 1)
        # ViT's dense pooler is not what its classifier reads, and is often left untrained.
        if pooled is not None and not hasattr(getattr(self.model, "pooler", None), "dense"):
            return pooled.flatten(1)
        if (token := output.get("cls_token_value")) is not None:
            return token.flatten(1)
        if states.ndim == 4:
            return states.mean((2, 3))
        has_class_token = any("cls_token" in name for name, _ in self.model.named_parameters())
        return states[:, 0] if has_class_token else states.mean(1)

    def _pixels(self, image: Image.Image) -> NDArray[Any]:
        return self.processor(image, return_tensors="pt", **self.sizes)["pixel_values"][0].numpy()


class Format1ImageBackbone(Backbone):
    """For models saved in format 1, which stretched every image and took the mean token."""

    kind, rows_at_once = "images", 64
    batches = ImageBackbone.batches

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor, {})
        if timm := getattr(processor, "data_config", None):
            self.mean, self.std, self.side = timm["mean"], timm["std"], timm["input_size"][-1]
        else:
            self.mean, self.std = processor.image_mean, processor.image_std
            size = getattr(processor, "crop_size", None) or processor.size
            self.side = size.get("height") or size["shortest_edge"]
        with torch.no_grad():
            self.width = self(torch.zeros(1, self.side, self.side, 3)).shape[1]

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[np.uint8]:
        return inputs.read(rows, self.side)

    def forward(self, pixels: Tensor) -> Tensor:
        mean, std = 255 * torch.tensor([self.mean, self.std], device=pixels.device)
        output = self.model(pixel_values=((pixels - mean) / std).permute(0, 3, 1, 2))
        states = output.last_hidden_state
        return states.mean(1) if states.ndim == 3 else output.pooler_output.flatten(1)


def _sizes_for(processor: Any, side: int) -> dict[str, Any]:
    """The processor's resize and crop, scaled alike."""
    scale = side / processor.crop_size["height"]
    size = {name: round(scale * value) for name, value in dict(processor.size).items() if value}
    return {"size": size, "crop_size": {"height": side, "width": side}}
