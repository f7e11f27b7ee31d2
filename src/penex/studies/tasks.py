"""The units of work that run in other processes and are stored when they finish."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from penex.data.splits import Split
from penex.models.ensemble import Features, prepare
from penex.studies.cache import read_features
from penex.studies.store import Record, digest
from penex.training.checkpoints import Checkpoint
from penex.training.devices import choose_device
from penex.training.loop import Examples, Fit, predict, train
from penex.training.methods import Trial
from penex.training.networks import Weights, build
from penex.training.recipes import Recipe


@dataclass(frozen=True)
class Task:
    work: Callable[["Task", Features, torch.device], Record]
    recipe: Recipe
    classes: int
    split: Split
    trials: tuple[Trial, ...] = ()
    checkpoints: Path | None = None  # a folder that the worker can reach

    @cached_property
    def key(self) -> str:
        return digest(self.work.__name__, asdict(self.recipe), vars(self.split), self.trials)

    @property
    def checkpoint(self) -> Checkpoint | None:
        folder = self.checkpoints
        return Checkpoint(folder / f"{self.key}.safetensors") if folder else None

    def share_done(self) -> float:
        saved = self.checkpoint and self.checkpoint.load(tensors=False)
        return saved[0]["epoch"] / self.recipe.epochs if saved else 0

    def train(self, examples: Examples, device: torch.device) -> list[Fit]:
        return train(self.recipe, examples, self.trials, self.split.seed, device, self.checkpoint)

    def run(self, features: Features | Path, device: str | None, threads: int) -> Record:
        # A fixed number of threads fixes the order of sums, and so the result, wherever this runs.
        torch.set_num_threads(threads)
        # Adam's averages for idle units decay into denormal numbers, which are slow.
        torch.set_flush_denormal(True)
        if isinstance(features, Path):
            features = read_features(features)
        return self.work(self, features, choose_device(device, small=self.recipe.stacks))


def tune(task: Task, features: Features, device: torch.device) -> Record:
    """Each trial's history on the validation rows. The test rows are never read."""
    return Record(_histories(_train_blind(task, features, device)[1]), {})


def keep(task: Task, features: Features, device: torch.device) -> Record:
    """As `tune`, with the preprocessing and each trial's best weights."""
    encoder, fits = _train_blind(task, features, device)
    facts = [history | {"encoder": encoder and encoder.to_json()} for history in _histories(fits)]
    arrays = {
        f"{place}/{name}": tensor.numpy()
        for place, fit in enumerate(fits)
        for name, tensor in (fit.best or {}).items()
    }
    return Record(facts, arrays)


def score(task: Task, features: Features, device: torch.device) -> Record:
    """As `tune`, with each trial's test logits under both protocols and its view of the labels."""
    _, examples, test = prepare(features, task.split, task.classes, task.recipe)
    fits = task.train(examples, device)
    every_row = np.concatenate([examples.train, examples.validation, test])
    network = build(task.recipe, examples.features.shape[-1], task.classes).to(device)

    def logits(weights: Weights, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        network.load_state_dict(weights)
        return predict(network, task.recipe, examples.features, rows)[0]

    arrays = {}
    for place, (trial, fit) in enumerate(zip(task.trials, fits, strict=True)):
        if fit.last is not None:
            arrays[f"{place}/last_epoch"] = logits(fit.last, test) * trial.logit_scale
        if fit.best is not None:
            scaled = logits(fit.best, every_row) * trial.logit_scale / fit.history.temperature
            arrays[f"{place}/early_stopped"] = scaled[len(every_row) - len(test) :]
            arrays[f"{place}/beliefs"] = _beliefs(scaled, examples, every_row)
    return Record(_histories(fits), arrays)


def _beliefs(
    logits: NDArray[np.float32], examples: Examples, rows: NDArray[np.int64]
) -> NDArray[Any]:
    """For each row: its label's probability, the likeliest class, and that class's probability."""
    probabilities = torch.from_numpy(logits).softmax(1).numpy()
    own = probabilities[np.arange(len(rows)), examples.labels[rows]]
    return np.stack([own, probabilities.argmax(1), probabilities.max(1)], 1, dtype=np.float32)


def _train_blind(task: Task, features: Features, device: torch.device) -> tuple[Any, list[Fit]]:
    split = replace(task.split, test=task.split.test[:0])
    encoder, examples, _ = prepare(features, split, task.classes, task.recipe)
    return encoder, task.train(examples, device)


def _histories(fits: list[Fit]) -> list[dict[str, Any]]:
    return [{"history": asdict(fit.history)} for fit in fits]
