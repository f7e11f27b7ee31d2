"""The unit of work, which may run in another process, and its result, which may be stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.splits import Split
from penex.learners.base import Context, Encoder, Learner
from penex.noise.arrays import softmax
from penex.noise.floor import fit_floor
from penex.storage import digest
from penex.training.examples import Examples, Rows, Targets, Weights
from penex.training.objectives import Trial
from penex.training.validation import History, Trained

Features = Any  # a frontend's output for every row: a typed DataFrame or an array


@dataclass(frozen=True)
class Fit:
    """One trial on one split. Beyond the history, it holds what its task's `output` asked for."""

    split: Split
    trial: Trial
    history: History
    encoder: dict[str, Any] | None = None  # as JSON
    weights: Weights = field(default_factory=dict)  # of the best epoch
    # Test logits at "early_stopped" and "last_epoch", unless it diverged before; and "beliefs".
    scores: dict[str, NDArray[np.float32]] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """Some trials of one learner on one split.

    Its `output` is the "history" alone, or also the "model", the "test" logits, or those and the
    "beliefs" about every row's label. The first two never read the test rows.
    """

    learner: Learner
    targets: Targets
    split: Split
    trials: tuple[Trial, ...]
    output: Literal["history", "model", "test", "beliefs"]
    checkpoint: Path | None = None

    def key(self, trial: Trial) -> str:
        """The name of a stored fit. It covers all that decides the fit, given the data."""
        settings = {name: float(value) for name, value in trial.settings.items()}
        return f"{self.output}-{trial.method}-{self.split.seed}-{digest(self._setup, settings)}"

    @cached_property
    def _setup(self) -> str:
        learner, split = self.learner, self.split
        rows = split.train, split.validation, split.test, split.labels
        targets = {name: each for name, each in vars(self.targets).items() if each is not None}
        return digest(learner.to_json(), learner.frontend.revision, rows, targets)

    @property
    def _tests(self) -> bool:
        return self.output in ("test", "beliefs")

    def divided(self, trials: Sequence[Trial]) -> list["Task"]:
        """Tasks for some of the trials, each as large as the learner can take."""
        groups = [trials] if self.learner.stacks else [[trial] for trial in trials]
        return [replace(self, trials=tuple(group)) for group in groups if group]

    def run(self, features: Features, context: Context | None = None) -> list[Fit]:
        context = (context or Context())._replace(checkpoint=self.checkpoint, diagnose=self._tests)
        encoder, examples, test = self.prepare(features)
        results = self.learner.train(examples, self.trials, self.split.seed, context)

        def fit(trial: Trial, trained: Trained) -> Fit:
            kept: dict[str, Any] = {}
            if self.output == "model":
                kept = {"encoder": encoder and encoder.to_json(), "weights": trained.best or {}}
            elif self._tests:
                self._add_floor(trial, trained, examples, context.device)
                kept = {"scores": self._scores(trial, trained, examples, test, context.device)}
            return Fit(self.split, trial, trained.history, **kept)

        return [fit(*each) for each in zip(self.trials, results, strict=True)]

    def prepare(self, features: Features) -> tuple[Encoder | None, Examples, Rows]:
        """The encoder fitted on the training rows, the examples, and the test rows among them."""
        split = self.split
        test = split.test if self._tests else split.test[:0]
        if self.learner.encoder is None:
            parts = split.train, split.validation
            return None, Examples(features, split.labels, self.targets, *parts), test
        rows = np.concatenate([split.train, split.validation, test])
        ends = np.cumsum([len(split.train), len(split.validation)])
        train, validation, test = np.split(np.arange(len(rows)), ends)
        frame = pd.DataFrame(features.take(rows, 0))
        weights = self.targets.take(split.train).weights
        encoder = self.learner.encoder.fit(frame.iloc[: len(train)], weights)
        labelled = self.learner.encode(encoder, frame), split.labels[rows], self.targets.take(rows)
        return encoder, Examples(*labelled, train, validation), test

    def _add_floor(
        self, trial: Trial, trained: Trained, examples: Examples, device: str | None
    ) -> None:
        """Calibrate a fit that is scored alone. An ensemble's members share one floor."""
        if trained.best is None or not self.targets.has_floor:
            return
        predict, rows = self.learner.predictor(trained.best), examples.validation
        logits = np.concatenate([predict(examples.features[part], device) for part in pieces(rows)])
        floor = fit_floor(
            examples.labels[rows], logits=logits * trial.logit_scale, share=self.targets.wrong_share
        )
        trained.history.temperature, trained.history.wrong_share = floor.temperature, floor.share

    def _scores(
        self, trial: Trial, trained: Trained, examples: Examples, test: Rows, device: str | None
    ) -> dict[str, NDArray[np.float32]]:
        def logits(weights: Weights, rows: Rows, temperature: float = 1.0) -> Any:
            """In pieces, since all the images, or all the logits, may not fit in memory."""
            predict, scale = self.learner.predictor(weights), trial.logit_scale / temperature
            for part in pieces(rows):
                yield part, predict(examples.features[part], device) * scale

        scores, temperature = {}, trained.history.temperature
        if trained.last is not None:
            scores["last_epoch"] = np.concatenate([each for _, each in logits(trained.last, test)])
        if trained.best is not None:
            best = list(logits(trained.best, test, temperature))
            scores["early_stopped"] = np.concatenate([each for _, each in best])
            if self.output == "beliefs":
                seen = np.concatenate([examples.train, examples.validation])
                scores["beliefs"] = np.concatenate([
                    _beliefs(each, examples.labels[rows])
                    for source in (logits(trained.best, seen, temperature), best)
                    for rows, each in source
                ])  # fmt: skip
        return scores


def pieces(rows: Rows, size: int = 2048) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _beliefs(logits: NDArray[np.float32], labels: Rows) -> NDArray[np.float32]:
    """For each row: its label's probability, the likeliest class, and that class's probability."""
    probabilities = softmax(logits)
    own = probabilities[np.arange(len(labels)), labels]
    return np.stack([own, probabilities.argmax(1), probabilities.max(1)], 1, dtype=np.float32)
