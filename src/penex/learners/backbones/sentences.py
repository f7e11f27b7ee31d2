"""Reads the configuration that Sentence Transformers keeps beside a text encoder."""

import json
import re
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor
from transformers.utils.hub import cached_file

from penex.learners.backbones.base import Contract
from penex.learners.backbones.text import ACTIVATIONS

# E5 was trained with this prompt, which only its model card states.
_E5, _E5_PROMPT = re.compile(r"(^|[-/])e5-(small|base|large)(?!.*instruct)"), "query: "
# Older files have a flag for each mode. Their features are joined in this order.
_POOLING_FLAGS = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}


def read_contract(name: str) -> tuple[Contract, dict[str, Tensor]]:
    """How the encoder is meant to be used, and the weights of `TextBackbone.dense`."""
    modules = _read(name, "modules.json")
    settings = _read(name, "sentence_bert_config.json") if modules else {}
    contract: Contract = {
        "prompt": _prompt(
            name, _read(name, "config_sentence_transformers.json") if modules else {}
        ),
        "tokens": settings.get("max_seq_length"),
        "lower_case": settings.get("do_lower_case", False),
        "dense": [],
    }
    weights: dict[str, Tensor] = {}
    for module in modules:
        folder, kind = module["path"], module["type"].rpartition(".")[2]
        if kind == "Pooling":
            pooling = _read(name, f"{folder}/config.json", needed=True)
            contract["pooling"] = _pooling_modes(pooling)
            contract["pools_prompt"] = pooling.get("include_prompt", True)
        elif kind == "Dense" and "pooling" in contract and "normalise" not in contract:
            saved = load_file(str(cached_file(name, f"{folder}/model.safetensors")))
            prefix = f"{len(contract['dense'])}.0"
            weights |= {key.replace("linear", prefix): value for key, value in saved.items()}
            contract["dense"].append(_dense(_read(name, f"{folder}/config.json", needed=True)))
        elif kind == "Normalize":
            contract["normalise"] = True
        elif kind != "Transformer":
            raise ValueError(f"its {kind} module is not supported")
    return contract, weights


def _prompt(name: str, config: dict[str, Any]) -> str:
    prompts = {task.lower(): prompt for task, prompt in (config.get("prompts") or {}).items()}
    default = prompts.get(str(config.get("default_prompt_name")).lower())
    is_e5 = _E5.search(Path(name).name.lower())
    return prompts.get("classification") or default or (_E5_PROMPT if is_e5 else "")


def _pooling_modes(config: dict[str, Any]) -> list[str]:
    flagged = [mode for mode, flag in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")]
    modes = config.get("pooling_mode") or flagged or "mean"
    return [modes] if isinstance(modes, str) else modes


def _dense(config: dict[str, Any]) -> dict[str, Any]:
    activation = config["activation_function"].rpartition(".")[2]
    if activation not in ACTIVATIONS or config.get("use_residual"):
        raise ValueError("its kind of Dense module is not supported")
    sizes = {"inputs": config["in_features"], "outputs": config["out_features"]}
    return sizes | {"bias": config.get("bias", True), "activation": activation}


def _read(name: str, file: str, needed: bool = False) -> Any:
    path = cached_file(name, file, _raise_exceptions_for_missing_entries=needed)
    return json.loads(Path(path).read_bytes()) if path else {}
