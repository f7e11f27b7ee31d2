"""Pretrained encoders from Hugging Face and timm, as networks from a batch to features."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from penex.data.files import reason
from penex.errors import InputError, needs_extra
from penex.storage import checksums, digest
from penex.training.examples import Rows

with needs_extra("hf", "A pretrained model"):
    import transformers
    from huggingface_hub import try_to_load_from_cache
    from safetensors.torch import load_model

_PADDING = -1
_TOKENS_A_BATCH = 2048
_IMAGES_A_BATCH = 16
_UNUSED_WEIGHTS = re.compile(r"(^|\.)(pooler|decoder)\.|mask_token|num_batches_tracked")


class Backbone(nn.Module):
    kind: str
    width: int
    rows_at_once: int

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__()
        # Only an encoder runs, but Transformers reads back only the whole model. The tuple keeps
        # the decoder out of this module's parameters.
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.parts = model, processor

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[Any]:
        """What `forward` takes, for some rows of `Dataset.inputs`."""
        raise NotImplementedError

    def batches(self, prepared: NDArray[Any]) -> list[Rows]:
        return np.array_split(np.arange(len(prepared)), -(-len(prepared) // _IMAGES_A_BATCH))

    @torch.no_grad()
    def embed(self, prepared: NDArray[Any], device: str) -> NDArray[np.float32]:
        features = np.empty((len(prepared), self.width), np.float32)
        self.to(device).eval()
        for batch in self.batches(prepared):
            features[batch] = self(torch.from_numpy(prepared[batch]).to(device)).cpu().numpy()
        return features

    def save(self, folder: Path) -> None:
        try:
            with _quietly():
                for part in self.parts:
                    part.save_pretrained(folder)
        except Exception as error:  # the writers in Rust report a full disk their own way
            raise OSError(getattr(error, "errno", None), reason(error)) from error


class TextBackbone(Backbone):
    """The mean of the last layer's token vectors."""

    kind, rows_at_once = "text", 512

    def __init__(self, model: Any, tokenizer: Any, tokens: int) -> None:
        super().__init__(model, tokenizer)
        self.tokenizer, self.width = tokenizer, model.config.hidden_size
        positions = getattr(model.config, "max_position_embeddings", tokens)
        self.length = min(tokens, tokenizer.model_max_length, positions)

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[np.int32]:
        """Token numbers of shape (texts, length), padded with a negative number."""
        tokens = np.full((len(rows), self.length), _PADDING, np.int32)
        beginnings = [text[: 20 * self.length] for text in inputs[rows]]  # far more than is kept
        encoded = self.tokenizer(beginnings, truncation=True, max_length=self.length)
        for row, numbers in zip(tokens, encoded["input_ids"], strict=True):
            row[: len(numbers) or 1] = numbers or 0
        return tokens

    def batches(self, prepared: NDArray[Any]) -> list[Rows]:
        """Texts of like length, which waste little on padding."""
        lengths = (prepared != _PADDING).sum(1)
        order = np.argsort(lengths, kind="stable")
        batch = (lengths[order].cumsum() - 1) // _TOKENS_A_BATCH
        return np.split(order, np.flatnonzero(np.diff(batch)) + 1)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, : int((tokens != _PADDING).sum(1).max())].long()
        mask = tokens != _PADDING
        states = self.model(input_ids=tokens * mask, attention_mask=mask.long()).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class ImageBackbone(Backbone):
    """The pooled features of a convolutional network, or a transformer's mean token."""

    kind, rows_at_once = "images", 64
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

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[np.uint8]:
        return inputs.read(rows, self.side)

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=(pixels.permute(0, 3, 1, 2) - self.mean) / self.std)
        states = output.last_hidden_state
        # A vision transformer's pooler is often absent from its checkpoint, and so random.
        return states.mean(1) if states.ndim == 3 else output.pooler_output.flatten(1)


def load(name: str, tokens: int) -> Backbone:
    """Load by Hugging Face name or folder, from safetensors only, and run none of its own code."""
    if not Path(name).is_dir() and not _cached_config(name):
        logging.getLogger("penex").warning("Downloading %s from huggingface.co.", name)
    try:
        return _load(name, tokens)
    except Exception as error:  # the hub, the network and each kind of model raise their own
        cause = re.split(r"\. |\n", str(error).strip())[0].rstrip(".")
        remedy = (
            "install it"
            if isinstance(error, ImportError)
            else "`model` takes a Hugging Face name, timm/NAME or a folder, with safetensors"
        )
        raise InputError(f"Could not load the model {name}: {cause}; {remedy}.") from error


def load_copy(folder: Path, tokens: int) -> Backbone:
    """Load a saved model's own copy, and nothing from elsewhere."""
    # Transformers would take a missing folder for a name, and follow an adapter or an index of
    # shards to wherever it points.
    pointers = [*folder.glob("adapter_config.json"), *folder.glob("*.index.json")]
    if pointers or not (folder / "config.json").is_file():
        raise ValueError(f"{folder.name} does not hold a whole pretrained network")
    return _load(str(folder), tokens, local_files_only=True)


def revision(name: str) -> str:
    """The hub's commit, or a digest of a folder's files."""
    if Path(name).is_dir():
        return digest(checksums(Path(name), [path.name for path in Path(name).iterdir()]))
    return Path(_cached_config(name) or "").parent.name


def _load(name: str, tokens: int, **options: Any) -> Backbone:
    options["trust_remote_code"] = False
    # Or Transformers asks the hub to convert a repository that has only pickled weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    with _quietly(), torch.random.fork_rng([]):
        model, report = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
        )
        missing = sorted(key for key in report["missing_keys"] if not _UNUSED_WEIGHTS.search(key))
        if missing and model.config.is_encoder_decoder and "local_files_only" in options:
            # Format 1 stored the encoder alone, under names that the whole model does not know.
            load_model(model.get_encoder(), Path(name, "model.safetensors"))
        elif missing:
            raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
        if model.main_input_name == "pixel_values":
            processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
            return ImageBackbone(model, processor)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        return TextBackbone(model, tokenizer, tokens)


def _cached_config(name: str) -> str | None:
    try:
        path = try_to_load_from_cache(name, "config.json")
    except ValueError:
        raise InputError(f"`model` {name} is neither a folder nor a Hugging Face name.") from None
    return path if isinstance(path, str) else None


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
