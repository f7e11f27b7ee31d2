"""Calibration and the choice of epoch, for every loss and every learner alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex import metrics
from penex.training.examples import Examples

_DIVERGED_LOGIT = 1e4


@dataclass
class History:
    """How a fit did on the validation rows. Its best epoch is judged after calibration."""

    log_losses: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    shared: list[bool] = field(default_factory=list)  # PENEX's switch, at evenly spaced steps
    best_epoch: int = 0
    best_log_loss: float = math.inf
    temperature: float = 1.0
    diverged_at: int | None = None

    @property
    def last_log_loss(self) -> float:
        return math.inf if self.diverged_at else self.log_losses[-1]


class Validator:
    """After each epoch or boosting round, a learner predicts `rows` and calls `record`."""

    def __init__(self, examples: Examples, random: np.random.Generator) -> None:
        self.stops_early = len(examples.validation) > 0
        # Without validation rows, a few training rows serve to notice divergence.
        rows = examples.validation if self.stops_early else examples.train[:16]
        self.rows = examples.draw(rows, random)
        self.labels = examples.labels[self.rows]
        if (soft := examples.targets.soft) is not None:
            # Labels drawn from soft targets give their log loss in expectation.
            ends = soft[self.rows].cumsum(1)
            self.labels = (ends < random.random((len(ends), 1)) * ends[:, -1:]).sum(1)

    def record(self, histories: Sequence[History], epoch: int, logits: NDArray[Any]) -> None:
        """Add logits of shape (fits, rows, classes). A fit that improved gets `best_epoch`."""
        finite = np.abs(logits).max((1, 2)) < _DIVERGED_LOGIT
        for history, is_finite in zip(histories, finite, strict=True):
            if not is_finite:
                history.diverged_at = epoch
                if not self.stops_early:
                    history.best_log_loss = math.inf
        if not finite.any():
            return
        logits = logits if finite.all() else logits[finite]
        log_losses = metrics.log_loss(self.labels, logits=logits)
        accuracies = metrics.accuracy(self.labels, logits=logits)
        temperatures, calibrated = (
            self._calibrate(logits) if self.stops_early else (np.ones(len(logits)), log_losses)
        )
        for place, history in enumerate(each for each in histories if not each.diverged_at):
            history.log_losses.append(float(log_losses[place]))
            history.accuracies.append(float(accuracies[place]))
            if calibrated[place] < history.best_log_loss or not self.stops_early:
                history.best_epoch, history.best_log_loss = epoch, float(calibrated[place])
                history.temperature = float(temperatures[place])

    def _calibrate(self, logits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each fit's best temperature, and its log loss there."""
        temperatures = metrics.fit_temperature(self.labels, logits=logits)
        scaled = logits / temperatures[:, None, None]
        return temperatures, metrics.log_loss(self.labels, logits=scaled)


@dataclass
class Trained:
    """What a learner returns for one trial. Weights are None if it diverged too soon."""

    history: History = field(default_factory=History)
    best: dict[str, Any] | None = None
    last: dict[str, Any] | None = None
