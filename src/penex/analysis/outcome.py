"""What a comparison measured, before any statistics."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from penex.data import Dataset, Split

Protocol = Literal["early_stopped", "last_epoch"]


@dataclass(frozen=True)
class Evaluation:
    """One method, tuned for one protocol, on one split."""

    method: str
    protocol: Protocol
    split: int  # position in `Outcome.splits`
    settings: dict[str, float]  # "learning_rate", and the loss's own
    epoch: int
    temperature: float
    validation_log_loss: float
    test_logits: NDArray[np.float32] | None  # divided by the temperature; None if it diverged
    curves: dict[str, list[float]]  # by epoch: "validation_log_loss", "validation_accuracy"
    shared: float | None = None  # PENEX only: the share of steps with the normaliser shared


@dataclass(frozen=True)
class Suspect:
    """A row whose label the models doubt."""

    row: int
    label: int
    suggestion: int
    label_probability: float
    suggestion_probability: float
    added_noise: bool  # the study itself changed this label


@dataclass(frozen=True)
class Outcome:
    dataset: Dataset
    splits: list[Split]
    methods: dict[str, str]  # key: title, in the order to show
    references: dict[str, str]  # the same for rows that are not the network, "early_stopped" only
    evaluations: list[Evaluation]
    trials: list[dict[str, Any]]  # every tuning fit: method, fold, settings, a score by protocol
    diverged: list[dict[str, Any]]  # method, stage ("tuning" or "final"), seed, settings, epoch
    suspects: list[Suspect]  # most doubtful first
    settings: dict[str, Any]  # flat: model (a sentence), epochs, trials, label_noise, ...
