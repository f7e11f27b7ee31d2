"""A pretrained network, trained whole under a new linear head."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from penex.learners.base import Context
from penex.learners.frontends import Pretrained
from penex.learners.network import Network, epochs_for
from penex.training.examples import Examples, Weights
from penex.training.layers import Classifier
from penex.training.objectives import Trial
from penex.training.validation import Trained


@dataclass(frozen=True, kw_only=True)
class FineTuned(Network):
    frontend: Pretrained
    epochs: int = 10
    batch_size: int = 16
    learning_rate: float = 5e-5
    weight_decay: float = 0.01

    name = "fine_tuned"
    needs_all_cores = True
    prediction_rows = 32
    fit_trials = 2

    @property
    def title(self) -> str:
        return f"{self.frontend.model}, fine-tuned"

    def sized(self, rows: int, effort: int = 1) -> Self:
        return replace(self, epochs=epochs_for(rows, 6000, 3, 10))

    def baggage(self) -> Any:
        return self.frontend.backbone

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        if context.baggage is not None:
            vars(self.frontend)["backbone"] = context.baggage  # as if it had been loaded here
        return super().train(examples, trials, seed, context)

    def build(self, inputs: int, classes: int, members: int) -> nn.Module:
        backbone = deepcopy(self.frontend.backbone)
        return Classifier(backbone, backbone.width, classes)

    def shared_weights(self, network: Any) -> dict[str, Any]:
        return network.body.state_dict(prefix="body.")

    def save(self, folder: Path, members: list[Weights]) -> list[Weights]:
        """The first member's backbone is stored once, in the form that Transformers reads."""
        first, *others = members
        self.restore(first).body.save(folder)
        return [{name: each for name, each in first.items() if name.startswith("head.")}, *others]
