"""What the families of neural networks share: the one loop, and PENEX's settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from penex.learners.base import Context, Learner, Predictor
from penex.training.devices import choose_device, worker_device
from penex.training.examples import Examples, Weights
from penex.training.objectives import PENEX_GRID, Trial, scaled_rate
from penex.training.recipe import Recipe
from penex.training.validation import Trained

# A multiple of the usual learning rate, and which of `PENEX_GRID` to try at it.
_SEARCH = [(1, (0, 1)), (1 / 3, (0, 1)), (1, (2, 3)), (3, (0, 1)), (1 / 3, (2, 3)), (1, (4, 5))]


@dataclass(frozen=True, kw_only=True)
class Network(Recipe, Learner):
    """Imports torch only when it trains, so that a subclass may predict without it."""

    compare_trials: ClassVar[int] = 3  # for each loss
    compare_seeds: ClassVar[int] = 3
    prefers_gpu = True
    fit_members = 1

    def trials(self) -> list[Trial]:
        return [
            Trial.penex(learning_rate=scaled_rate(self.learning_rate, factor), **PENEX_GRID[place])
            for factor, places in _SEARCH
            for place in places
        ]

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        import torch

        from penex.training.loop import train

        if context.threads:
            # A fixed number of threads fixes the order of sums, and so the result, on any worker.
            torch.set_num_threads(context.threads)
            # Adam's averages for idle units decay into denormal numbers, which are slow.
            torch.set_flush_denormal(True)
        choose = worker_device if context.threads else choose_device
        device = choose(context.device, self.prefers_gpu)
        return train(self, examples, trials, seed, device, context.checkpoint, context.diagnose)

    def predictor(self, weights: Weights) -> Predictor:
        return partial(self._predict, self.restore(weights))

    def restore(self, weights: Weights) -> Any:
        """The `Classifier` that has these weights."""
        import torch

        with torch.random.fork_rng([]):  # building draws weights that are then replaced
            network = self.build(0, len(weights["head.bias"]), 1)
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        network.load_state_dict(self.shared_weights(network) | tensors)
        return network

    def shared_weights(self, network: Any) -> dict[str, Any]:
        """Those of a fresh network's weights that `save` leaves out of a member's file."""
        return {}

    def _predict(self, network: Any, features: Any, device: str | None) -> NDArray[Any]:
        from penex.training.loop import predict

        network.to(choose_device(device, self.prefers_gpu))
        return predict(network, features, np.arange(len(features)), self.prediction_rows)[0]


def epochs_for(rows: int, examples: int, fewest: int, most: int) -> int:
    """Enough passes over `rows` to see about this many `examples`."""
    return min(max(round(examples / rows), fewest), most)
