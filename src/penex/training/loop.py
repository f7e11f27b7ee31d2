"""The one training loop. Fits with one seed share their initial weights, batches and dropout."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from penex.loss.dense.functional import is_shared
from penex.storage import read_arrays, write_arrays
from penex.training.examples import Examples, Rows, Weights
from penex.training.objectives import OBJECTIVES, PENEX, Trial
from penex.training.optimizer import StackedAdamW
from penex.training.recipe import Recipe
from penex.training.validation import History, Trained, Validator

CHECKPOINT_SECONDS = 60.0
_SAMPLED_STEPS = 24  # where PENEX's switch is recorded, which costs as much as the loss
_RANDOM_STATE = threading.Lock()


def train(
    recipe: Recipe,
    examples: Examples,
    trials: Sequence[Trial],
    seed: int,
    device: str = "cpu",
    checkpoint: Path | None = None,
    diagnose: bool = False,
) -> list[Trained]:
    """Train a network that stacks one member for each trial.

    With a `checkpoint`, an interrupted call carries on, and ends as if it had never stopped.
    `diagnose` records at some steps whether PENEX shared its normaliser.
    """
    with _seeded(seed, torch.device(device)):
        trainer = _Trainer(recipe, examples, trials, seed, torch.device(device))
        if checkpoint and (saved := read_arrays(checkpoint)):
            trainer.restore(*saved)
        saved_at = time.monotonic()
        while not trainer.is_done():
            trainer.train_epoch(diagnose)
            trainer.validate()
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                write_arrays(checkpoint, *trainer.state())
                saved_at = time.monotonic()
    for member in trainer.live:
        trainer.fits[member].last = trainer.weights(member)
    return trainer.fits


class _Trainer:
    def __init__(
        self,
        recipe: Recipe,
        examples: Examples,
        trials: Sequence[Trial],
        seed: int,
        device: torch.device,
    ) -> None:
        self.recipe, self.examples, self.trials, self.device = recipe, examples, trials, device
        self.fits, self.epoch = [Trained() for _ in trials], 0
        self.random = np.random.default_rng(seed)
        self.validator = Validator(examples, self.random)
        self.batches = math.ceil(len(examples.train) / recipe.batch_size)
        rows, classes = len(examples.labels), examples.targets.classes
        self.network = recipe.build(examples.features.shape[-1], classes, len(trials))
        self.losses = [OBJECTIVES[t.method].build(t.loss_settings, rows, classes) for t in trials]
        stateful = [loss for loss in self.losses if isinstance(loss, nn.Module)]
        self.modules = nn.ModuleList([self.network, *stateful]).to(device)
        rates = [trial.settings["learning_rate"] for trial in trials]
        self.optimizer = StackedAdamW(self.network, rates, recipe, recipe.epochs * self.batches)

    @property
    def live(self) -> list[int]:
        """The members that have not diverged."""
        return [member for member, fit in enumerate(self.fits) if not fit.history.diverged_at]

    def is_done(self) -> bool:
        since_best = [self.epoch - self.fits[member].history.best_epoch for member in self.live]
        stalled = min(since_best, default=math.inf) >= (self.recipe.patience or math.inf)
        return stalled or self.epoch == self.recipe.epochs

    def train_epoch(self, diagnose: bool) -> None:
        examples, live = self.examples, self.live
        targets = examples.labels if examples.targets.soft is None else examples.targets.soft
        stride = math.ceil(self.optimizer.steps / _SAMPLED_STEPS)
        self.network.train()
        shuffled = self.random.permutation(examples.targets.draw(examples.train, self.random))
        for rows in np.array_split(shuffled, self.batches):
            logits = self.network(_tensor(examples.features[rows], self.device)).unbind()
            target, numbers = _tensor(targets[rows], self.device), _tensor(rows, self.device)
            values = [self.losses[member](logits[member], target, numbers) for member in live]
            self.optimizer.step(values[0] if len(values) == 1 else torch.stack(values).sum())
            if diagnose and self.optimizer.taken % stride == 0:
                self._record_sharing(logits, target)
        self.epoch += 1

    def _record_sharing(self, logits: Sequence[Tensor], target: Tensor) -> None:
        for member in self.live:
            if self.trials[member].method in PENEX:
                strength = self.trials[member].settings.get("strength", 1.0)
                shared = is_shared(logits[member], target, strength=strength)
                self.fits[member].history.shared.append(bool(shared))

    def validate(self) -> None:
        """Add the epoch to the histories, and keep the weights that improved."""
        live, rows = self.live, self.validator.rows
        logits = predict(self.network, self.examples.features, rows, self.recipe.prediction_rows)
        logits = logits[live]
        logits *= np.array([self.trials[member].logit_scale for member in live])[:, None, None]
        self.validator.record([self.fits[member].history for member in live], self.epoch, logits)
        for member in live:
            if self.fits[member].history.best_epoch == self.epoch:
                self.fits[member].best = self.weights(member)

    def weights(self, member: int) -> Weights:
        """A copy of one member's weights, which loads into a stack of one."""
        own = slice(member, member + 1) if len(self.fits) > 1 else ...
        return _arrays({name: each[own] for name, each in self.network.state_dict().items()})

    def state(self) -> tuple[dict[str, Any], dict[str, Weights]]:
        facts = {
            "epoch": self.epoch,
            "share_done": self.epoch / self.recipe.epochs,
            "random": self.random.bit_generator.state,
            "histories": [asdict(fit.history) for fit in self.fits],
        }
        return facts, {
            "current": _arrays(self._current_tensors()),
            "random": _arrays({k: each.get_state() for k, each in self._generators().items()}),
            **{f"best {member}": fit.best or {} for member, fit in enumerate(self.fits)},
        }

    def restore(self, facts: dict[str, Any], arrays: dict[str, Weights]) -> None:
        self.epoch, self.random.bit_generator.state = facts["epoch"], facts["random"]
        self.optimizer.taken = self.epoch * self.batches
        for name, tensor in self._current_tensors().items():
            tensor.copy_(torch.from_numpy(arrays["current"][name]))
        for member, history in enumerate(facts["histories"]):
            self.fits[member] = Trained(History(**history), arrays.get(f"best {member}"))
        for kind, generator in self._generators().items():
            if kind in arrays["random"]:  # a run may resume on another kind of device
                generator.set_state(torch.from_numpy(arrays["random"][kind]))

    def _generators(self) -> dict[str, torch.Generator]:
        """Dropout draws on the device, and the shifts of images on the CPU."""
        generators = {"cpu": torch.default_generator}
        if self.device.type == "cuda":
            index = torch.empty(0, device=self.device).device.index
            generators["cuda"] = torch.cuda.default_generators[index]
        return generators

    def _current_tensors(self) -> dict[str, Tensor]:
        moments = [*self.optimizer.means, *self.optimizer.squares]
        return self.modules.state_dict() | {f"moment {n}": each for n, each in enumerate(moments)}


@torch.no_grad()
def predict(network: nn.Module, features: Any, rows: Rows, batch_size: int) -> NDArray[Any]:
    """Logits of shape (members, rows, classes)."""
    network.eval()
    device = next(network.parameters()).device
    batches = np.array_split(rows, 1 + len(rows) // batch_size)
    logits = [network(_tensor(features[batch], device)) for batch in batches]
    return torch.cat(logits, 1).numpy(force=True)


def _tensor(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # or each step would wait for the GPU to finish the last
    return tensor.to(device, non_blocking=True)


def _arrays(tensors: dict[str, Tensor]) -> Weights:
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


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
