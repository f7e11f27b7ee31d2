"""Loads a network by name, from a folder, or from a saved model."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import is_offline_mode, try_to_load_from_cache
from safetensors.torch import load_model

from penex.errors import InputError
from penex.learners.backbones.base import CONTRACT_FILE, Backbone, Contract, quietly
from penex.learners.backbones.images import Format1ImageBackbone, ImageBackbone
from penex.learners.backbones.sentences import read_contract
from penex.learners.backbones.text import DENSE_FILE, TextBackbone
from penex.storage import checksums, digest

_UNUSED_WEIGHTS = re.compile(r"(^|\.)(pooler|decoder)\.|mask_token|num_batches_tracked")


def load(name: str, tokens: int, side: int | None) -> Backbone:
    """Load by Hugging Face name or folder, from safetensors only, and run none of its own code."""
    if not (Path(name).is_dir() or _cached_config(name) or is_offline_mode()):
        logging.getLogger("penex").warning("Downloading %s from huggingface.co.", name)
    try:
        if Path(name, CONTRACT_FILE).is_file():
            return load_copy(Path(name), tokens, side)
        with quietly(), torch.random.fork_rng([]):
            model, processor = _load_parts(name)
            contract: Contract = {"revision": _revision(name)}
            if _reads_images(model):
                return ImageBackbone(model, processor, contract, side)
            own, weights = read_contract(name)
            backbone = TextBackbone(model, processor, contract | own, tokens)
            backbone.dense.load_state_dict(weights)
            return backbone
    except Exception as error:  # the hub, the network and each kind of model raise their own
        cause = re.split(r"\. |\n", str(error).strip())[0].rstrip(".")
        remedy = "`model` takes a Hugging Face name, timm/NAME or a folder, with safetensors"
        if isinstance(error, ImportError):
            remedy = "install it"
        elif "connect" in cause:
            cause, remedy = "huggingface.co cannot be reached", "go online once, or name a folder"
        raise InputError(f"Could not load the model {name}: {cause}; {remedy}.") from error


def load_copy(folder: Path, tokens: int, side: int | None) -> Backbone:
    """Load a saved model's own copy, and nothing from elsewhere."""
    # Transformers would take a missing folder for a name, and follow an adapter or an index of
    # shards to wherever it points.
    pointers = [*folder.glob("adapter_config.json"), *folder.glob("*.index.json")]
    if pointers or not (folder / "config.json").is_file():
        raise ValueError(f"{folder.name} does not hold a whole pretrained network")
    file = folder / CONTRACT_FILE
    contract = json.loads(file.read_bytes()) if file.exists() else {}
    with quietly(), torch.random.fork_rng([]):
        model, processor = _load_parts(str(folder), local_files_only=True)
        if _reads_images(model) and not contract:
            return Format1ImageBackbone(model, processor)
        if _reads_images(model):
            return ImageBackbone(model, processor, contract, side)
        backbone = TextBackbone(model, processor, contract, tokens)
    if len(backbone.dense):
        load_model(backbone.dense, folder / DENSE_FILE)
    return backbone


def _load_parts(name: str, **options: Any) -> tuple[Any, Any]:
    """The model, and its image processor or tokenizer."""
    options["trust_remote_code"] = False
    # Or Transformers asks the hub to convert a repository that has only pickled weights.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    model, report = transformers.AutoModel.from_pretrained(
        name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
    )
    missing = sorted(key for key in report["missing_keys"] if not _UNUSED_WEIGHTS.search(key))
    if missing and model.config.is_encoder_decoder and "local_files_only" in options:
        # Format 1 stored the encoder alone, under names that the whole model does not know.
        load_model(model.get_encoder(), Path(name, "model.safetensors"))
    elif missing:
        raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    if not _reads_images(model):
        return model, transformers.AutoTokenizer.from_pretrained(name, **options)
    # Pillow's backend gives the same pixels whether or not torchvision is installed.
    return model, transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **options)


def _reads_images(model: Any) -> bool:
    return model.main_input_name == "pixel_values" or hasattr(model, "vision_model")


def _revision(name: str) -> str:
    """The hub's commit, or a digest of a folder's files and of its modules' files."""
    if (folder := Path(name)).is_dir():
        files = [*folder.iterdir(), *folder.glob("[0-9]_*/*")]
        return digest(checksums(folder, [file.relative_to(folder).as_posix() for file in files]))
    return Path(_cached_config(name) or "").parent.name


def _cached_config(name: str) -> str | None:
    try:
        path = try_to_load_from_cache(name, "config.json")
    except ValueError:
        raise InputError(f"`model` {name} is neither a folder nor a Hugging Face name.") from None
    return path if isinstance(path, str) else None
