"""What guessing scores, and whether a model does better by more than luck."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.metrics import Counts, Floats

# The `evidence` that a model needs on each kind of rows. Choosing epochs, settings and the blend
# on the validation rows finds some even in random labels; benchmarks/guessing.py measures it.
NEEDED = {"test": 4.0, "nested": 6.0, "validation": 25.0}
_STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 0.99])


def beats_guessing(scores: Mapping[str, Any]) -> bool:
    """Given a model's scores on some of the kinds of rows in `NEEDED`."""
    return any(scores[part]["evidence"] > NEEDED[part] for part in NEEDED if part in scores)


def is_in_doubt(scores: Mapping[str, Any]) -> bool:
    """Whether only nested cross-validation can tell a small lead from the effect of selection."""
    return not beats_guessing(scores) and scores["validation"]["evidence"] > NEEDED["nested"]


def guessing_scores(target: Indices, sizes: NDArray[Any], positive: int | None) -> dict[str, float]:
    """The scores on `target` of those who know only the `sizes` of the classes.

    For accuracy they always name the largest class. For precision, recall and F1, where that would
    give nothing, they name each class as often as it occurs.
    """
    shares = sizes.clip(min=0.5) / sizes.clip(min=0.5).sum()
    actual = np.bincount(target, minlength=len(sizes))
    random = Counts(actual * shares, actual, len(target) * sizes / sizes.sum())
    return {
        "accuracy": float(actual[sizes.argmax()] / len(target)),
        "balanced_accuracy": 1 / int(np.count_nonzero(actual)),
        "auc": 0.5,
        "precision": random.average(random.precisions(), positive),
        "recall": random.average(random.recalls(), positive),
        "f1": random.average(random.f_scores(), positive),
        "log_loss": float(-np.log(shares[target]).mean()),
    }


def evidence(target: Indices, probabilities: NDArray[Any], groups: Indices) -> float:
    """A log likelihood ratio, in nats, against labels that have nothing to do with the inputs.

    A row's probability of its label is divided by that class's mean probability. With unrelated
    labels the ratio averages 1, whatever the model's bias, so no bet on it can be expected to gain.
    This is the log of what the best stake gains. A group's rows count as far as they differ.
    """
    own = probabilities[np.arange(len(target)), target]
    ratios = own / probabilities.mean(0, dtype=np.float64)[target].clip(min=1e-30)
    gains = max((np.log1p(stake * (ratios - 1)) for stake in _STAKES), key=np.sum)
    return float(gains.sum() / design_effect(gains, groups))


def design_effect(values: Floats, groups: Indices) -> float:
    """How many times larger the variance of the mean is than if the rows were independent."""
    residuals = values - values.mean()
    if not (independent := np.square(residuals).sum()):
        return 1.0
    return max(1.0, float(np.square(np.bincount(groups, residuals)).sum() / independent))
