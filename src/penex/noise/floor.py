"""The noise floor: a calibration to the true class, fitted on labels of which some are wrong.

A given label is modelled as drawn from `(1 - eta) * softmax(logits / T) + eta / classes`. Labels
that are wrong at random set a floor under every class's frequency, however sure the model is.
`eta` absorbs it, and leaves `softmax(logits / T)` as the probability of the true class.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from penex.metrics import fit_temperature
from penex.noise.arrays import Floats, Indices, at_most, check_share, labels_and_logits, softmax

# Gains in summed log likelihood: a 95% likelihood interval, and one standard error.
_SIGNIFICANT, _ONE_ERROR = 1.92, 0.5
_ROUGHLY, _STANDARD_ERRORS = 0.9, 2  # the allowances for a stated share, and for chance
_IMBALANCED, _HIGHEST_BASE_RATE = 0.7, 0.1  # shares of the commonest label, and of wrong ones
_MOST_ROWS, _MOST_CELLS = 50_000, 2_000_000
# (factors on the logits, values of eta)
_FINE = np.geomspace(1, 16, 80), np.r_[0, 0.002, 0.005, np.arange(1, 91) / 100]
_COARSE = np.geomspace(1, 8, 10), np.linspace(0, 0.9, 16) ** 2


@dataclass(frozen=True)
class Floor:
    """A temperature for the true class, and the share of labels that look wrong at random.

    Systematic errors look right to a model, so a share that was not stated is a lower bound.
    """

    temperature: float
    share: float

    def probabilities(self, logits: ArrayLike) -> Floats:
        """Of the true class, from the model's logits or log probabilities on any rows."""
        return softmax(np.asarray(logits, np.float64) / self.temperature)


def fit_floor(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    share: float | None = None,
) -> Floor:
    """Fit the floor to predictions for rows that the model did not train on.

    Unless a likelihood ratio test supports a floor, the share is 0 and this is plain temperature
    scaling. Give `share` if you know how many of the labels are wrong. It is estimated all the same
    if the model agrees with too many labels for that share to be wrong at random.
    """
    given, centred = labels_and_logits(labels, logits, probabilities)
    classes = centred.shape[1]
    if share is not None:
        check_share(share, classes)
    rows = _sample(*centred.shape)
    given, centred = given[rows], centred[rows]
    plain = fit_temperature(given, logits=centred)
    if share == 0:
        return Floor(plain, 0.0)
    if share is not None and _is_too_many(share, given, centred):
        share = None
    factors, etas = _FINE[0], _etas(_FINE[1], share, classes)
    likelihood = _likelihood(given, centred / plain, factors, etas)
    if share is None and likelihood.max() < likelihood[:, 0].max() + _SIGNIFICANT:
        return Floor(plain, 0.0)
    # Overconfidence costs more than underconfidence, so take the mildest factor that fits.
    mildest = np.argmax(likelihood.max(1) >= likelihood.max() - _ONE_ERROR)
    found = etas[likelihood[mildest].argmax()] * (1 - 1 / classes)
    if share is None and _is_base_rate(found, given):
        return Floor(plain, 0.0)
    return Floor(float(plain / factors[mildest]), share or float(found))


def floor_log_loss(labels: Indices, logits: Floats, share: float | None = None) -> Floats:
    """The log loss of the labels under the best floor, quickly enough to judge every epoch.

    `logits`, of shape (..., rows, classes), are already scaled by their plain temperature. A floor
    that was not stated is charged the likelihood that would make it significant.
    """
    rows = _sample(*logits.shape[-2:])
    logits = logits[..., rows, :]
    etas = _etas(_COARSE[1], share, logits.shape[-1])
    likelihood = _likelihood(labels[rows], logits - logits.max(-1, keepdims=True), _COARSE[0], etas)
    if share is None:
        likelihood[..., 1:] -= _SIGNIFICANT
        likelihood[..., _is_base_rate(etas * (1 - 1 / logits.shape[-1]), labels)] = -np.inf
    return -likelihood.max((-2, -1)) / len(rows)


def with_noise(logits: Floats, share: float) -> Floats:
    """From logits of the true class to those of a label, of which `share` are wrong at random."""
    if not share:
        return logits
    classes = logits.shape[-1]
    eta = share / (1 - 1 / classes)
    return np.log((1 - eta) * softmax(logits) + eta / classes)


def is_imbalanced(labels: Indices) -> bool:
    return bool(np.bincount(labels).max() > _IMBALANCED * len(labels))


def _is_base_rate(share: Any, labels: Indices) -> Any:
    """A rare class that no feature foretells looks just like a low floor, and is the likelier."""
    return is_imbalanced(labels) & (share > 0) & (share < _HIGHEST_BASE_RATE)


def _is_too_many(share: float, labels: Indices, logits: Floats) -> bool:
    """A model cannot foresee random errors, so it disagrees with at least their share of labels.

    Systematic errors it does foresee, and allowing for those would only make it surer of them.
    """
    margin = _STANDARD_ERRORS * (share * (1 - share) / len(labels)) ** 0.5
    return bool((logits.argmax(1) != labels).mean() < _ROUGHLY * share - margin)


def _etas(grid: Floats, share: float | None, classes: int) -> Floats:
    return grid if share is None else np.array([share / (1 - 1 / classes)])


def _sample(rows: int, classes: int) -> Indices:
    return at_most(np.arange(rows), min(_MOST_ROWS, _MOST_CELLS // classes))


def _likelihood(labels: Indices, centred: Floats, factors: Floats, etas: Floats) -> Floats:
    """The summed log likelihood, of shape (..., factors, etas). A grid finds the global maximum."""
    by_class = np.ascontiguousarray(centred.swapaxes(-1, -2), np.float32)  # sums faster
    classes, rows = by_class.shape[-2:]
    eta = etas.astype(np.float32)[:, None]
    totals = []
    for factor in factors.tolist():
        weights = np.exp(np.maximum(factor * by_class, -80))  # subnormal numbers are slow
        own = weights[..., labels, np.arange(rows)] / weights.sum(-2)
        totals.append(np.log((1 - eta) * own[..., None, :] + eta / classes).sum(-1, np.float64))
    return np.stack(totals, -2)
