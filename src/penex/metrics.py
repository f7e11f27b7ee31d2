"""How right, and how well calibrated, a classifier's predictions are.

Every metric takes `target`, class indices of shape (rows,), and exactly one of `logits` and
`probabilities`, of shape (rows, classes). Arrays, lists and torch tensors all serve. A logit of
-inf rules its class out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_SUM_TOLERANCE = 0.01  # admits probabilities that were rounded to bfloat16
_LOG_TEMPERATURE_LIMIT = np.log(1e4)


class Reliability(NamedTuple):
    """The occupied bins of a reliability diagram: mean confidence, accuracy and size of each."""

    confidence: Floats
    accuracy: Floats
    rows: NDArray[np.intp]


class Counts(NamedTuple):
    """For each class: the rows rightly predicted as it, its rows, and all those predicted as it."""

    hits: NDArray[Any]
    actual: NDArray[Any]
    predicted: NDArray[Any]

    @classmethod
    def of(cls, target: NDArray[Any], chosen: NDArray[Any], classes: int) -> "Counts":
        parts = target[target == chosen], target, chosen
        return cls(*(np.bincount(part, minlength=classes) for part in parts))

    def accuracy(self) -> float:
        return float(self.hits.sum() / self.actual.sum())

    def balanced_accuracy(self) -> float:
        return float(self.recalls()[self.actual > 0].mean())

    def precisions(self) -> Floats:
        return _ratio(self.hits, self.predicted)

    def recalls(self) -> Floats:
        return _ratio(self.hits, self.actual)

    def f_scores(self, beta: float = 1.0) -> Floats:
        """Recall counts `beta` times as much as precision."""
        return _ratio((1 + beta**2) * self.hits, beta**2 * self.actual + self.predicted)

    def average(self, by_class: Floats, positive: int | None = None) -> float:
        if (positive := _positive_class(positive, len(by_class))) is not None:
            return float(by_class[positive])
        return float(by_class[self.actual + self.predicted > 0].mean())


def accuracy(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> Any:
    """`mean(argmax p == y)`. Stacked scores (..., rows, classes) give an array of shape (...)."""
    return _mean(Predictions.of(target, logits, probabilities, stacked=True).correct())


def balanced_accuracy(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> float:
    """The mean recall of the classes in `target`. Guessing among k of them gives 1 / k."""
    return Predictions.of(target, logits, probabilities).counts().balanced_accuracy()


def precision(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    positive: int | None = None,
) -> float:
    """Of the rows predicted as the class `positive`, the share that belong to it; 0 without any.

    With two classes `positive` is 1 by default. With more, the default is the mean over the
    classes that occur or are predicted: the macro average.
    """
    counts = Predictions.of(target, logits, probabilities).counts()
    return counts.average(counts.precisions(), positive)


def recall(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    positive: int | None = None,
) -> float:
    """Of the rows of the class `positive`, the share that are found. Averaged as `precision` is."""
    counts = Predictions.of(target, logits, probabilities).counts()
    return counts.average(counts.recalls(), positive)


def f1(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    positive: int | None = None,
) -> float:
    """The harmonic mean of a class's precision and recall. Averaged as `precision` is."""
    counts = Predictions.of(target, logits, probabilities).counts()
    return counts.average(counts.f_scores(), positive)


def auc(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    positive: int | None = None,
) -> float:
    """The area under the ROC curve: how often a row of a class outranks a row of another.

    Ties count half. It is that of the class `positive` against the rest, and by default the mean
    over the classes in `target`. It is NaN where there is no such pair of rows.
    """
    predictions = Predictions.of(target, logits, probabilities)
    scores, labels = predictions.probabilities(), predictions.target
    positive = _positive_class(positive, classes=scores.shape[1])
    areas = []
    for label in np.unique(labels) if positive is None else [positive]:
        column, is_own = np.ascontiguousarray(scores[:, label]), labels == label
        own, others = column[is_own], np.sort(column[~is_own])
        outranked = others.searchsorted(own, "left").sum() + others.searchsorted(own, "right").sum()
        areas.append(outranked / (2 * pairs) if (pairs := len(own) * len(others)) else np.nan)
    return float(np.mean(areas))


def log_loss(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> Any:
    """`mean(-log p_y)`, in nats. Stacked scores (..., rows, classes) give an array of shape (...).

    Nothing is clipped: a true class with probability 0 makes it infinite.
    """
    return _mean(Predictions.of(target, logits, probabilities, stacked=True).log_losses())


def brier(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> float:
    """`mean(sum_j (p_j - [j == y])^2)`: from 0 to 2, also with two classes."""
    return _mean(Predictions.of(target, logits, probabilities).squared_errors())


def ece(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    bins: int = 15,
    batch_size: int | None = None,
) -> float:
    """Expected calibration error, `sum_b rows_b / rows * |accuracy_b - confidence_b|`.

    The bins b have equal width in the top probability, and each includes its upper edge.
    With `batch_size`, it is computed for each run of that many rows and averaged by rows, as in
    the PENEX paper. That form is biased upward.
    """
    return _mean(Predictions.of(target, logits, probabilities).calibration_errors(bins, batch_size))


def reliability(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    bins: int = 15,
) -> Reliability:
    """The bins that `ece` sums over, without the empty ones: three arrays of shape (<= bins,)."""
    predictions = Predictions.of(target, logits, probabilities)
    confidence = predictions.confidence()
    cell = _bin(confidence, bins)
    sums = np.array([np.bincount(cell, each) for each in (confidence, predictions.correct(), None)])
    confident, correct, rows = sums[:, sums[-1] > 0]
    return Reliability(confident / rows, correct / rows, rows.astype(np.intp))


def margins(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> Floats:
    """`log p_y - max_{j != y} log p_j`, of shape (rows,): negative where the prediction is wrong.

    This equals the same difference of logits.
    """
    predictions = Predictions.of(target, logits, probabilities)
    own, rival = predictions.own_and_rival(predictions.centred_logits())
    return own - rival


def fit_temperature(
    target: ArrayLike, *, logits: ArrayLike | None = None, probabilities: ArrayLike | None = None
) -> Any:
    """The T in [1e-4, 1e4] that minimises the log loss of `softmax(logits / T)`.

    As in Platt scaling the targets are smoothed: each row gives `1 / (rows + 2)` of its label to
    its strongest wrong class. Otherwise a validation set without errors would drive T to 0.
    Stacked scores (..., rows, classes) give an array of shape (...).
    """
    predictions = Predictions.of(target, logits, probabilities, stacked=True)
    centred = predictions.centred_logits()
    own, rival = predictions.own_and_rival(centred)
    # No temperature changes the loss of a row whose label is ruled out, or is the only choice.
    settled = np.isinf(own) | np.isinf(rival)
    centred[settled] = own[settled] = rival[settled] = 0
    doubt = 1 / (len(predictions.target) + 2)
    labelled_gap = -((1 - doubt) * own + doubt * rival).mean(-1)
    return _plain(np.exp(-_log_inverse_temperature(centred, labelled_gap)))


def bootstrap_interval(
    metric: Callable[..., float],
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """The percentile interval of `metric`, over rows drawn with replacement.

    `metric` is called like those of this module, and gives one number.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level}")
    given = Predictions.of(target, logits, probabilities)
    kind = "logits" if given.are_logits else "probabilities"
    random, rows = np.random.default_rng(seed), len(given.target)
    draws = (random.integers(rows, size=rows) for _ in range(_positive("resamples", resamples)))
    values = [metric(given.target[draw], **{kind: given.scores[draw]}) for draw in draws]
    # Interpolating between infinite log losses would give NaN.
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="nearest")
    return float(low), float(high)


@dataclass(frozen=True)
class Predictions:
    """Checked labels and scores, and the values of shape (..., rows) that metrics average."""

    target: NDArray[np.intp]
    scores: NDArray[np.floating]
    are_logits: bool

    @classmethod
    def of(
        cls,
        target: ArrayLike,
        logits: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        *,
        stacked: bool = False,
    ) -> "Predictions":
        if (logits is None) == (probabilities is None):
            raise TypeError("give exactly one of logits= and probabilities=")
        are_logits = logits is not None
        labels, scores = _array(target), _array(logits if are_logits else probabilities)
        scores = scores.astype(np.result_type(scores, np.float32), copy=False)
        _check_shapes(labels, scores, stacked)
        _check_labels(labels, classes=scores.shape[-1])
        (_check_logits if are_logits else _check_probabilities)(scores)
        return cls(labels.astype(np.intp, copy=False), scores, are_logits)

    def correct(self) -> NDArray[np.bool_]:
        return self.scores.argmax(-1) == self.target

    def counts(self) -> Counts:
        return Counts.of(self.target, self.scores.argmax(-1), self.scores.shape[-1])

    def confidence(self) -> Floats:
        return _row_max(self.probabilities()).astype(np.float64)

    def log_losses(self) -> Floats:
        if not self.are_logits:
            return -_log(self.scores[self._labelled])
        centred = self.centred_logits()
        own = centred[self._labelled]
        return np.log(_row_sum(np.exp(centred, out=centred))) - own

    def squared_errors(self) -> Floats:
        errors = self.probabilities().astype(np.float64, copy=not self.are_logits)
        errors[self._labelled] -= 1
        return _row_dot(errors, errors)

    def calibration_errors(self, bins: int = 15, batch_size: int | None = None) -> Floats:
        """Each row's `correct - confidence`, signed so that its bin's sum is positive."""
        confidence = self.confidence()
        errors, cell = self.correct() - confidence, _bin(confidence, bins)
        if batch_size is not None:
            cell += np.arange(len(cell)) // _positive("batch_size", batch_size) * bins
        return errors * np.sign(np.bincount(cell, errors))[cell]

    def probabilities(self) -> NDArray[np.floating]:
        if not self.are_logits:
            return self.scores
        weights = self.centred_logits()
        np.exp(weights, out=weights)
        return np.divide(weights, _row_sum(weights)[..., None], out=weights)

    def centred_logits(self) -> Floats:
        """A new array of logits, the largest of each row 0."""
        logits = self.scores.astype(np.float64) if self.are_logits else _log(self.scores)
        logits -= _row_max(logits)[..., None]
        return logits

    def own_and_rival(self, logits: Floats) -> tuple[Floats, Floats]:
        """The logit of the labelled class, and the largest of the others."""
        own = logits[self._labelled]
        logits[self._labelled] = -np.inf  # for a moment, which spares a copy
        rival = _row_max(logits)
        logits[self._labelled] = own
        return own, rival

    @property
    def _labelled(self) -> tuple[Any, ...]:
        return ..., np.arange(len(self.target)), self.target


def _log_inverse_temperature(centred: Floats, labelled_gap: Floats) -> Floats:
    """Solve for the point where the model expects the gap to the top logit that the labels show.

    That is where the loss, convex in 1 / T, is flat. The expected gap falls almost as a power of
    1 / T, so Newton's method on logarithms needs few steps. Bisection catches those that overshoot.
    """
    gaps = np.where(np.isinf(centred), 0, centred) if centred.min() == -np.inf else centred
    weights = np.empty_like(centred)
    guess = np.zeros_like(labelled_gap)
    low, high = guess - _LOG_TEMPERATURE_LIMIT, guess + _LOG_TEMPERATURE_LIMIT
    active = labelled_gap > 0  # tied logits keep T = 1
    for _ in range(50):
        inverse = np.exp(guess)
        np.exp(np.multiply(centred, inverse[..., None, None], out=weights), out=weights)
        total = _row_sum(weights)
        weights *= gaps
        mean = _row_sum(weights) / total
        variance = (_row_dot(weights, gaps) / total - mean**2).mean(-1)
        gap = -mean.mean(-1)
        low, high = np.where(gap > labelled_gap, (guess, high), (low, guess))
        with np.errstate(all="ignore"):  # a step that is not finite fails the test below
            newton = guess + np.log(gap / labelled_gap) * gap / (inverse * variance)
        better = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        guess, active = np.where(active, better, guess), active & (abs(better - guess) > 1e-3)
        if not active.any():
            break
    return guess


def _bin(confidence: Floats, bins: int) -> NDArray[np.intp]:
    """Which of `bins` equal parts of [0, 1] each confidence falls in, upper edges included."""
    return np.searchsorted(np.arange(1, _positive("bins", bins)) / bins, confidence)


def _array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a torch tensor; NumPy has no bfloat16
        narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow else values).numpy(force=True)
    return np.asarray(values)


def _check_shapes(labels: NDArray[Any], scores: NDArray[Any], stacked: bool) -> None:
    if scores.ndim < 2 or (scores.ndim > 2 and not stacked) or scores.shape[-1] < 2:
        raise ValueError(
            f"scores must have shape (rows, classes), with a column for each of at least two "
            f"classes; got {scores.shape}"
        )
    if labels.shape != scores.shape[-2:-1]:
        raise ValueError(
            f"target must have shape ({scores.shape[-2]},), one class index for each row of "
            f"scores; got {labels.shape}"
        )
    if not scores.size:
        raise ValueError("there are no rows to score")


def _check_labels(labels: NDArray[Any], classes: int) -> None:
    if labels.dtype.kind not in "biu":
        raise ValueError(f"target must hold integer class indices; got dtype {labels.dtype}")
    for label in int(labels.min()), int(labels.max()):
        if not 0 <= label < classes:
            raise ValueError(f"target holds {label}, but the classes are 0 to {classes - 1}")


def _check_logits(logits: NDArray[Any]) -> None:
    if not logits.max() < np.inf:
        raise ValueError("logits hold NaN or +inf; training may have diverged")
    if logits.min() == -np.inf and _row_max(logits).min() == -np.inf:
        raise ValueError("a row of logits is -inf throughout, which rules out every class")


def _check_probabilities(probabilities: NDArray[Any]) -> None:
    if np.isnan(lowest := probabilities.min()):
        raise ValueError("probabilities hold NaN; training may have diverged")
    if lowest < 0:
        raise ValueError(f"probabilities hold {lowest:g}; pass raw outputs as logits=")
    sums = _row_sum(probabilities).ravel()
    if abs((worst := sums[abs(sums - 1).argmax()]) - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"a row of probabilities sums to {worst:g}, not 1; pass raw outputs as logits="
        )


def _positive_class(positive: int | None, classes: int) -> int | None:
    if positive is not None and not 0 <= positive < classes:
        raise ValueError(f"positive is {positive}, but the classes are 0 to {classes - 1}")
    return 1 if positive is None and classes == 2 else positive


def _ratio(part: NDArray[Any], whole: NDArray[Any]) -> Floats:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _positive(name: str, value: int) -> int:
    if value < 1:
        raise ValueError(f"{name} must be at least 1; got {value}")
    return value


def _log(probabilities: NDArray[np.floating]) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities, dtype=np.float64)


# Over a few classes these three are several times as fast as `max(-1)` and `sum(-1)`.
def _row_max(values: NDArray[Any]) -> NDArray[Any]:
    return np.take_along_axis(values, values.argmax(-1, keepdims=True), -1)[..., 0]


def _row_sum(values: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("...j->...", values)


def _row_dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("...j,...j->...", left, right)


def _mean(values: NDArray[Any]) -> Any:
    return _plain(values.mean(-1))


def _plain(values: NDArray[Any]) -> Any:
    return values if values.ndim else float(values)
