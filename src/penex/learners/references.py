"""Boosted trees, to show in a comparison where the networks stand on a table.

They get the same rows, and the same early stopping and calibration, but no search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from penex.data.tables.encoding import TableEncoder
from penex.learners.base import Context, Learner, Predictor
from penex.learners.booster import is_available
from penex.learners.trees import Trees
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import History, Trained, Validator

_CHECK_EVERY = 5


@dataclass(frozen=True, kw_only=True)
class AdaBoost(Learner):
    """scikit-learn's. It is never saved."""

    rounds: int = 100

    name, title = "adaboost", "AdaBoost"
    encoder = TableEncoder

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        from sklearn.ensemble import AdaBoostClassifier
        from sklearn.tree import DecisionTreeClassifier

        classes, x = examples.targets.classes, examples.features
        tree = DecisionTreeClassifier(max_leaf_nodes=max(16, 8 * classes), max_features="sqrt")
        model = AdaBoostClassifier(tree, n_estimators=self.rounds, random_state=seed)
        validator, history = Validator(examples, np.random.default_rng(seed)), History()
        with threadpool_limits(1):
            try:
                model.fit(x[examples.train], examples.labels[examples.train])
            except ValueError:  # AdaBoost gives up when its first tree is no better than chance
                return [Trained(History(diverged_at=1))]
            for rounds, logits in enumerate(_stages(model, classes, x[validator.rows]), 1):
                if rounds == 1 or rounds % _CHECK_EVERY == 0:
                    validator.record([history], rounds, logits[None])
        return [Trained(history, {"model": model, "classes": classes, "best": history.best_epoch})]

    def predictor(self, weights: Weights) -> Predictor:
        def predict(features: NDArray[Any], device: str | None) -> NDArray[Any]:
            with threadpool_limits(1):
                stages = _stages(weights["model"], weights["classes"], features)
                return next(islice(stages, weights["best"] - 1, None))

        return predict


class GradientBoosting(Trees):
    name, title = "gradient_boosting", "Gradient boosting"


def references(rows: int) -> list[Learner]:
    """For this many training rows."""
    return [AdaBoost(), GradientBoosting().sized(rows)] if is_available() else [AdaBoost()]


def _stages(model: Any, classes: int, features: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """The logits after each round."""
    for probabilities in model.staged_predict_proba(features):
        full = np.full((len(features), classes), 1e-12)  # a class may have no training row
        full[:, model.classes_] += probabilities
        yield np.log(full).astype(np.float32)
