"""The search for each loss's settings, on validation rows, with one budget for all.

The first half of the trials look for the learning rate, with the loss's usual parameter. The
rest vary the parameter at the best rate or, for cross-entropy, which has none, refine the rate.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, get_args

from penex.data import Split
from penex.studies.outcome import Protocol
from penex.studies.study import Study
from penex.studies.tasks import tune
from penex.training.loop import History
from penex.training.methods import METHODS, Trial, rounded

_COARSE = (1, 3, 1 / 3, 1 / 9, 9, 1 / 27)
_FINE = (1.7, 0.6, 1.3, 0.8, 2.2, 0.45)


class Tried(NamedTuple):
    split: Split
    trial: Trial
    history: History

    def log_loss(self, protocol: Protocol) -> float:
        history = self.history
        return history.best_log_loss if protocol == "early_stopped" else history.last_log_loss

    def summary(self) -> dict[str, Any]:
        about = {
            "method": self.trial.method,
            "fold": self.split.fold,
            "settings": self.trial.settings,
        }
        return about | {protocol: self.log_loss(protocol) for protocol in get_args(Protocol)}


def search(study: Study, splits: Sequence[Split], trials: int) -> list[Tried]:
    """Try `trials` settings of every loss on each fold; fewer of all, if time runs out."""
    splits = one_of_each_fold(splits)

    def coarse(split: Split, method: str, step: int) -> Trial:
        rate = rounded(study.recipe.learning_rate * _COARSE[step])
        return Trial(method, rate, METHODS[method].usual)

    def fine(split: Split, method: str, step: int) -> Trial:
        best = choose(tried, split, method, "early_stopped")
        if best.value is None:
            return best._replace(learning_rate=rounded(best.learning_rate * _FINE[step]))
        return best._replace(value=METHODS[method].values[1 + step])

    tried: list[Tried] = []
    for stage, propose, steps, share_of_time in [
        ("Tuning learning rates", coarse, (trials + 1) // 2, 0.5),
        ("Tuning the losses", fine, trials // 2, 0.4),
    ]:
        steps = study.store.decisions.get(stage, steps)
        jobs = [
            (split, [propose(split, method, step) for method in METHODS])
            for step in range(steps)
            for split in splits
        ]
        results = study.run(stage, tune, jobs, study.clock.deadline(share_of_time))
        # Only steps that every loss finished on every split count.
        whole = [*results, None].index(None) // len(splits)
        if not whole and not tried:
            raise study.clock.too_short()
        study.store.decide(stage, whole)
        tried += [
            Tried(split, trial, record.history)
            for (split, proposed), result in zip(jobs[: whole * len(splits)], results, strict=False)
            for trial, record in zip(proposed, result or [], strict=True)
        ]
    return tried


def choose(tried: Sequence[Tried], split: Split, method: str, protocol: Protocol) -> Trial:
    """The best setting that was tried on this split's fold."""
    own = [each for each in tried if (each.split.fold, each.trial.method) == (split.fold, method)]
    return min(own, key=lambda each: each.log_loss(protocol)).trial


def one_of_each_fold(splits: Sequence[Split]) -> list[Split]:
    """Folds are tuned apart, because one's validation rows are another's test rows."""
    return [next(group) for _, group in groupby(splits, lambda split: split.fold)]
