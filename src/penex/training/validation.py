"""Calibration and the choice of epoch, for every loss and every learner alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex import metrics
from penex.noise.floor import floor_log_loss
from penex.training.examples import Examples

_DIVERGED_LOGIT = 1e4
_NEWTON_STEPS = 6


@dataclass
class History:
    """How a fit did on the validation rows. Its best epoch is judged after calibration."""

    log_losses: list[float] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    shared: list[bool] = field(default_factory=list)  # PENEX's switch, at evenly spaced steps
    best_epoch: int = 0
    best_log_loss: float = math.inf
    temperature: float = 1.0
    wrong_share: float = 0.0  # that the noise floor found; see `Task`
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
        self.rows = examples.targets.draw(rows, random)
        self.targets = examples.targets.take(self.rows)
        soft = self.targets.soft
        self.labels = examples.labels[self.rows] if soft is None else soft.argmax(1)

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
        """Each fit's best temperature for the targets, and its log loss once calibrated."""
        temperatures = metrics.fit_temperature(self.labels, logits=logits)
        scaled = logits / temperatures[:, None, None]
        if self.targets.soft is not None:
            factors, log_losses = _fit_soft(self.targets.soft, scaled)
            return temperatures / factors, log_losses
        if self.targets.has_floor:
            return temperatures, floor_log_loss(self.labels, scaled, self.targets.wrong_share)
        return temperatures, metrics.log_loss(self.labels, logits=scaled)


def _fit_soft(soft: NDArray[Any], logits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The factor on each fit's logits with the least cross-entropy to `soft`, and that loss."""
    by_class = np.ascontiguousarray(logits.swapaxes(1, 2))  # sums over few classes are faster
    by_class -= by_class.max(1, keepdims=True)
    wanted, better = (soft.T * by_class).sum(1).mean(1), np.ones(len(logits))
    for _ in range(_NEWTON_STEPS):
        factors = better
        weights = np.exp(factors[:, None, None] * by_class)
        total = weights.sum(1)
        mean, square = ((weights * each).sum(1) / total for each in (by_class, by_class**2))
        step = (wanted - mean.mean(1)) / ((square - mean**2).mean(1) + 1e-9)
        better = np.clip(factors + step, factors / 2, 1)  # soft targets want no sharper logits
    return factors, np.log(total).mean(1) - factors * wanted


@dataclass
class Trained:
    """What a learner returns for one trial. Weights are None if it diverged too soon."""

    history: History = field(default_factory=History)
    best: dict[str, Any] | None = None
    last: dict[str, Any] | None = None
