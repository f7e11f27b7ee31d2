"""The one training loop. Fits with one seed share their initial weights, batches and dropout."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from penex import metrics
from penex.losses.functional import is_shared
from penex.training.methods import Trial
from penex.training.networks import Weights, build, member_weights
from penex.training.optimizer import StackedAdamW
from penex.training.recipes import Recipe

Rows = NDArray[np.int64]

_DIVERGED_LOGIT = 1e4
_PREDICTION_ROWS = {"mlp": 2048, "conv": 128, "pretrained": 32}
_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class Examples:
    features: NDArray[Any]  # of every row; may be mapped from a file
    labels: Rows
    classes: int
    train: Rows
    validation: Rows
    weights: NDArray[np.float64] | None = None  # rows are drawn in proportion to these


@dataclass
class History:
    """How a fit did on the validation rows. Its best epoch is judged with a temperature."""

    log_losses: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    shared: list[bool] = field(default_factory=list)  # PENEX's switch, at each epoch's first step
    best_epoch: int = 0
    best_log_loss: float = math.inf
    temperature: float = 1.0
    diverged_at: int | None = None

    @property
    def last_log_loss(self) -> float:
        return math.inf if self.diverged_at else self.log_losses[-1]


@dataclass
class Fit:
    history: History = field(default_factory=History)
    best: Weights | None = None
    last: Weights | None = None


def train(
    recipe: Recipe,
    examples: Examples,
    trials: Sequence[Trial],
    seed: int,
    device: torch.device,
) -> list[Fit]:
    """Train one member for each trial. Only a recipe that stacks takes more than one."""
    fits, losses = [Fit() for _ in trials], [trial.loss for trial in trials]
    order = np.random.default_rng(seed)
    validation = _draw(examples.validation, examples.weights, order)
    batches = math.ceil(len(examples.train) / recipe.batch_size)

    with _seeded(seed, device):
        network = build(recipe, examples.features.shape[-1], examples.classes, len(trials)).to(
            device
        )
        rates = [trial.learning_rate for trial in trials]
        optimizer = StackedAdamW(network, rates, recipe.weight_decay, recipe.epochs * batches)
        live = list(range(len(trials)))
        for epoch in range(1, recipe.epochs + 1):
            network.train()
            shuffled = order.permutation(_draw(examples.train, examples.weights, order))
            for step, rows in enumerate(np.array_split(shuffled, batches)):
                logits = network(_tensor(examples.features[rows], device)).unbind()
                target = _tensor(examples.labels[rows], device)
                values = [losses[member](logits[member], target) for member in live]
                optimizer.step(values[0] if len(values) == 1 else torch.stack(values).sum())
                for member in live if step == 0 else ():
                    if (alpha := trials[member].options.get("alpha")) is not None:
                        shared = is_shared(logits[member], target, alpha=alpha)
                        fits[member].history.shared.append(bool(shared))

            scores = predict(network, recipe, examples.features, validation)
            live = _record(fits, live, network, epoch, scores, examples.labels[validation])
            since_best = [epoch - fits[member].history.best_epoch for member in live]
            if min(since_best, default=math.inf) >= (recipe.patience or math.inf):
                break

    for member in live:
        fits[member].last = member_weights(network, member, len(fits))
    return fits


@torch.no_grad()
def predict(network: nn.Module, recipe: Recipe, features: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """Logits of shape (members, rows, classes)."""
    network.eval()
    device = next(network.parameters()).device
    batches = np.array_split(rows, 1 + len(rows) // _PREDICTION_ROWS[recipe.network])
    return torch.cat(
        [network(_tensor(features[part], device)).cpu() for part in batches], 1
    ).numpy()


def _record(
    fits: list[Fit],
    live: list[int],
    network: nn.Module,
    epoch: int,
    logits: NDArray[Any],
    target: Rows,
) -> list[int]:
    """Add an epoch to the histories, keep improved weights, and return the members still sound."""
    for member in live:
        if not np.abs(logits[member]).max() < _DIVERGED_LOGIT:
            fits[member].history.diverged_at = epoch
    live = [member for member in live if not fits[member].history.diverged_at]
    if not live:
        return live
    logits = logits[live]
    temperatures = metrics.fit_temperature(target, logits=logits)
    scaled = metrics.log_loss(target, logits=logits / temperatures[:, None, None])
    log_losses = metrics.log_loss(target, logits=logits)
    accuracies = metrics.accuracy(target, logits=logits)
    for place, member in enumerate(live):
        history = fits[member].history
        history.log_losses.append(float(log_losses[place]))
        history.accuracies.append(float(accuracies[place]))
        if scaled[place] < history.best_log_loss:
            history.best_epoch, history.best_log_loss = epoch, float(scaled[place])
            history.temperature = float(temperatures[place])
            fits[member].best = member_weights(network, member, len(fits))
    return live


def _draw(rows: Rows, weights: NDArray[np.float64] | None, random: np.random.Generator) -> Rows:
    """As many rows again, each appearing within one of as often as its weight says."""
    if weights is None:
        return rows
    ends = weights[rows].cumsum()
    points = (np.arange(len(rows)) + random.random()) * (ends[-1] / len(rows))
    return rows[ends[:-1].searchsorted(points, "right")]


def _tensor(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Borrow torch's random state, one thread at a time, and hand it back as it was."""
    devices = [] if device.type == "cpu" else [device]
    with (
        _RANDOM_STATE,
        torch.random.fork_rng(devices, device_type=device.type),
        torch.enable_grad(),
    ):
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield
