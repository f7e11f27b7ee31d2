"""Early-stopped, calibrated networks that vote, each with its own preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from penex.data.dataset import Indices
from penex.data.splits import Split
from penex.data.tables.encoding import TableEncoder
from penex.errors import InputError
from penex.training.loop import Examples, History, predict
from penex.training.networks import Weights, build
from penex.training.recipes import Recipe

# A typed DataFrame, or an array of a frontend's features.
Features = Any

DIVERGED = "Training diverged; lower the learning rate."


def prepare(
    features: Features, split: Split, classes: int, recipe: Recipe
) -> tuple[TableEncoder | None, Examples, Indices]:
    """The encoder fitted on the training rows, what the loop needs, and where the test rows are."""
    if recipe.network != "mlp":
        examples = Examples(features, split.labels, classes, split.train, split.validation)
        return None, examples, split.test
    parts = split.train, split.validation, split.test
    rows = np.concatenate(parts)
    train, validation, test = np.split(np.arange(len(rows)), np.cumsum([len(p) for p in parts[:2]]))
    frame = features.iloc[rows] if isinstance(features, pd.DataFrame) else _frame(features[rows])
    encoder = TableEncoder.fit(frame.iloc[: len(train)])
    examples = Examples(encoder.transform(frame), split.labels[rows], classes, train, validation)
    return encoder, examples, test


def best_trial(histories: Sequence[Sequence[History]]) -> int:
    """Given each member's histories by trial, the trial with the least validation log loss."""
    losses = np.mean([[history.best_log_loss for history in member] for member in histories], 0)
    if np.isinf(losses).all():
        raise InputError(DIVERGED)
    return int(losses.argmin())


def restore(recipe: Recipe, inputs: int, classes: int, weights: Weights) -> nn.Module:
    with torch.random.fork_rng([]):  # building draws weights that are then replaced
        network = build(recipe, inputs, classes)
    network.load_state_dict(weights)
    return network


@dataclass
class Member:
    network: nn.Module
    temperature: float
    encoder: TableEncoder | None

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        classes: int,
        weights: Weights,
        temperature: float,
        encoder: TableEncoder | None,
    ) -> "Member":
        network = restore(recipe, encoder.width if encoder else 0, classes, weights)
        return cls(network, temperature, encoder)

    def logits(self, recipe: Recipe, features: Features) -> NDArray[np.float64]:
        if self.encoder:
            features = self.encoder.transform(_frame(features))
        logits = predict(self.network, recipe, features, np.arange(len(features)))[0]
        return logits / np.float64(self.temperature)


@dataclass
class Ensemble:
    recipe: Recipe
    members: list[Member]

    def probabilities(self, features: Features) -> NDArray[np.float64]:
        """The softmax of the mean logits: a mean of probabilities would be too timid."""
        total = sum(member.logits(self.recipe, features) for member in self.members)
        return torch.as_tensor(total / len(self.members)).softmax(1).numpy()


def _frame(features: Features) -> pd.DataFrame:
    return features if isinstance(features, pd.DataFrame) else pd.DataFrame(features)
