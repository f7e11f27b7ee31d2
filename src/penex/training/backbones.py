"""Pretrained encoders from Hugging Face and timm, as networks from a batch to features."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from penex.errors import InputError, needs_extra

with needs_extra("hf", "A pretrained model"):
    import transformers
    from huggingface_hub import try_to_load_from_cache

MOST_TOKENS = 256
_PADDING = -1


class Backbone(nn.Module):
    kind: str
    width: int

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def save(self, folder: Path) -> None:
        with _quietly():
            self.model.save_pretrained(folder)
            self.processor.save_pretrained(folder)


class TextBackbone(Backbone):
    """The mean of the last layer's token vectors."""

    kind = "text"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(
            model.get_encoder() if model.config.is_encoder_decoder else model, tokenizer
        )
        self.width = model.config.hidden_size
        positions = getattr(model.config, "max_position_embeddings", MOST_TOKENS)
        self.length = min(MOST_TOKENS, tokenizer.model_max_length, positions)

    def tokenize(self, texts: list[str]) -> NDArray[np.int32]:
        """Token numbers of shape (texts, length), padded with a negative number."""
        tokens = np.full((len(texts), self.length), _PADDING, np.int32)
        beginnings = [text[: 20 * self.length] for text in texts]  # far more than is kept
        encoded = self.processor(beginnings, truncation=True, max_length=self.length)
        for row, numbers in zip(tokens, encoded["input_ids"], strict=True):
            row[: len(numbers) or 1] = numbers or 0
        return tokens

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, : int((tokens != _PADDING).sum(1).max())].long()
        mask = tokens != _PADDING
        states = self.model(input_ids=tokens * mask, attention_mask=mask.long()).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class ImageBackbone(Backbone):
    """The pooled features of a convolutional network, or a transformer's mean token."""

    kind = "images"
    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor)
        if timm := getattr(processor, "data_config", None):
            mean, std, self.side = timm["mean"], timm["std"], timm["input_size"][-1]
        else:
            mean, std = processor.image_mean, processor.image_std
            size = getattr(processor, "crop_size", None) or processor.size
            self.side = size.get("height") or size["shortest_edge"]
        for name, values in [("mean", mean), ("std", std)]:
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)
        with torch.no_grad():
            self.width = self(torch.zeros(1, self.side, self.side, 3)).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=(pixels.permute(0, 3, 1, 2) - self.mean) / self.std)
        states = output.last_hidden_state
        # A vision transformer's pooler is often absent from its checkpoint, and so random.
        return states.mean(1) if states.ndim == 3 else output.pooler_output.flatten(1)


def load_backbone(name: str) -> TextBackbone | ImageBackbone:
    """Load by Hugging Face name or folder, from safetensors only, and run none of its own code."""
    if not Path(name).is_dir():
        _announce_download(name)
    try:
        with _quietly():
            return _load(name)
    except Exception as error:  # the hub, the network and each kind of model raise their own
        cause = re.split(r"\. |\n", str(error).strip())[0].rstrip(".")
        remedy = (
            "install it"
            if isinstance(error, ImportError)
            else "--model takes a Hugging Face name, timm/NAME or a folder"
        )
        raise InputError(f"Could not load the model {name}: {cause}; {remedy}.") from error


def _load(name: str) -> TextBackbone | ImageBackbone:
    options: dict[str, Any] = {"trust_remote_code": False}
    model = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, dtype=torch.float32, **options
    )
    if model.main_input_name == "pixel_values":
        processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
        return ImageBackbone(model, processor)
    return TextBackbone(model, transformers.AutoTokenizer.from_pretrained(name, **options))


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Transformers' remarks, such as on the weights of the head that we discard."""
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def _announce_download(name: str) -> None:
    try:
        cached = isinstance(try_to_load_from_cache(name, "config.json"), str)
    except ValueError:
        raise InputError(f"--model {name} is neither a folder nor a Hugging Face name.") from None
    if not cached:
        logging.getLogger("penex").warning("Downloading %s from huggingface.co.", name)
