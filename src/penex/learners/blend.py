"""Choosing among the ensembles of several learners, and weighing them, by out-of-fold log loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex.data.splits import Split, validation_rows
from penex.learners.ensemble import Ensemble, EnsembleFit
from penex.noise.arrays import at_most
from penex.noise.floor import fit_floor, is_imbalanced
from penex.training.examples import Examples, Rows, Targets
from penex.training.validation import History, Validator

_STEPS = 10  # of forward selection
_LEANINGS = 0.5, 0.25  # the shares to try for a learner that resists noise
_MOST_CELLS = 5_000_000  # rows times classes


@dataclass(frozen=True)
class Blend:
    """A weighted mean of the candidates' logits, calibrated as a whole."""

    candidates: Sequence[EnsembleFit]  # on the same splits; the first was trained with PENEX
    shares: list[float]  # they sum to 1, and 0 leaves a candidate out
    temperature: float
    wrong_share: float  # of the validation labels, as stated or as the noise floor found
    scores: dict[str, float]  # out of fold, on the validation rows, as are the next two
    scores_alone: list[dict[str, float]]
    scores_without_penex: dict[str, float] | None  # of the best blend of any other candidates

    @property
    def network(self) -> EnsembleFit:
        return self.candidates[0]

    @property
    def splits(self) -> list[Split]:
        return [fit.split for fit in self.network.fits]

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble([
            replace(member, vote=member.vote * weight)
            for candidate, weight in self._used
            for member in candidate.ensemble.members
        ])  # fmt: skip

    def out_of_fold(self, rows: Rows, device: str | None = None) -> NDArray[np.float32]:
        """Calibrated logits from the members that did not train on a row; 0 without any."""
        weighted = (weight * each.out_of_fold(rows, device) for each, weight in self._used)
        return np.asarray(sum(weighted), np.float32)

    def describe(self) -> dict[str, Any]:
        """For a model's `about`. "loss" and "settings" are the network's."""
        learners: list[dict[str, Any]] = [
            {
                "name": each.learner.name,
                "title": each.learner.title,
                "share": round(share, 3),
                **own,
            }
            for each, share, own in zip(
                self.candidates, self.shares, self.scores_alone, strict=True
            )
        ]
        *titles, last = [each["title"] for each in learners if each["share"]]
        return {
            "model": f"a blend of {', '.join(titles)}, and {last}" if titles else last,
            "members": len(self.splits),
            "learners": learners,
            "loss": self.network.trial.method,
            "settings": dict(self.network.trial.settings),
            "validation": self.scores,
            "without_penex": self.scores_without_penex,
        }

    @property
    def _used(self) -> list[tuple[EnsembleFit, float]]:
        shared = zip(self.candidates, self.shares, strict=True)
        return [(candidate, share / self.temperature) for candidate, share in shared if share]


def blend(candidates: Sequence[EnsembleFit], targets: Targets, device: str | None = None) -> Blend:
    splits = [fit.split for fit in candidates[0].fits]
    rows = validation_rows(splits)
    rows = at_most(rows, _MOST_CELLS // targets.classes)
    examples = Examples(None, splits[0].labels, targets, rows[:0], rows)
    validator = Validator(examples, np.random.default_rng(0))
    logits = np.stack([each.out_of_fold(validator.rows, device) for each in candidates])
    # Where one class dominates, accuracy would not show the harm to the others.
    may_lean = targets.has_floor and not is_imbalanced(validator.labels)
    resists = np.array([may_lean and each.learner.resists_noise for each in candidates])
    shares, history = _weigh(validator, logits, resists)
    temperature, wrong_share = history.temperature, 0.0
    if targets.has_floor:
        mixed = np.tensordot(shares, logits, 1)
        floor = fit_floor(validator.labels, logits=mixed, share=targets.wrong_share)
        temperature, wrong_share = floor.temperature, floor.share
    return Blend(
        candidates,
        shares.tolist(),
        temperature,
        wrong_share,
        _scores(history),
        [_scores(each) for each in _judge(validator, logits)],
        _scores(_weigh(validator, logits[1:], resists[1:])[1]) if len(logits) > 1 else None,
    )


def _weigh(
    validator: Validator, logits: NDArray[Any], resists: NDArray[np.bool_]
) -> tuple[NDArray[Any], History]:
    """The shares, leaning to learners that resist noise if accuracy stays within a standard error.

    The log loss of the given labels rewards a model for learning the pattern of their errors.
    Accuracy does not, as long as each class's commonest label is the right one.
    """
    shares, history = _select(validator, logits)

    def is_right(shares: NDArray[Any]) -> NDArray[Any]:
        return (np.tensordot(shares, logits, 1).argmax(1) == validator.labels).astype(int)

    for leaning in _LEANINGS if resists.any() else ():
        leaned = ((1 - leaning) * shares + leaning * resists / resists.sum()).astype(np.float32)
        gains = is_right(leaned) - is_right(shares)
        if gains.sum() >= -np.sqrt(gains @ gains):
            return leaned, _judge(validator, np.tensordot(leaned, logits, 1)[None])[0]
    return shares, history


def _select(validator: Validator, logits: NDArray[Any]) -> tuple[NDArray[Any], History]:
    """Forward selection with replacement (Caruana et al., 2004): the shares, and how they did."""
    choices = np.eye(len(logits), dtype=np.float32)
    counts, tried = np.zeros_like(choices[0]), []
    for step in range(1, 1 + (_STEPS if len(logits) > 1 else 1)):
        shares = (counts + choices) / step
        histories = _judge(validator, np.tensordot(shares, logits, 1))
        best = np.argmin([each.best_log_loss for each in histories])
        counts += choices[best]
        tried.append((shares[best], histories[best]))
    return min(tried, key=lambda each: each[1].best_log_loss)


def _judge(validator: Validator, logits: NDArray[Any]) -> list[History]:
    histories = [History() for _ in logits]
    validator.record(histories, 1, logits)
    return histories


def _scores(history: History) -> dict[str, float]:
    return {"accuracy": history.accuracies[0], "log_loss": history.best_log_loss}
