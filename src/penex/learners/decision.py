"""From calibrated probabilities to a class. The rule never changes the probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex.errors import InputError
from penex.metrics import Counts

_RARE = 0.5  # of an even share of the rows
_OVERLOOKED = 0.25  # a recall
# The accuracy that the default gives up at most, to find a rare class.
_PRICE_WITH_TWO_CLASSES, _PRICE_WITH_MORE = 0.02, 0.005
_BETAS = {"precision": 0.5, "f1": 1.0, "recall": 2.0}
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class Decision:
    """The likeliest class, unless there is a `threshold` or there are `weights`."""

    positive: int | None = None  # of two classes, the one that is sought
    threshold: float | None = None  # the least probability at which it is predicted
    weights: list[float] | None = None  # with more classes, factors on their probabilities
    aim: str = "accuracy"  # or another value of `optimise`; "rare" by default; or the user's "own"

    def choose(self, probabilities: NDArray[Any]) -> NDArray[np.intp]:
        if self.threshold is not None and self.positive is not None:
            found = probabilities[:, self.positive] >= self.threshold
            return np.where(found, self.positive, 1 - self.positive)
        return (probabilities * self.weights if self.weights else probabilities).argmax(1)

    def at(self, threshold: float, classes: int) -> "Decision":
        if classes != 2:
            raise InputError(f"`threshold` is for two classes; the model has {classes:,}.")
        if not 0 <= threshold <= 1:
            raise InputError(f"`threshold` is a probability from 0 to 1, not {threshold:g}.")
        return Decision(1 if self.positive is None else self.positive, float(threshold), aim="own")


def fit_decision(
    probabilities: NDArray[Any], sizes: NDArray[Any], aim: str | None, positive: int | None
) -> Decision:
    """The best rule for `aim`, given out-of-fold probabilities and the rows of each class.

    Rules are judged by the scores that the probabilities themselves expect. A few labels of a rare
    class would judge them less steadily, and could no longer score the chosen rule fairly.
    """
    if len(sizes) == 2 and positive is None:
        positive = 0 if sizes[0] < 0.4 * sizes.sum() else 1  # the rarer, or as in "no" and "yes"
    probabilities = probabilities[:: 1 + probabilities.size // _MOST_CELLS]
    likeliest = Decision(positive, aim=aim or "accuracy")
    usual = _expected(likeliest, probabilities)
    if aim is None:
        rare = (sizes > 0) & (sizes < _RARE * sizes.mean())
        return _find(rare & (usual.recalls() < _OVERLOOKED), likeliest, probabilities, sizes)
    if aim == "accuracy":
        return likeliest

    def score(rule: Decision) -> float:
        counts = _expected(rule, probabilities)
        if aim == "balanced_accuracy":
            return counts.balanced_accuracy()
        return counts.average(counts.f_scores(_BETAS[aim]), positive)

    return max([likeliest, *_rules(sizes > 0, sizes, positive, aim)], key=score)


def _find(
    overlooked: NDArray[np.bool_],
    likeliest: Decision,
    probabilities: NDArray[Any],
    sizes: NDArray[Any],
) -> Decision:
    """The rule with the best F1 on the `overlooked` classes, of those that cost little accuracy."""
    if not overlooked.any():
        return likeliest
    price = _PRICE_WITH_TWO_CLASSES if len(sizes) == 2 else _PRICE_WITH_MORE
    least = _expected(likeliest, probabilities).accuracy() - price

    def score(rule: Decision) -> float:
        counts = _expected(rule, probabilities)
        return counts.f_scores()[overlooked].mean() if counts.accuracy() >= least else -1

    return max([likeliest, *_rules(overlooked, sizes, likeliest.positive, "rare")], key=score)


def _rules(
    favoured: NDArray[np.bool_], sizes: NDArray[Any], positive: int | None, aim: str
) -> Iterator[Decision]:
    """Round thresholds for two classes; for more, weights that undo ever more of the imbalance."""
    if positive is not None:
        for smaller in np.geomspace(0.5, 0.0001, 100):
            rounded = float(f"{smaller:.2g}")
            yield Decision(positive, rounded, aim=aim)
            yield Decision(positive, round(1 - rounded, 6), aim=aim)
        return
    rarity = np.where(favoured, sizes.max() / sizes.clip(min=1), 1)
    for power in np.linspace(0.05, 1, 20):
        yield Decision(weights=(rarity**power).round(3).tolist(), aim=aim)


def _expected(rule: Decision, probabilities: NDArray[Any]) -> Counts:
    chosen, classes = rule.choose(probabilities), probabilities.shape[1]
    hits = np.bincount(chosen, probabilities[np.arange(len(chosen)), chosen], classes)
    actual = np.einsum("ij->j", probabilities, dtype=np.float64)
    return Counts(hits, actual, np.bincount(chosen, minlength=classes))
