"""How good a model's decisions are on rows that it did not train on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex import metrics
from penex.analysis.guessing import design_effect, evidence, guessing_scores
from penex.data.dataset import Indices
from penex.learners.decision import Decision
from penex.metrics import Counts

_MOST_CONFUSIONS = 1000
_CURVE_POINTS = 100
_STEPS_SHOWN = 0.1, 0.25, 0.5, 0.75, 0.9, 0.98
# A drop counts if it is this large, and this many standard errors: 1% of false alarms a score.
_LEAST_DROP, _STANDARD_ERRORS = 0.03, 2.33


@dataclass(frozen=True)
class Sample:
    """Some rows, with what a model made of them."""

    target: Indices
    groups: Indices
    probabilities: NDArray[Any]
    decision: Decision
    sizes: NDArray[Any]  # the training rows of each class, which is all that a guess knows
    wrong_share: float = 0.0  # of these labels, which the probabilities of the true class ignore

    @cached_property
    def chosen(self) -> NDArray[np.intp]:
        return self.decision.choose(self.probabilities)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.target, self.chosen, len(self.sizes))

    def scores(self) -> dict[str, Any]:
        """Strict JSON: the AUC is None where there is only one class."""
        counts, positive, rows = self.counts, self.decision.positive, len(self.target)
        auc = metrics.auc(self.target, probabilities=self.probabilities, positive=positive)
        independent = rows / design_effect((self.chosen == self.target).astype(float), self.groups)
        return {
            "rows": rows,
            "accuracy": counts.accuracy(),
            "accuracy_error": _standard_error(counts.accuracy(), independent),
            "balanced_accuracy": counts.balanced_accuracy(),
            "auc": None if np.isnan(auc) else auc,
            "auc_error": _standard_error(np.nan_to_num(auc), rows - counts.actual.max()),
            "precision": counts.average(counts.precisions(), positive),
            "recall": counts.average(counts.recalls(), positive),
            "f1": counts.average(counts.f_scores(), positive),
            "log_loss": self._log_loss(),
            "evidence": evidence(self.target, self.probabilities, self.groups),
            "guessing": guessing_scores(self.target, self.sizes, positive),
        }

    def details(self) -> dict[str, Any]:
        """What the report's tables and chart show."""
        classes = len(self.sizes)
        cells, rows = np.unique(self.target * classes + self.chosen, return_counts=True)
        largest = np.argsort(-rows, kind="stable")[:_MOST_CONFUSIONS]
        return {
            "classes": {name: each.tolist() for name, each in self.counts._asdict().items()},
            # The label, the prediction and the number of rows, the commonest first.
            "confusion": np.stack([*np.divmod(cells, classes), rows], 1)[largest].tolist(),
            "trade_off": self._trade_off(),
        }

    def _log_loss(self) -> float:
        classes, own = len(self.sizes), self.probabilities[np.arange(len(self.target)), self.target]
        floor = self.wrong_share / (1 - 1 / classes)
        own = (1 - floor) * own.astype(np.float64) + floor / classes
        return float(-np.log(own.clip(min=np.finfo(float).eps)).mean())

    def _trade_off(self) -> dict[str, list[list[float]]]:
        """Points of [threshold, rows at or above it, right ones among them].

        With two classes the threshold is on the positive one; with more, on the predicted one.
        """
        positive = self.decision.positive
        claimed = self.chosen if positive is None else np.full(len(self.target), positive)
        confidence = self.probabilities[np.arange(len(claimed)), claimed]
        right = np.sort(confidence[claimed == self.target])
        confidence = np.sort(confidence)
        if not len(spaced := confidence if positive is None else right):
            return {"curve": [], "steps": []}

        def points(shares: Any, *more: float) -> list[list[float]]:
            quantiles = np.quantile(spaced, 1 - np.asarray(shares), method="lower")
            thresholds = sorted({*map(_rounded, quantiles.tolist()), *more}, reverse=True)
            return [
                [each, *(int(np.count_nonzero(rows >= each)) for rows in (confidence, right))]
                for each in thresholds
            ]

        own = 0.0 if positive is None else self.decision.threshold or 0.5
        curve = points(np.linspace(0.02, 1, _CURVE_POINTS), own)
        return {"curve": [point for point in curve if point[1]], "steps": points(_STEPS_SHOWN, own)}


def is_worse(scores: dict[str, Any], usual: dict[str, Any]) -> bool:
    """Whether accuracy or AUC falls short of the `usual` by enough to matter, and not by luck."""

    def below(other: dict[str, Any], name: str, errors: float) -> bool:
        if scores[name] is None or other[name] is None:
            return False
        error = np.hypot(scores[f"{name}_error"], other[f"{name}_error"])
        return bool(other[name] - scores[name] > max(_LEAST_DROP, errors * error))

    def drops(name: str) -> bool:
        # A model of the earlier rows has fewer to learn from, so it must fall short of itself too.
        return below(usual, name, _STANDARD_ERRORS) and below(scores.get("earlier", usual), name, 1)

    return drops("accuracy") or drops("auc")


def _standard_error(share: float, rows: float) -> float:
    """Agresti and Coull's, which stays above 0 without any errors. For an AUC it is generous."""
    share = (share * rows + 2) / (rows + 4)
    return float(np.sqrt(share * (1 - share) / (rows + 4)))


def _rounded(probability: float) -> float:
    """To two digits of its distance from 0 or 1, so that it is a threshold that one can type."""
    nearer = float(f"{min(probability, 1 - probability):.2g}")
    return nearer if probability < 0.5 else round(1 - nearer, 12)
