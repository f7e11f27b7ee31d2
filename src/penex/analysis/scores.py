"""Every final fit's score on every test row, and the means and paired differences of these."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from penex.analysis.intervals import Estimate, estimate
from penex.analysis.outcome import Evaluation, Outcome, Protocol
from penex.data.dataset import Indices
from penex.metrics import Floats, Predictions
from penex.training.objectives import PENEX

METRICS = ("accuracy", "log_loss", "brier", "ece")

Fits = dict[int, Evaluation]  # by split

_CEILINGS = {"accuracy": 1.0, "log_loss": np.inf, "brier": 2.0, "ece": 1.0}
_RULED_OUT = -np.log(np.finfo(float).eps)  # scikit-learn's log loss for a probability of 0


def best_method(
    evaluations: Sequence[Evaluation], methods: Iterable[str], protocol: Protocol = "early_stopped"
) -> str:
    """Of `methods`, the one that diverged least and then has the best mean validation log loss."""

    def badness(method: str) -> tuple[float, float]:
        fits = [e for e in evaluations if (e.method, e.protocol) == (method, protocol)]
        losses = [fit.validation_log_loss for fit in fits if fit.test_logits is not None]
        return (1 - len(losses) / len(fits), fmean(losses)) if losses else (1, np.inf)

    return min(methods, key=badness)


def cost(metric: str, value: float) -> float:
    """The value, signed so that lower is better."""
    return -value if metric == "accuracy" else value


def divergences(fits: Fits) -> int:
    return sum(fit.test_logits is None for fit in fits.values())


class Scoreboard:
    """The final fits of one protocol."""

    def __init__(self, outcome: Outcome, protocol: Protocol) -> None:
        self.outcome, self.protocol = outcome, protocol
        evaluations = [e for e in outcome.evaluations if e.protocol == protocol]
        self.fits: dict[str, Fits] = {
            method: fits
            for method in outcome.methods | outcome.references
            if (fits := {e.split: e for e in evaluations if e.method == method})
        }
        self._rows = {
            (fit.method, fit.split): score_rows(Predictions.of(self.target(fit), fit.test_logits))
            for fit in evaluations
            if fit.test_logits is not None
        }
        # Dropping a diverged fit would flatter its method. So can scoring it as a uniform guess,
        # which beats an overfitted model's log loss.
        classes = len(outcome.dataset.classes)
        guess = {"accuracy": 1 / classes, "log_loss": np.log(classes), "brier": 1 - 1 / classes}
        self._worst = {
            metric: max(
                [guess.get(metric, 0), *(rows[metric].mean() for rows in self._rows.values())],
                key=lambda value: cost(metric, value),
            )
            for metric in METRICS
        }

    def target(self, fit: Evaluation) -> Indices:
        split = self.outcome.splits[fit.split]
        return split.labels[split.test]

    def rows(self, fit: Evaluation, metric: str) -> Floats:
        """A value for each test row, whose mean is the fit's score."""
        if fit.test_logits is None:
            return np.full(len(self.target(fit)), self._worst[metric], dtype=float)
        return self._rows[fit.method, fit.split][metric]

    def mean(self, fits: Fits, metric: str) -> Estimate:
        raw = self._estimate({s: self.rows(fit, metric) for s, fit in fits.items()}, metric, 0.95)
        return Estimate(raw.mean, max(raw.low, 0.0), min(raw.high, _CEILINGS[metric]))

    def difference(self, fits: Fits, rivals: Fits, metric: str, level: float = 0.95) -> Estimate:
        """`fits` minus `rivals`, paired row by row on the splits that both have."""
        paired = {
            split: self.rows(fits[split], metric) - self.rows(rivals[split], metric)
            for split in sorted(fits.keys() & rivals.keys())
        }
        raw, most = self._estimate(paired, metric, level), _CEILINGS[metric]
        return Estimate(raw.mean, max(raw.low, -most), min(raw.high, most))

    def penex(self) -> Fits:
        """PENEX's fits, with the sign of alpha that validation data prefer.

        Each fold chooses alone, because its test rows are the other folds' validation rows.
        """
        signs = [sign for sign in PENEX if sign in self.fits]
        chosen: Fits = {}
        for fold in sorted({split.fold for split in self.outcome.splits}):
            own = [e for e in self.outcome.evaluations if self.outcome.splits[e.split].fold == fold]
            fits = self.fits[best_method(own, signs, self.protocol)]
            chosen |= {s: fit for s, fit in fits.items() if self.outcome.splits[s].fold == fold}
        return chosen

    def _estimate(self, values: dict[int, Floats], metric: str, level: float) -> Estimate:
        tests = [self.outcome.splits[split].test for split in values]
        groups = [self.outcome.dataset.groups[test] for test in tests]
        if np.ptp(np.concatenate(groups)) == 0:  # one group shows no spread, but its rows do
            groups = tests
        # Seeing no error in n rows leaves room for about 3 / n: two imagined rows keep that room.
        floor = 2 / len(np.unique(np.concatenate(tests))) ** 2 if metric == "accuracy" else 0
        return estimate(list(values.values()), groups, level, floor)


def score_rows(predictions: Predictions) -> dict[str, Floats]:
    return {
        "accuracy": predictions.correct().astype(float),
        "log_loss": np.nan_to_num(predictions.log_losses(), posinf=_RULED_OUT),
        "brier": predictions.squared_errors(),
        "ece": predictions.calibration_errors(),
    }
