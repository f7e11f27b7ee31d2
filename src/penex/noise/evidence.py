"""All that is known of the rows without checks, as the corrector sees it."""

from typing import NamedTuple

import numpy as np

from penex.noise.arrays import Floats, Indices, at_most, one_hot, softmax
from penex.noise.confusion import Confusion
from penex.noise.logistic import fit_logistic
from penex.noise.similarity import Reference

_EM_ROWS, _EM_CELLS = 2000, 400_000  # whichever is more
# The usual weights of the model's logits and the neighbours' votes, and the penalty on others.
_BLEND = np.array([0.8, 0.2]), 20.0


class View(NamedTuple):
    """Some rows, as inputs of a kernel logistic regression."""

    scores: Floats  # of shape (rows, classes, 5)
    kernel: Floats  # with the first rows of the reference sample


class Evidence:
    def __init__(self, labels: Indices, logits: Floats, reference: Reference) -> None:
        self.labels, self.logits, self.reference = labels, logits, reference
        rows, self.classes = logits.shape
        sample = reference.rows
        votes = np.empty(logits.shape, np.float32)
        votes[sample], coefficients = reference.smooth(one_hot(labels[sample], self.classes))
        for block in reference.others():
            votes[block] = reference.extend(coefficients, *reference.kernels(block))
        self.votes = np.log(votes.clip(0) + 0.05)
        some = at_most(np.arange(rows), max(_EM_ROWS, _EM_CELLS // self.classes))
        self.blend = fit_logistic(self._opinions(some), labels[some], *_BLEND)[0]
        self.confusion = Confusion.fit(labels[some], self.opinion(some))

    def opinion(self, rows: Indices) -> Floats:
        """Logits of the label, from the model and the neighbours together."""
        return self._opinions(rows) @ self.blend

    def posterior(self, confusion: Confusion, rows: Indices) -> Floats:
        return confusion.update(confusion.prior(self.opinion(rows)), self.labels[rows])

    def view(self, rows: Indices, linear: Floats, radial: Floats, columns: int) -> View:
        """`linear` and `radial` compare `rows` with the sample, of which `columns` are used."""
        labels, others = self.labels[rows], self.reference.rows[:columns]
        scores = [
            np.log(self.confusion.prior(self.opinion(rows)) + 1e-4),
            np.log(self.confusion.transitions.T[labels] + 3e-3),
            one_hot(labels, self.classes),
            self.votes[rows],
            self.logits[rows].clip(-15),
        ]
        linear, radial = linear[:, :columns], radial[:, :columns]
        beliefs, theirs = (softmax(self.logits[each].astype(np.float32)) for each in (rows, others))
        kernel = 1 + beliefs @ theirs.T + 6 * linear + 3 * radial
        # Rows with the same label tend to be wrong in the same way.
        kernel += (labels[:, None] == self.labels[others]) * (1 + 3 * linear + 2 * radial)
        return View(np.stack(scores, -1), kernel)

    def _opinions(self, rows: Indices) -> Floats:
        return np.stack([self.logits[rows], self.votes[rows]], -1)
