"""Text encoders, with the prompt, pooling and later layers that their makers gave them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_model
from torch import Tensor, nn

from penex.learners.backbones.base import Backbone, Contract
from penex.training.examples import Rows

DENSE_FILE = "dense.safetensors"
ACTIVATIONS = {each.__name__: each for each in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}
_PADDING = -1
_TOKENS_A_BATCH = 2048


class TextBackbone(Backbone):
    """See `sentences.read_contract`. Without one, the mean of the last layer's token vectors."""

    kind, rows_at_once = "text", 512

    def __init__(self, model: Any, tokenizer: Any, contract: Contract, tokens: int) -> None:
        super().__init__(model, tokenizer, contract)
        self.tokenizer, self.prompt = tokenizer, contract.get("prompt", "")
        positions = getattr(model.config, "max_position_embeddings", tokens)
        own = contract.get("tokens") or tokens
        self.length = min(tokens, own, tokenizer.model_max_length, positions)
        self.unpooled = 0  # leading tokens
        if self.prompt and not contract.get("pools_prompt", True):
            prompt = tokenizer(self.prompt)["input_ids"]
            self.unpooled = len(prompt) - (prompt[-1] in tokenizer.all_special_ids)
        self.dense = nn.Sequential(*map(_dense_layer, contract.get("dense", [])))
        with torch.no_grad():
            self.width = self(torch.from_numpy(self._tokens(["a"]))).shape[1]

    def prepare(self, inputs: Any, rows: Rows) -> NDArray[np.int32]:
        return self._tokens(inputs[rows])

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
        # An empty text keeps its last token, even if that is the prompt's.
        first = (mask.sum(1, keepdim=True) - 1).clamp(max=self.unpooled)
        pooled = mask & (torch.arange(mask.shape[1], device=mask.device) >= first)
        modes = self.contract.get("pooling", ["mean"])
        return self.dense(torch.cat([_pool(mode, states, pooled) for mode in modes], 1))

    def embed(self, prepared: NDArray[Any], device: str) -> NDArray[np.float32]:
        """Only frozen features are normalised: a new head would learn slowly from unit vectors."""
        features = super().embed(prepared, device)
        if self.contract.get("normalise"):
            features /= np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)
        return features

    def save(self, folder: Path) -> None:
        super().save(folder)
        if len(self.dense):
            save_model(self.dense, str(folder / DENSE_FILE))

    def _tokens(self, texts: Any) -> NDArray[np.int32]:
        """Token numbers of shape (texts, length), padded with a negative number."""
        texts = [self.prompt + text[: 20 * self.length] for text in texts]  # far more than is kept
        if self.contract.get("lower_case"):
            texts = [text.lower() for text in texts]
        encoded = self.tokenizer(texts, truncation=True, max_length=self.length)
        tokens = np.full((len(texts), self.length), _PADDING, np.int32)
        for row, numbers in zip(tokens, encoded["input_ids"], strict=True):
            row[: len(numbers) or 1] = numbers or 0
        return tokens


def _pool(mode: str, states: Tensor, mask: Tensor) -> Tensor:
    """The modes of Sentence Transformers, for states of shape (texts, tokens, width)."""
    texts = torch.arange(len(mask), device=mask.device)
    positions = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    match mode:
        case "cls":
            return states[texts, mask.int().argmax(1)]
        case "lasttoken":
            return states[texts, positions.argmax(1)]
        case "max":
            return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
        case "mean" | "weightedmean" | "mean_sqrt_len_tokens":
            weights = (positions if mode == "weightedmean" else mask)[..., None]
            total = weights.sum(1)
            return (states * weights).sum(1) / (total.sqrt() if "sqrt" in mode else total)
    raise ValueError(f"its pooling, {mode}, is unknown")


def _dense_layer(layer: dict[str, Any]) -> nn.Module:
    linear = nn.Linear(layer["inputs"], layer["outputs"], layer["bias"])
    return nn.Sequential(linear, ACTIVATIONS[layer["activation"]]())
