"""What any learner is given to learn from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Weights = dict[str, Any]  # what a learner learned: NumPy arrays, if it is to be saved


@dataclass(frozen=True)
class Targets:
    """What there is to learn beside the given labels. Arrays have an entry for every row."""

    classes: int
    weights: NDArray[np.float64] | None = None  # rows count in proportion to these
    soft: NDArray[Any] | None = None  # class probabilities, to use in place of the labels
    wrong_share: float | None = None  # of the labels, if known; 0 turns the noise floor off

    @property
    def has_floor(self) -> bool:
        """Whether calibration allows for wrong labels. Soft targets are corrected already."""
        return self.soft is None and self.wrong_share != 0

    def draw(self, rows: Rows, random: np.random.Generator) -> Rows:
        """Resample `rows` by weight: each appears within one of its expected count."""
        if self.weights is None:
            return rows
        ends = self.weights[rows].cumsum()
        points = (np.arange(len(rows)) + random.random()) * (ends[-1] / len(rows))
        return rows[ends[:-1].searchsorted(points, "right")]

    def take(self, rows: Rows) -> "Targets":
        arrays = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        taken: dict[str, Any] = {name: each[rows] for name, each in arrays.items()}
        return replace(self, **taken)


@dataclass(frozen=True)
class Examples:
    features: Any  # of every row; may be mapped from a file
    labels: Rows
    targets: Targets
    train: Rows
    validation: Rows  # without any, the last epoch is kept, uncalibrated

    def probabilities(self, rows: Rows) -> NDArray[np.float32]:
        """The soft targets of some rows, or else their labels one-hot."""
        if self.targets.soft is not None:
            return self.targets.soft[rows]
        return (self.labels[rows, None] == np.arange(self.targets.classes)).astype(np.float32)
