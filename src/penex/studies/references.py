"""Boosted trees, to show where the networks stand on a table.

They get the same features and rows, and the same early stopping and temperature, but no search.
"""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from penex import metrics
from penex.models.ensemble import Features, prepare
from penex.studies.store import Record
from penex.studies.tasks import Task
from penex.training.loop import History

TITLES = {"adaboost": "AdaBoost", "gradient_boosting": "Gradient boosting"}
_ROUNDS = 100
_CHECK_EVERY = 5


def adaboost(task: Task, features: Features, device: torch.device) -> Record:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(max_leaf_nodes=max(16, 8 * task.classes), max_features="sqrt")
    return _boost(task, features, AdaBoostClassifier(tree, n_estimators=_ROUNDS))


def gradient_boosting(task: Task, features: Features, device: torch.device) -> Record:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return _boost(
        task, features, HistGradientBoostingClassifier(max_iter=_ROUNDS, early_stopping=False)
    )


def _boost(task: Task, features: Features, model: Any) -> Record:
    _, examples, test = prepare(features, task.split, task.classes, task.recipe)
    x, y = examples.features, examples.labels

    def stages(rows: NDArray[np.int64]) -> Iterable[NDArray[np.float32]]:
        for probabilities in model.staged_predict_proba(x[rows]):
            full = np.full((len(rows), task.classes), 1e-12)  # a class may have no training row
            full[:, model.classes_] += probabilities
            yield np.log(full).astype(np.float32)

    history, target = History(), y[examples.validation]
    with threadpool_limits(1):
        try:
            model.set_params(random_state=task.split.seed).fit(x[examples.train], y[examples.train])
        except ValueError:  # AdaBoost gives up when its first tree is no better than chance
            return Record([{"history": asdict(History(diverged_at=1))}], {})
        for rounds, logits in enumerate(stages(examples.validation), 1):
            if rounds == 1 or rounds % _CHECK_EVERY == 0:
                temperature = metrics.fit_temperature(target, logits=logits)
                log_loss = metrics.log_loss(target, logits=logits / temperature)
                if log_loss < history.best_log_loss:
                    history = History(
                        best_epoch=rounds, best_log_loss=log_loss, temperature=temperature
                    )
        best = next(each for n, each in enumerate(stages(test), 1) if n == history.best_epoch)
    return Record([{"history": asdict(history)}], {"0/early_stopped": best / history.temperature})
