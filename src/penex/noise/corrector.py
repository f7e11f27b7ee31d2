"""The probability of each row's true class, given its label and the rows that were checked."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from penex.errors import InputError
from penex.noise.arrays import (
    UNCHECKED,
    Floats,
    Indices,
    at_most,
    check_share,
    checked_classes,
    labels_and_logits,
    one_hot,
)
from penex.noise.evidence import Evidence
from penex.noise.lessons import learn
from penex.noise.similarity import Reference

MOST_CHECKS = 3000  # to learn from; the kernel's cost is cubic
_FEWEST_CONFIRMED = 0.1  # as a share of the checks
_SAMPLE = 2000  # unchecked rows to smooth over, and to choose checks from
# A factor on the given label's odds in targets. The account of errors by class overrules a label
# on the model's word alone, and so would teach the next model this one's mistakes.
_BENEFIT_OF_DOUBT = 4.0


@dataclass(frozen=True)
class Correction:
    """What is believed of each row. Checked rows are taken as checked."""

    probabilities: Floats  # of the true class, of shape (rows, classes)
    p_wrong: Floats  # the chance that the given label is wrong
    labels: Indices = field(repr=False)  # as given
    benefit_of_doubt: float = field(default=1.0, repr=False)
    # For `choose`: some rows, and how much each one's true class says about each other's.
    sample: Indices = field(default_factory=lambda: np.zeros(0, np.intp), repr=False)
    kernel: Floats = field(default_factory=lambda: np.zeros((0, 0)), repr=False)

    @property
    def suggestions(self) -> Indices:
        return self.probabilities.argmax(1)

    @property
    def targets(self) -> Floats:
        """To train on: `probabilities`, leaning to the given labels where checks show little."""
        targets = self.probabilities.copy()
        targets[np.arange(len(targets)), self.labels] *= self.benefit_of_doubt
        return targets / targets.sum(1, keepdims=True)

    def among(self, labels: Indices, rows: Indices) -> "Correction":
        """Extended from these `rows` of `labels` to all. The other rows keep their labels."""
        believed, p_wrong = one_hot(labels, self.probabilities.shape[1]), np.zeros(len(labels))
        believed[rows], p_wrong[rows] = self.probabilities, self.p_wrong
        return replace(
            self, probabilities=believed, p_wrong=p_wrong, labels=labels, sample=rows[self.sample]
        )


def correct(
    labels: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    checked: ArrayLike | None = None,
    features: Any = None,
    share: float | None = None,
) -> Correction:
    """Judge every label, from the out-of-fold predictions of a model trained on the labels.

    Args:
        labels: The given class of each row.
        logits: Out of fold, of shape (rows, classes). Give these or `probabilities`.
        checked: The true class of each checked row, and -1 elsewhere. Rows may have been chosen
            by their labels, features and predictions, and a few answers may be wrong. Include
            the rows that proved right: corrections alone are applied, but teach nothing.
        features: Numbers of shape (rows, width), such as embeddings. With them, errors that
            depend on a row's content can be learned.
        share: The share of wrong labels, if you know it. Checks overrule it.
    """
    given, centred = labels_and_logits(labels, logits, probabilities)
    rows, classes = centred.shape
    answers = checked_classes(checked, rows, classes)
    if share is not None:
        check_share(share, classes)
    features = None if features is None else _indexable(features, rows)
    if features is None or 0 in features.shape:
        features = centred.clip(-10)
    known = np.flatnonzero(answers != UNCHECKED)
    taught = at_most(known, MOST_CHECKS if can_teach(given, answers) else 0)
    others = at_most(np.delete(np.arange(rows), taught), _SAMPLE)
    compared = np.concatenate([taught, others])
    reference = Reference(features, compared, given[compared])
    evidence = Evidence(given, centred, reference)
    sample = evidence.view(reference.rows, reference.linear, reference.radial, len(reference.rows))
    if len(taught):
        believed, share_by_class = learn(evidence, sample, answers[taught])
    else:
        believed, share_by_class = np.empty(centred.shape, np.float32), 1.0
        for block in reference.rows, *reference.others():
            believed[block] = evidence.posterior(evidence.confusion, block)
    believed[known] = one_hot(answers[known], classes)
    # Summing the other classes keeps the order of tiny chances, which 1 - p would round to 0.
    own = one_hot(given, classes).astype(bool)
    p_wrong = believed.sum(1, np.float64, where=~own).clip(0, 1)
    if share is not None and not len(known):
        believed, p_wrong = _rescale(believed, own, p_wrong, share)
    return Correction(
        believed, p_wrong, given, _BENEFIT_OF_DOUBT**share_by_class, compared, sample.kernel
    )


def can_teach(labels: Indices, checked: Indices) -> bool:
    """A list of corrections alone would teach that every label is wrong."""
    return bool((checked == labels).sum() > _FEWEST_CONFIRMED * (checked != UNCHECKED).sum())


def _rescale(believed: Floats, own: Any, p_wrong: Floats, share: float) -> tuple[Floats, Floats]:
    """Multiply every label's odds of being wrong alike, until the chances average `share`."""
    odds = scipy.special.logit(p_wrong.clip(1e-30, 1 - 1e-9))
    shift = scipy.optimize.brentq(
        lambda each: scipy.special.expit(odds + each).mean() - max(share, 1e-12), -100, 100
    )
    scaled = scipy.special.expit(odds + shift)
    others = (believed + 1e-30) * ~own
    others *= (scaled / others.sum(1))[:, None]
    return np.where(own, 1 - scaled[:, None], others).astype(np.float32), scaled


def _indexable(features: Any, rows: int) -> Any:
    """Leave lazy arrays as they are, and make sure that `features[rows]` selects rows."""
    if hasattr(features, "iloc") or not hasattr(features, "shape"):
        features = np.asarray(features)
    if len(features.shape) < 2 or features.shape[0] != rows or scipy.sparse.issparse(features):
        raise InputError(
            f"`features` must be a dense array of shape ({rows}, width); "
            f"got {type(features).__name__} of shape {features.shape}."
        )
    return features
