"""Boosted trees, to show in a comparison where the networks stand on a table.

They get the same rows, and the same early stopping and calibration, but no search.
"""

import numpy as np

from penex.learners.base import Learner
from penex.learners.booster import Matrix, is_available
from penex.learners.trees import Trees


class GradientBoosting(Trees):
    name, title = "gradient_boosting", "Gradient boosting"


class AdaBoost(Trees):
    """Gentle AdaBoost (Friedman et al., 2000): Newton steps on `exp(-y * log_odds / 2)`.

    Each class is set against the rest, so only the loss differs from `GradientBoosting`.
    """

    name, title = "adaboost", "AdaBoost"

    def _derivatives(self, scores: Matrix, wanted: Matrix) -> tuple[Matrix, Matrix]:
        weights = np.exp(_log_odds(scores).clip(-40, 40) / 2)
        positive, negative = wanted / weights, (1 - wanted) * weights
        return (negative - positive) / 2, (negative + positive) / 4

    def _logits(self, scores: Matrix) -> Matrix:
        return -np.logaddexp(0, -_log_odds(scores))


def references(rows: int) -> list[Learner]:
    """For this many training rows."""
    return [AdaBoost().sized(rows), GradientBoosting().sized(rows)] if is_available() else []


def _log_odds(scores: Matrix) -> Matrix:
    return scores - scores[::-1] if len(scores) == 2 else scores
