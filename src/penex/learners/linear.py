"""Multinomial logistic regression, along a path of ever weaker squared penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from penex.data.tables.encoding import TableEncoder
from penex.learners.base import Context, Encoder, Learner, Predictor
from penex.noise.arrays import at_most
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import History, Trained, Validator

_MOST_DENSE_LEVELS = 100
_MOST_DENSE_ROWS = 200_000  # more would hardly move so few weights
_STOPPING = {"maxiter": 30, "ftol": 1e-5}  # each step on the path starts from the last


@dataclass(frozen=True, kw_only=True)
class Linear(Learner):
    """Its features may be an array or a SciPy sparse matrix. Validation chooses the penalty."""

    # Against the summed log loss, as scikit-learn's `LogisticRegression(alpha=...)`.
    penalties: tuple[float, ...] = (300, 50, 10, 2, 0.4, 0.08, 0.016)

    name = "linear"
    encoder: ClassVar[type[Encoder] | None] = TableEncoder

    @property
    def title(self) -> str:
        return "a linear model"

    def encode(self, encoder: Any, features: Any) -> Any:
        if not isinstance(encoder, TableEncoder):
            return super().encode(encoder, features)
        encoded = encoder.compact(features)
        return encoded.sparse() if encoded.layout.starts[-1] > _MOST_DENSE_LEVELS else encoded[:]

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        random, trained = np.random.default_rng(seed), Trained(History())
        validator, rows = Validator(examples, random), examples.targets.draw(examples.train, random)
        if isinstance(examples.features, np.ndarray):
            rows = at_most(rows, _MOST_DENSE_ROWS, seed)
        features, held_out = examples.features[rows], examples.features[validator.rows]
        wanted = examples.probabilities(rows)
        weights = np.zeros((features.shape[1] + 1, wanted.shape[1]), np.float32)
        for step, penalty in enumerate(self.penalties, 1):
            weights = _minimise(features, wanted, penalty, weights)
            logits = held_out @ weights[:-1] + weights[-1]
            validator.record([trained.history], step, logits[None])
            if trained.history.best_epoch == step:
                trained.best = {"slopes": weights[:-1], "intercepts": weights[-1]}
            elif step - trained.history.best_epoch == 2 or trained.history.diverged_at:
                break
        return [trained]

    def predictor(self, weights: Weights) -> Predictor:
        return lambda features, device: linear_logits(features, weights)


def linear_logits(features: Any, weights: Weights) -> NDArray[Any]:
    return features @ weights["slopes"] + weights["intercepts"]


def _minimise(
    features: Any, wanted: NDArray[np.float32], penalty: float, start: NDArray[np.float32]
) -> NDArray[np.float32]:
    """The slopes and, in a last row, the intercepts, which are not penalised."""
    from scipy.optimize import minimize  # a third of a second that predicting need not spend

    transposed = features.T

    def loss_and_gradient(vector: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = vector.reshape(start.shape).astype(np.float32)
        slopes = weights[:-1]
        logits = np.asfortranarray(features @ slopes + weights[-1])  # sums over classes are faster
        logits -= logits.max(1, keepdims=True)
        exponentials = np.exp(logits)
        totals = exponentials.sum(1, keepdims=True)
        errors = exponentials / totals - wanted
        loss = np.log(totals).sum(dtype=float) - (wanted * logits).sum(dtype=float)
        loss += penalty / 2 * np.square(slopes).sum(dtype=float)
        gradient = np.vstack([transposed @ errors + penalty * slopes, errors.sum(0)], dtype=float)
        return loss, gradient.ravel()

    best = minimize(
        loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=_STOPPING
    )
    return best.x.reshape(start.shape).astype(np.float32)
