"""The only stage that reads the test rows: each loss's tuned settings, on every split."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, mode
from typing import Any, get_args

from numpy.typing import NDArray

from penex.data import Split
from penex.studies import references
from penex.studies.outcome import Evaluation, Protocol
from penex.studies.store import Record
from penex.studies.study import Study
from penex.studies.tasks import score
from penex.studies.tuning import Tried, choose
from penex.training.methods import METHODS, Trial

_ROWS = [(method, protocol) for method in METHODS for protocol in get_args(Protocol)]


@dataclass(frozen=True)
class Finals:
    tried: list[Tried]
    splits: list[Split]  # those on which every loss finished in time
    records: list[dict[Trial, Record]]  # for each of them

    @classmethod
    def run(cls, study: Study, splits: Sequence[Split], tried: list[Tried]) -> "Finals":
        jobs = [
            (split, list(dict.fromkeys(choose(tried, split, *row) for row in _ROWS)))
            for split in splits
        ]
        results = study.run("Testing", score, jobs, study.clock.deadline())
        finished = [(*job, result) for job, result in zip(jobs, results, strict=True) if result]
        if not finished:
            raise study.clock.too_short()
        records = [dict(zip(trials, result, strict=True)) for _, trials, result in finished]
        return cls(tried, [split for split, _, _ in finished], records)

    def evaluations(self) -> list[Evaluation]:
        return [
            _evaluation(method, protocol, place, trial.settings, record)
            for method, protocol in _ROWS
            for place, (_, trial, record) in enumerate(self._chosen(method, protocol))
        ]

    def usual_trial(self, method: str) -> Trial:
        return mode(trial for _, trial, _ in self._chosen(method, "early_stopped"))

    def beliefs(self, method: str) -> list[tuple[Split, NDArray[Any]]]:
        chosen = self._chosen(method, "early_stopped")
        return [
            (split, each.arrays["beliefs"]) for split, _, each in chosen if "beliefs" in each.arrays
        ]

    def diverged(self) -> list[dict[str, Any]]:
        finals = [
            Tried(split, trial, record.history)
            for split, records in zip(self.splits, self.records, strict=True)
            for trial, record in records.items()
        ]
        return [
            {
                "method": trial.method,
                "stage": stage,
                "seed": split.seed,
                "settings": trial.settings,
                "epoch": history.diverged_at,
            }
            for stage, fits in [("tuning", self.tried), ("final", finals)]
            for split, trial, history in fits
            if history.diverged_at
        ]

    def _chosen(self, method: str, protocol: Protocol) -> list[tuple[Split, Trial, Record]]:
        trials = [choose(self.tried, split, method, protocol) for split in self.splits]
        return [
            (split, trial, records[trial])
            for split, trial, records in zip(self.splits, trials, self.records, strict=True)
        ]


def run_references(study: Study, splits: Sequence[Split]) -> list[Evaluation]:
    """The reference rows that finished on every split."""
    evaluations = []
    for method, title in references.TITLES.items():
        jobs = [(split, ()) for split in splits]
        results = study.run(title, getattr(references, method), jobs, study.clock.deadline())
        if all(results):
            evaluations += [
                _evaluation(method, "early_stopped", place, {}, result[0])
                for place, result in enumerate(results)
                if result
            ]
    return evaluations


def _evaluation(
    method: str, protocol: Protocol, split: int, settings: dict[str, float], record: Record
) -> Evaluation:
    history, early = record.history, protocol == "early_stopped"
    return Evaluation(
        method,
        protocol,
        split,
        settings,
        epoch=history.best_epoch if early else len(history.log_losses),
        temperature=history.temperature if early else 1.0,
        validation_log_loss=history.best_log_loss if early else history.last_log_loss,
        test_logits=record.arrays.get(protocol),
        curves={
            "validation_log_loss": history.log_losses,
            "validation_accuracy": history.accuracies,
        },
        shared=fmean(history.shared) if history.shared else None,
    )
