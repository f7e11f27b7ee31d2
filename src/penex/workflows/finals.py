"""The only stage that reads the test rows: each loss's tuned settings, on every split."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, product
from statistics import fmean
from typing import Any, get_args

from penex.analysis.outcome import Evaluation, Protocol
from penex.data import Split
from penex.learners.base import Learner
from penex.learners.tasks import Fit, Task
from penex.noise.floor import with_noise
from penex.runs.run import Run
from penex.training.objectives import COMPARED, Trial
from penex.workflows.tuning import choose, validation_loss

PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)


@dataclass(frozen=True)
class Finals:
    tried: list[Fit]
    fits: list[list[Fit]]  # for each split on which every loss finished in time

    @classmethod
    def run(cls, run: Run, learner: Learner, splits: Sequence[Split], tried: list[Fit]) -> "Finals":
        def trials(split: Split) -> tuple[Trial, ...]:
            chosen = (choose(tried, split, *row) for row in product(COMPARED, PROTOCOLS))
            return tuple(dict.fromkeys(chosen))

        tasks = [Task(learner, run.targets, split, trials(split), "beliefs") for split in splits]
        results = zip(tasks, run.fit("Testing", tasks), strict=True)
        if not (finished := [fits for task, fits in results if len(fits) == len(task.trials)]):
            raise run.clock.too_short()
        return cls(tried, finished)

    @property
    def splits(self) -> list[Split]:
        return [fits[0].split for fits in self.fits]

    def chosen(self, method: str, protocol: Protocol = "early_stopped") -> list[Fit]:
        """For each split, the fit with the settings that tuning chose."""
        return [
            fit
            for fits in self.fits
            for fit in fits
            if fit.trial == choose(self.tried, fit.split, method, protocol)
        ]

    def evaluations(self, noisy_test: bool) -> list[Evaluation]:
        """With `noisy_test`, test labels are taken to be wrong as often as validation labels."""
        return [
            _evaluation(fit, protocol, place, noisy_test)
            for method, protocol in product(COMPARED, PROTOCOLS)
            for place, fit in enumerate(self.chosen(method, protocol))
        ]

    def trials(self) -> list[dict[str, Any]]:
        return [
            {"method": fit.trial.method, "fold": fit.split.fold, "settings": fit.trial.settings}
            | {protocol: validation_loss(fit, protocol) for protocol in PROTOCOLS}
            for fit in self.tried
        ]

    def diverged(self) -> list[dict[str, Any]]:
        return [
            {
                "method": fit.trial.method,
                "stage": stage,
                "seed": fit.split.seed,
                "settings": fit.trial.settings,
                "epoch": fit.history.diverged_at,
            }
            for stage, fits in [("tuning", self.tried), *(("final", each) for each in self.fits)]
            for fit in fits
            if fit.history.diverged_at
        ]


def run_references(
    run: Run, learners: Sequence[Learner], splits: Sequence[Split], noisy_test: bool
) -> dict[Learner, list[Evaluation]]:
    """Each untuned learner's results, or none unless it finished on every split."""
    tasks = [
        Task(learner, run.targets, split, (Trial(learner.name),), "test")
        for learner, split in product(learners, splits)
    ]
    by_learner = batched(run.fit("Boosting trees", tasks), len(splits))
    return {
        learner: [
            _evaluation(fits[0], "early_stopped", place, noisy_test, curves=False)
            for place, fits in enumerate(results if all(results) else ())
        ]
        for learner, results in zip(learners, by_learner, strict=True)
    }


def _evaluation(
    fit: Fit, protocol: Protocol, split: int, noisy_test: bool, curves: bool = True
) -> Evaluation:
    history, early = fit.history, protocol == "early_stopped"
    logits: Any = fit.scores.get(protocol)
    if logits is not None and early and noisy_test:
        logits = with_noise(logits, history.wrong_share)
    return Evaluation(
        fit.trial.method,
        protocol,
        split,
        dict(fit.trial.settings),
        epoch=history.best_epoch if early else len(history.log_losses),
        temperature=history.temperature if early else 1.0,
        validation_log_loss=validation_loss(fit, protocol),
        test_logits=logits,
        curves={
            "validation_log_loss": history.log_losses if curves else [],
            "validation_accuracy": history.accuracies if curves else [],
        },
        shared=fmean(history.shared) if history.shared else None,
    )
