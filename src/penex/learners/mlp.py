"""A multilayer perceptron, for tables."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from penex.data.tables.encoding import TableEncoder
from penex.learners.base import Encoder, Predictor
from penex.learners.frontends import Pretrained
from penex.learners.network import Network, epochs_for
from penex.training.examples import Weights

_BATCH_SIZES = {200: 32, 500: 64, 8000: 128, 300_000: 256, np.inf: 1024}  # below so many rows
_DENSE_CELLS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class MLP(Network):
    """Many train at once, in batched matrix products. Predicting needs only NumPy."""

    widths: tuple[int, ...] = (128, 128)
    dropout: float = 0.1
    epochs: int = 40
    batch_size: int = 128
    learning_rate: float = 1e-2
    weight_decay: float = 0.05

    name = "mlp"
    encoder: ClassVar[type[Encoder] | None] = TableEncoder
    stacks = True
    prefers_gpu = False
    prediction_rows = 2048
    fit_trials, fit_members = 8, 5
    compare_trials, compare_seeds = 8, 5

    @property
    def title(self) -> str:
        title = f"an MLP with hidden layers of {' and '.join(map(str, self.widths))} units"
        if isinstance(self.frontend, Pretrained):  # in a model of format 1
            return f"{title}, on frozen features of {self.frontend.model}"
        return title

    def sized(self, rows: int, effort: int = 1) -> Self:
        batch_size = next(size for below, size in _BATCH_SIZES.items() if rows < below)
        epochs = effort * epochs_for(rows, 160_000, 12 if rows < 300_000 else 8, 40)
        return replace(self, epochs=epochs, batch_size=batch_size)

    def encode(self, encoder: TableEncoder, features: Any) -> Any:
        encoded = encoder.compact(features)  # which is made one-hot a batch at a time
        return encoded[:] if math.prod(encoded.shape) <= _DENSE_CELLS else encoded

    def build(self, inputs: int, classes: int, members: int) -> Any:
        from penex.training.layers import StackedMLP  # needs torch

        return StackedMLP((inputs, *self.widths, classes), self.dropout, members)

    def predictor(self, weights: Weights) -> Predictor:
        depth = range(len(self.widths) + 1)
        layers = [(weights[f"weights.{n}"][0], weights[f"biases.{n}"][0]) for n in depth]
        return partial(_forward, layers)


def _forward(layers: list[Any], features: NDArray[Any], device: str | None) -> NDArray[Any]:
    *hidden_layers, (last_weight, last_bias) = layers
    logits = np.empty((len(features), last_weight.shape[1]), last_weight.dtype)
    for start in range(0, len(features), MLP.prediction_rows):  # in pieces that stay in the cache
        rows = slice(start, start + MLP.prediction_rows)
        hidden = features[rows]
        for weight, bias in hidden_layers:
            hidden = hidden @ weight
            hidden += bias
            np.maximum(hidden, 0, out=hidden)
        np.add(hidden @ last_weight, last_bias, out=logits[rows])
    return logits
