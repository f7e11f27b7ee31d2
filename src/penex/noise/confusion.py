"""What can be told without checks: which classes are mistaken for which, found by EM."""

from dataclasses import dataclass

import numpy as np

from penex.noise.arrays import Floats, Indices, one_hot, softmax
from penex.noise.floor import fit_floor

_STEPS = 60
_PRIOR_ROWS = 10  # for each class, of errors spread evenly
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
        classes = logits.shape[1]
        floor = fit_floor(labels, logits=logits)
        eta = max(floor.share / (1 - 1 / classes), _LEAST_ETA)
        even = (1 - eta) * np.eye(classes) + eta / classes
        model = cls(min(1 / floor.temperature, _SHARPEST), np.zeros(classes), even)
        given = one_hot(labels, classes)
        for _ in range(_STEPS):
            prior = model.prior(logits)
            posterior = model.update(prior, labels)
            counts = posterior.T @ given + _PRIOR_ROWS * even
            expected = (prior * logits).sum(1)
            curvature = (prior * logits**2).sum() - expected @ expected
            newton = ((posterior * logits).sum() - expected.sum()) / (curvature + 1)
            model = cls(
                float(np.clip(model.scale + newton, model.scale / 2, _SHARPEST)),
                model.bias + np.log((posterior.sum(0) + 1) / (prior.sum(0) + 1)),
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
