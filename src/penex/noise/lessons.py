"""What the checked rows teach about the others. There are two accounts of the errors.

By the first they depend on the true class alone, and a few checks suffice to count them. By the
second they depend on a row's content, which takes more checks to learn and is easily overfitted.
Each counts by how well it predicts checks that it has not seen.
"""

import numpy as np
import scipy

from penex.noise.arrays import UNCHECKED, Floats, Indices, one_hot, softmax
from penex.noise.confusion import Confusion
from penex.noise.evidence import Evidence, View
from penex.noise.logistic import fit_logistic, log_likelihood
from penex.noise.similarity import Reference

_FOLDS, _SMOOTHINGS, _BALANCINGS = 5, 6, 5
_LOGITS_A_VOTE = 6.0  # turns smoothed probabilities into logits
# The usual weights, and the penalty on leaving them, of the scores of each regression.
_LEARN = np.array([0.8, 0.5, 1.0, 0.0, 0.0]), 2.0
_WEIGH = np.array([0.7, 0.33, 0.0]), 2.0
_EVIDENCE_A_CHECK = 0.5  # folds share their training rows, so their evidence is not independent
# The first account starts ahead, in log odds, by this over the number of checks. A few checks
# cannot show that the second has overfitted them.
_HEAD_START = 40


class _ByContent:
    """A kernel logistic regression on some checks, whose verdicts are smoothed over like rows."""

    def __init__(self, reference: Reference, sample: View, answers: Indices, use: Indices) -> None:
        self.use = use
        self.weights, self.coefficients = fit_logistic(
            sample.scores[use], answers[use], *_LEARN, sample.kernel[np.ix_(use, use)]
        )
        logits = self.logits(sample)
        self.smoothed: Floats = np.zeros_like(logits)
        shares = softmax(logits).mean(0)
        for _ in range(_SMOOTHINGS):
            believed = _balanced(softmax(logits + _LOGITS_A_VOTE * self.smoothed), shares)
            believed[use] = one_hot(answers[use], logits.shape[1])
            self.smoothed, self.smoother = reference.smooth(believed)

    def logits(self, view: View) -> Floats:
        return view.scores @ self.weights + view.kernel[:, self.use] @ self.coefficients

    def scores(self, view: View, smoothed: Floats) -> Floats:
        given = view.scores[..., 2]
        return np.stack([self.logits(view), _LOGITS_A_VOTE * smoothed, given], -1)


def _balanced(believed: Floats, shares: Floats) -> Floats:
    """Sinkhorn scaling to these class shares, or smoothing would feed the largest class."""
    for _ in range(_BALANCINGS):
        believed *= (shares + 1e-9) / (believed.mean(0) + 1e-9)
        believed /= believed.sum(1, keepdims=True)
    return believed


def _by_class(evidence: Evidence, answers: Indices, use: Indices) -> Confusion:
    rows = evidence.reference.rows
    checked = np.full(len(rows), UNCHECKED)
    checked[use] = answers[use]
    return evidence.confusion.refined(evidence.labels[rows], evidence.opinion(rows), checked)


def _cross_validate(evidence: Evidence, sample: View, answers: Indices) -> tuple[Floats, float]:
    """The weights that calibrate the account by content, and the other account's share."""
    reference, checks = evidence.reference, np.arange(len(answers))
    if len(checks) < _FOLDS:
        return _WEIGH[0], 1.0
    scores = np.empty((len(checks), evidence.classes, len(_WEIGH[0])))
    by_class = np.empty(scores.shape[:2])
    for fold in (checks[start::_FOLDS] for start in range(_FOLDS)):
        use = np.delete(checks, fold)
        lesson = _ByContent(reference, sample, answers, use)
        scores[fold] = lesson.scores(sample, lesson.smoothed)[fold]
        by_class[fold] = evidence.posterior(_by_class(evidence, answers, use), reference.rows[fold])
    weights = fit_logistic(scores, answers, *_WEIGH)[0]
    lead = log_likelihood(by_class, answers) - log_likelihood(softmax(scores @ weights), answers)
    log_odds = _EVIDENCE_A_CHECK * lead + _HEAD_START / len(checks)
    return weights, float(scipy.special.expit(log_odds))


def learn(evidence: Evidence, sample: View, answers: Indices) -> tuple[Floats, float]:
    """Every row's probabilities, and the first account's share in them.

    `answers` are for the first rows of the reference sample.
    """
    reference, checks = evidence.reference, np.arange(len(answers))
    weights, share = _cross_validate(evidence, sample, answers)
    lesson = _ByContent(reference, sample, answers, checks)
    confusion = _by_class(evidence, answers, checks)

    def believe(rows: Indices, view: View, smoothed: Floats) -> Floats:
        by_class = evidence.posterior(confusion, rows)
        return share * by_class + (1 - share) * softmax(lesson.scores(view, smoothed) @ weights)

    believed = np.empty(evidence.logits.shape, np.float32)
    believed[reference.rows] = believe(reference.rows, sample, lesson.smoothed)
    for rows in reference.others():
        kernels = reference.kernels(rows)
        view = evidence.view(rows, *kernels, len(checks))
        believed[rows] = believe(rows, view, reference.extend(lesson.smoother, *kernels))
    return believed, share
