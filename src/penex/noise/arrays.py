"""The argument checks and array operations that this package's modules share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penex.errors import InputError
from penex.metrics import Predictions

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

UNCHECKED = -1
_LOWEST_LOGIT = -40.0  # stands in for the logarithm of 0


def labels_and_logits(
    labels: ArrayLike, logits: ArrayLike | None, probabilities: ArrayLike | None
) -> tuple[Indices, Floats]:
    """Validated labels, and finite logits whose largest in each row is 0."""
    predictions = Predictions.of(labels, logits, probabilities)
    centred = predictions.centred_logits()
    return predictions.target, np.nan_to_num(centred, copy=False, neginf=_LOWEST_LOGIT)


def checked_classes(checked: ArrayLike | None, rows: int, classes: int | None = None) -> Indices:
    if checked is None:
        return np.full(rows, UNCHECKED)
    values = np.asarray(checked)
    if values.shape != (rows,) or values.dtype.kind not in "iu":
        raise InputError(
            f"`checked` must hold {rows} integers: each row's class, or -1 if it was not checked; "
            f"got {values.dtype} of shape {values.shape}."
        )
    wrong = (values < UNCHECKED) | (values >= (classes or np.inf))
    if wrong.any():
        raise InputError(f"`checked` holds {values[wrong][0]}, which is neither a class nor -1.")
    return values.astype(np.intp)


def check_share(share: float, classes: int) -> None:
    """At the limit, a label says nothing of the true class."""
    limit = 1 - 1 / classes
    if not 0 <= share < limit:
        raise InputError(
            f"With {classes} classes, the share of wrong labels must be at least 0 and below "
            f"{limit:.3g}, such as 0.1 for a tenth; got {share:g}."
        )


def at_most(rows: Indices, count: int, seed: int = 0) -> Indices:
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))


def softmax(logits: Floats) -> Floats:
    """SciPy's would add a quarter of a second of imports to `predict`."""
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def one_hot(labels: Indices, classes: int) -> Floats:
    return (labels[:, None] == np.arange(classes)).astype(np.float32)
