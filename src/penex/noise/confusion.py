"""Which classes are mistaken for which, found by EM."""

from dataclasses import dataclass

import numpy as np
import scipy

from penex.noise.arrays import UNCHECKED, Floats, Indices, one_hot, softmax
from penex.noise.floor import fit_floor

_FIRST_STEPS, _FURTHER_STEPS = 60, 25
_PRIOR_ROWS = 10  # for each class, of errors spread evenly
_CHECKED_WEIGHT = 5  # or the many unchecked rows would outvote the checks
_LEAST_ETA = 0.05  # EM never leaves 0
_SHARPEST = 8.0


@dataclass(frozen=True)
class Confusion:
    """The true class follows `softmax(scale * logits + bias)`, and the label follows from it."""

    scale: float
    bias: Floats
    transitions: Floats  # P(label | true class), of shape (true class, label)

    @classmethod
    def fit(cls, labels: Indices, logits: Floats) -> "Confusion":
        """Start from the noise floor, and stay near it where rows are few."""
        classes, floor = logits.shape[1], fit_floor(labels, logits=logits)
        scale = min(1 / floor.temperature, _SHARPEST)
        start = cls(scale, np.zeros(classes), _spread_evenly(floor.share, classes))
        return start.refined(labels, logits, np.full(len(labels), UNCHECKED), _FIRST_STEPS)

    def refined(
        self, labels: Indices, logits: Floats, checked: Indices, steps: int = _FURTHER_STEPS
    ) -> "Confusion":
        """After more steps of EM, in which the `checked` rows' true classes are known."""
        classes, known = logits.shape[1], checked != UNCHECKED
        even = _spread_evenly(1 - float(self.transitions.diagonal().mean()), classes)
        weights, model = np.where(known, _CHECKED_WEIGHT, 1.0), self
        by_label = scipy.sparse.csr_array(one_hot(labels, classes).T * weights)
        for _ in range(steps):
            prior = model.prior(logits)
            posterior = model.update(prior, labels)
            posterior[known] = one_hot(checked[known], classes)
            counts = (by_label @ posterior).T + _PRIOR_ROWS * even
            expected = (prior * logits).sum(1)
            curvature = weights @ ((prior * logits**2).sum(1) - expected**2)
            newton = weights @ ((posterior * logits).sum(1) - expected) / (curvature + 1)
            model = Confusion(
                float(np.clip(model.scale + newton, model.scale / 2, _SHARPEST)),
                model.bias + np.log((weights @ posterior + 1) / (weights @ prior + 1)),
                counts / counts.sum(1, keepdims=True),
            )
        return model

    def prior(self, logits: Floats) -> Floats:
        """The probabilities of the true class, before the label is seen."""
        return softmax(self.scale * logits + self.bias)

    def update(self, prior: Floats, labels: Indices) -> Floats:
        """And after."""
        joint = prior * self.transitions.T[labels]
        return joint / joint.sum(1, keepdims=True)


def _spread_evenly(share: float, classes: int) -> Floats:
    eta = np.clip(share / (1 - 1 / classes), _LEAST_ETA, 1)
    return (1 - eta) * np.eye(classes) + eta / classes
