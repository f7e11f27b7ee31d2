"""The probability of each row's true class, given its label and the rows that were checked.

1. Without checks, EM finds which classes are confused (`confusion`).
2. A kernel logistic regression on the checked rows learns where that goes wrong.
3. Its verdicts are smoothed over similar rows, which spreads what the checks taught.
4. Cross-validation on the checked rows weighs the last two, and so calibrates them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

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
    softmax,
)
from penex.noise.confusion import Confusion
from penex.noise.logistic import fit_logistic
from penex.noise.similarity import Reference

MOST_CHECKS = 3000  # to learn from; the kernel's cost is cubic
_FEWEST_CONFIRMED = 0.1  # as a share of the checks
_SAMPLE = 2000  # unchecked rows to smooth over
_EM_CELLS = 400_000
_FOLDS, _SMOOTHINGS = 5, 3
_LOGITS_A_VOTE = 4.0  # turns smoothed probabilities into logits
# The usual weights, and the penalty on leaving them, of the scores of each regression.
_BLEND = np.array([0.8, 0.2]), 20.0
_LEARN = np.array([0.8, 0.5, 1.0, 0.0, 0.0]), 2.0
_WEIGH = np.array([0.8, 0.4, 0.0]), 3.0


@dataclass(frozen=True)
class Correction:
    """What is believed of each row. Checked rows are taken as checked."""

    probabilities: Floats  # of the true class, of shape (rows, classes): targets to train on
    p_wrong: Floats  # the chance that the given label is wrong

    @property
    def suggestions(self) -> Indices:
        return self.probabilities.argmax(1)

    def among(self, labels: Indices, rows: Indices) -> "Correction":
        """Extended from these `rows` of `labels` to all. The other rows keep their labels."""
        whole = Correction(one_hot(labels, self.probabilities.shape[1]), np.zeros(len(labels)))
        whole.probabilities[rows], whole.p_wrong[rows] = self.probabilities, self.p_wrong
        return whole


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
    features = centred.clip(-10) if features is None else _indexable(features, rows)
    known = np.flatnonzero(answers != UNCHECKED)
    taught = at_most(known, MOST_CHECKS if can_teach(given, answers) else 0)
    others = at_most(np.delete(np.arange(rows), taught), _SAMPLE)
    evidence = _Evidence(given, centred, Reference(features, np.concatenate([taught, others])))
    believed = _learn(evidence, answers[taught]) if len(taught) else evidence.posterior()
    believed[known] = one_hot(answers[known], classes)
    # Summing the other classes keeps the order of tiny chances, which 1 - p would round to 0.
    own = one_hot(given, classes).astype(bool)
    p_wrong = believed.sum(1, np.float64, where=~own).clip(0, 1)
    if share is not None and not len(known):
        believed, p_wrong = _rescale(believed, own, p_wrong, share)
    return Correction(believed, p_wrong)


def can_teach(labels: Indices, checked: Indices) -> bool:
    """A list of corrections alone would teach that every label is wrong."""
    return bool((checked == labels).sum() > _FEWEST_CONFIRMED * (checked != UNCHECKED).sum())


class _View(NamedTuple):
    """What the corrector sees of some rows."""

    scores: Floats  # of shape (rows, classes, 5)
    kernel: Floats  # with the checked rows, of shape (rows, checks)


class _Evidence:
    """All that is known of the rows without checks."""

    def __init__(self, labels: Indices, logits: Floats, reference: Reference) -> None:
        self.labels, self.logits, self.reference = labels, logits, reference
        rows, self.classes = logits.shape
        sample = reference.rows
        votes = np.empty(logits.shape, np.float32)
        votes[sample], coefficients = reference.smooth(one_hot(labels[sample], self.classes))
        for block in reference.others():
            votes[block] = reference.extend(coefficients, *reference.kernels(block))
        self.votes = np.log(votes.clip(0) + 0.05)
        some = at_most(np.arange(rows), max(_SAMPLE, _EM_CELLS // self.classes))
        self.blend = fit_logistic(self._opinions(some), labels[some], *_BLEND)[0]
        self.confusion = Confusion.fit(labels[some], self._opinions(some) @ self.blend)

    def posterior(self) -> Floats:
        believed = np.empty(self.logits.shape, np.float32)
        for rows in self.reference.rows, *self.reference.others():
            believed[rows] = self.confusion.update(self._prior(rows), self.labels[rows])
        return believed

    def view(self, rows: Indices, linear: Floats, radial: Floats, checks: int) -> _View:
        """`linear` and `radial` compare `rows` with the sample, which begins with the checks."""
        labels, taught = self.labels[rows], self.reference.rows[:checks]
        scores = [
            np.log(self._prior(rows) + 1e-4),
            np.log(self.confusion.transitions.T[labels] + 3e-3),
            one_hot(labels, self.classes),
            self.votes[rows],
            self.logits[rows].clip(-15),
        ]
        linear, radial = linear[:, :checks], radial[:, :checks]
        beliefs, theirs = (softmax(self.logits[each].astype(np.float32)) for each in (rows, taught))
        kernel = 1 + beliefs @ theirs.T + 6 * linear + 3 * radial
        # Rows with the same label tend to be wrong in the same way.
        kernel += (labels[:, None] == self.labels[taught]) * (1 + 3 * linear + 2 * radial)
        return _View(np.stack(scores, -1), kernel)

    def _opinions(self, rows: Indices) -> Floats:
        return np.stack([self.logits[rows], self.votes[rows]], -1)

    def _prior(self, rows: Indices) -> Floats:
        return self.confusion.prior(self._opinions(rows) @ self.blend)


class _Lesson:
    """The corrector, as fitted on some of the checked rows."""

    def __init__(self, reference: Reference, sample: _View, answers: Indices, use: Indices) -> None:
        self.use = use
        self.weights, self.coefficients = fit_logistic(
            sample.scores[use], answers[use], *_LEARN, sample.kernel[np.ix_(use, use)]
        )
        logits = self.logits(sample)
        self.smoothed: Floats = np.zeros_like(logits)
        for _ in range(_SMOOTHINGS):
            believed = softmax(logits + _LOGITS_A_VOTE * self.smoothed)
            believed[use] = one_hot(answers[use], logits.shape[1])
            self.smoothed, self.smoother = reference.smooth(believed)

    def logits(self, view: _View) -> Floats:
        return view.scores @ self.weights + view.kernel[:, self.use] @ self.coefficients

    def scores(self, view: _View, smoothed: Floats) -> Floats:
        given = view.scores[..., 2]
        return np.stack([self.logits(view), _LOGITS_A_VOTE * smoothed, given], -1)


def _learn(evidence: _Evidence, answers: Indices) -> Floats:
    reference, checks = evidence.reference, np.arange(len(answers))
    sample = evidence.view(reference.rows, reference.linear, reference.radial, len(checks))
    weights = _WEIGH[0]
    if len(checks) >= _FOLDS:
        unseen = np.empty((len(checks), evidence.classes, len(weights)))
        for fold in (checks[start::_FOLDS] for start in range(_FOLDS)):
            lesson = _Lesson(reference, sample, answers, np.delete(checks, fold))
            unseen[fold] = lesson.scores(sample, lesson.smoothed)[fold]
        weights = fit_logistic(unseen, answers, *_WEIGH)[0]

    lesson = _Lesson(reference, sample, answers, checks)
    believed = np.empty(evidence.logits.shape, np.float32)
    believed[reference.rows] = softmax(lesson.scores(sample, lesson.smoothed) @ weights)
    for rows in reference.others():
        kernels = reference.kernels(rows)
        view = evidence.view(rows, *kernels, len(checks))
        smoothed = reference.extend(lesson.smoother, *kernels)
        believed[rows] = softmax(lesson.scores(view, smoothed) @ weights)
    return believed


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
