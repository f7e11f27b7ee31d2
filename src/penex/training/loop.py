"""The one training loop. Fits with one seed share their initial weights, batches and dropout."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from penex import metrics
from penex.loss.dense.functional import is_shared
from penex.training.checkpoints import Checkpoint
from penex.training.methods import AUTHORS, Trial
from penex.training.networks import Weights, build, member_weights
from penex.training.optimizer import StackedAdamW
from penex.training.recipes import Recipe

Rows = NDArray[np.int64]

_DIVERGED_LOGIT = 1e4
_PREDICTION_ROWS = {"mlp": 2048, "conv": 128, "paper": 64, "pretrained": 32}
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
    checkpoint: Checkpoint | None = None,
) -> list[Fit]:
    """Train one member for each trial. Only a recipe that stacks takes more than one.

    With a `checkpoint`, an interrupted call carries on, and ends as if it had never stopped.
    """
    with _seeded(seed, device):
        run = _Run(recipe, examples, trials, seed, device)
        if checkpoint and (saved := checkpoint.load()):
            run.restore(*saved)
        while not run.is_over():
            run.train_epoch()
            run.validate()
            if checkpoint and checkpoint.is_due():
                checkpoint.save(*run.state())
    for member in run.live:
        run.fits[member].last = member_weights(run.network, member, len(trials))
    return run.fits


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        examples: Examples,
        trials: Sequence[Trial],
        seed: int,
        device: torch.device,
    ) -> None:
        self.recipe, self.examples, self.trials, self.device = recipe, examples, trials, device
        self.fits, self.epoch = [Fit() for _ in trials], 0
        self.order = np.random.default_rng(seed)
        self.validation = _draw(examples.validation, examples.weights, self.order)
        self.batches = math.ceil(len(examples.train) / recipe.batch_size)
        self.network = build(recipe, examples.features.shape[-1], examples.classes, len(trials))
        self.losses = [trial.loss for trial in trials]
        stateful = [loss for loss in self.losses if isinstance(loss, nn.Module)]
        self.modules = nn.ModuleList([self.network, *stateful]).to(device)
        rates = [trial.learning_rate for trial in trials]
        self.optimizer = StackedAdamW(self.network, rates, recipe, recipe.epochs * self.batches)

    @property
    def live(self) -> list[int]:
        """The members that have not diverged."""
        return [member for member, fit in enumerate(self.fits) if not fit.history.diverged_at]

    def is_over(self) -> bool:
        since_best = [self.epoch - self.fits[member].history.best_epoch for member in self.live]
        stalled = min(since_best, default=math.inf) >= (self.recipe.patience or math.inf)
        return stalled or self.epoch == self.recipe.epochs

    def train_epoch(self) -> None:
        examples, live = self.examples, self.live
        self.network.train()
        shuffled = self.order.permutation(_draw(examples.train, examples.weights, self.order))
        for step, rows in enumerate(np.array_split(shuffled, self.batches)):
            logits = self.network(_tensor(examples.features[rows], self.device)).unbind()
            target = _tensor(examples.labels[rows], self.device)
            values = [self.losses[member](logits[member], target) for member in live]
            self.optimizer.step(values[0] if len(values) == 1 else torch.stack(values).sum())
            for member in live if step == 0 else ():
                trial = self.trials[member]
                if "alpha" in trial.options and trial.method != AUTHORS:
                    shared = is_shared(logits[member], target, alpha=trial.options["alpha"])
                    self.fits[member].history.shared.append(bool(shared))
        self.epoch += 1

    def validate(self) -> None:
        """Add the epoch to the histories, and keep the weights that improved."""
        logits = predict(self.network, self.recipe, self.examples.features, self.validation)
        for member in self.live:
            logits[member] *= self.trials[member].logit_scale
            if not np.abs(logits[member]).max() < _DIVERGED_LOGIT:
                self.fits[member].history.diverged_at = self.epoch
        if not (live := self.live):
            return
        logits, target = logits[live], self.examples.labels[self.validation]
        temperatures = metrics.fit_temperature(target, logits=logits)
        scaled = metrics.log_loss(target, logits=logits / temperatures[:, None, None])
        log_losses = metrics.log_loss(target, logits=logits)
        accuracies = metrics.accuracy(target, logits=logits)
        for place, member in enumerate(live):
            history = self.fits[member].history
            history.log_losses.append(float(log_losses[place]))
            history.accuracies.append(float(accuracies[place]))
            if scaled[place] < history.best_log_loss:
                history.best_epoch, history.best_log_loss = self.epoch, float(scaled[place])
                history.temperature = float(temperatures[place])
                self.fits[member].best = member_weights(self.network, member, len(self.fits))

    def state(self) -> tuple[dict[str, Any], Weights]:
        facts = {
            "epoch": self.epoch,
            "order": self.order.bit_generator.state,
            "histories": [asdict(fit.history) for fit in self.fits],
        }
        best = {
            f"best/{member}/{name}": tensor
            for member, fit in enumerate(self.fits)
            for name, tensor in (fit.best or {}).items()
        }
        random = {f"random/{self.device.type}": _generator(self.device).get_state()}
        return facts, self._moving_tensors() | best | random

    def restore(self, facts: dict[str, Any], tensors: Weights) -> None:
        self.epoch, self.order.bit_generator.state = facts["epoch"], facts["order"]
        self.optimizer.taken = self.epoch * self.batches
        for name, tensor in self._moving_tensors().items():
            tensor.copy_(tensors[name])
        for member, history in enumerate(facts["histories"]):
            prefix = f"best/{member}/"
            best = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
            self.fits[member] = Fit(History(**history), best or None)
        if (random := tensors.get(f"random/{self.device.type}")) is not None:
            _generator(self.device).set_state(random)

    def _moving_tensors(self) -> Weights:
        moments = [*self.optimizer.means, *self.optimizer.squares]
        return self.modules.state_dict() | {f"moment/{n}": each for n, each in enumerate(moments)}


@torch.no_grad()
def predict(network: nn.Module, recipe: Recipe, features: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """Logits of shape (members, rows, classes)."""
    network.eval()
    device = next(network.parameters()).device
    batches = np.array_split(rows, 1 + len(rows) // _PREDICTION_ROWS[recipe.network])
    return torch.cat(
        [network(_tensor(features[part], device)).cpu() for part in batches], 1
    ).numpy()


def _draw(rows: Rows, weights: NDArray[np.float64] | None, random: np.random.Generator) -> Rows:
    """As many rows again, each appearing within one of as often as its weight says."""
    if weights is None:
        return rows
    ends = weights[rows].cumsum()
    points = (np.arange(len(rows)) + random.random()) * (ends[-1] / len(rows))
    return rows[ends[:-1].searchsorted(points, "right")]


def _tensor(array: NDArray[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def _generator(device: torch.device) -> torch.Generator:
    """The source of dropout's masks."""
    if device.type == "cuda":
        return torch.cuda.default_generators[torch.empty(0, device=device).device.index]
    return torch.default_generator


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
