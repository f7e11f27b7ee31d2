"""The search for each loss's settings, on validation rows, with one budget for all.

The first half of the trials look for the learning rate, with the loss's usual settings. The
rest go through its grid at the best rate or, where the grid runs out, refine the rate.
"""

from collections.abc import Sequence
from itertools import groupby

from penex.analysis.outcome import Protocol
from penex.data import Split
from penex.learners.network import Network
from penex.learners.tasks import Fit, Task
from penex.runs.run import Run
from penex.training.objectives import COMPARED, OBJECTIVES, Trial, scaled_rate

_COARSE = (1, 3, 1 / 3, 1 / 9, 9, 1 / 27)
_FINE = (1.7, 0.6, 1.3, 0.8, 2.2, 0.45)


def search(run: Run, learner: Network, splits: Sequence[Split], trials: int) -> list[Fit]:
    """Try `trials` settings of every loss on each fold; fewer of all, if time runs out."""
    splits = one_of_each_fold(splits)

    def coarse(split: Split, method: str, step: int) -> Trial:
        rate = scaled_rate(learner.learning_rate, _COARSE[step])
        return Trial(method, {"learning_rate": rate, **OBJECTIVES[method].grid[0]})

    def fine(split: Split, method: str, step: int) -> Trial:
        best, others = choose(tried, split, method, "early_stopped"), OBJECTIVES[method].grid[1:]
        rate = best.settings["learning_rate"]
        if step < len(others):
            return Trial(method, {"learning_rate": rate, **others[step]})
        return best.but(learning_rate=scaled_rate(rate, _FINE[step - len(others)]))

    tried: list[Fit] = []
    for stage, propose, steps, share_of_time in [
        ("Tuning learning rates", coarse, (trials + 1) // 2, 0.5),
        ("Tuning the losses", fine, trials // 2, 0.4),
    ]:
        tasks = [
            Task(learner, run.targets, split, proposed, "history")
            for step in range(run.store.decisions.get(stage, steps))
            for split in splits
            for proposed in [tuple(propose(split, method, step) for method in COMPARED)]
        ]
        results = run.fit(stage, tasks, share_of_time)
        # Only steps that every loss finished on every split count.
        whole = [*(len(fits) == len(COMPARED) for fits in results), False].index(False)
        if not (steps := whole // len(splits)) and not tried:
            raise run.clock.too_short()
        run.store.decide(stage, steps)
        tried += [fit for fits in results[: steps * len(splits)] for fit in fits]
    return tried


def choose(tried: Sequence[Fit], split: Split, method: str, protocol: Protocol) -> Trial:
    """The best setting that was tried on this split's fold."""
    own = [fit for fit in tried if (fit.split.fold, fit.trial.method) == (split.fold, method)]
    return min(own, key=lambda fit: validation_loss(fit, protocol)).trial


def validation_loss(fit: Fit, protocol: Protocol) -> float:
    return fit.history.best_log_loss if protocol == "early_stopped" else fit.history.last_log_loss


def one_of_each_fold(splits: Sequence[Split]) -> list[Split]:
    """Folds are tuned apart, because one's validation rows are another's test rows."""
    return [next(group) for _, group in groupby(splits, lambda split: split.fold)]
