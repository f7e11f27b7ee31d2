"""The one way to fit an ensemble, for the estimator, `fit` and `compare`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.splits import Split, validation_rows
from penex.data.tables.encoding import TableEncoder
from penex.data.tables.numeric import NumericTable
from penex.data.threads import in_threads
from penex.errors import InputError
from penex.learners.base import Encoder, Learner, Predictor
from penex.learners.frontends import Frontend
from penex.learners.tasks import Features, Fit, Task, pieces
from penex.noise.arrays import softmax
from penex.noise.floor import fit_floor
from penex.training.examples import Rows, Targets, Weights
from penex.training.objectives import Trial

# Gives the fits of each task that were finished in time.
Runner = Callable[[Sequence[Task]], list[list[Fit]]]

_THREADED_ROWS = 500


@dataclass(frozen=True)
class Member:
    """One early-stopped, calibrated model with its own preprocessing."""

    learner: Learner
    encoder: Encoder | None
    weights: Weights
    temperature: float
    vote: float  # its share of the ensemble's logits

    @cached_property
    def predictor(self) -> Predictor:
        return self.learner.predictor(self.weights)

    def logits(self, features: Features, device: str | None = None) -> NDArray[Any]:
        if self.encoder:
            table = pd.DataFrame(features) if isinstance(features, np.ndarray) else features
            features = self.learner.encode(self.encoder, table)
        return self.predictor(features, device) / self.temperature

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own predictor, which may hold a library's memory."""
        return {name: value for name, value in vars(self).items() if name != "predictor"}


@dataclass(frozen=True)
class Ensemble:
    """Members may be of different learners."""

    members: list[Member]

    def probabilities(self, inputs: Any, device: str | None = None) -> NDArray[np.float64]:
        """The softmax of the mean logits: a mean of probabilities would be underconfident.

        `inputs` are of the type of `Dataset.inputs`, and there is at least one.
        """
        frontends = {member.learner.frontend for member in self.members}
        parts = []
        for rows in pieces(np.arange(len(inputs)), min(each.rows_at_once for each in frontends)):
            features = {each: each.features(inputs, rows, device) for each in frontends}
            parts.append(self.vote(features, device))
        return np.concatenate(parts)

    def vote(self, features: Mapping[Frontend, Features], device: str | None = None) -> Any:
        """`probabilities`, given what each frontend made of the inputs."""
        tables = {each: NumericTable.of(features[each]) for each in self._table_frontends}

        def logits(member: Member) -> NDArray[Any]:
            source = tables if isinstance(member.encoder, TableEncoder) else features
            return member.vote * member.logits(source[member.learner.frontend], device)

        is_large = any(len(table) >= _THREADED_ROWS for table in tables.values())
        votes = (in_threads if is_large else map)(logits, self.members)
        return softmax(np.asarray(sum(votes), np.float64))

    @cached_property
    def _table_frontends(self) -> set[Frontend]:
        return {m.learner.frontend for m in self.members if isinstance(m.encoder, TableEncoder)}


@dataclass(frozen=True)
class EnsembleFit:
    """An ensemble, with what each member's split says about it."""

    ensemble: Ensemble
    fits: list[Fit]  # one for each member
    features: Features
    classes: int
    wrong_share: float = 0.0  # of the validation labels, as stated or as the noise floor found

    @property
    def learner(self) -> Learner:
        return self.ensemble.members[0].learner

    @property
    def trial(self) -> Trial:
        return self.fits[0].trial

    @cached_property
    def logits(self) -> NDArray[np.float32]:
        """`out_of_fold` for every row, computed on first use."""
        return self.out_of_fold(np.arange(len(self.features)))

    def out_of_fold(self, rows: Rows, device: str | None = None) -> NDArray[np.float32]:
        """The mean calibrated logits of the members that did not train on a row; 0 without any."""
        total, votes = np.zeros((len(rows), self.classes), np.float32), np.zeros((len(rows), 1))
        for member, unseen in zip(self.ensemble.members, self._unseen, strict=True):
            size = member.learner.frontend.rows_at_once
            for places in pieces(np.flatnonzero(unseen[rows]), size):
                total[places] += member.logits(self.features.take(rows[places], 0), device)
                votes[places] += 1
        total /= votes.clip(min=1)
        return total

    def with_floor(self, targets: Targets) -> "EnsembleFit":
        """Calibrated to the true class, by one floor for all the members' validation rows."""
        rows = validation_rows(fit.split for fit in self.fits)
        if not (targets.has_floor and len(rows)):
            return self
        rows = targets.draw(rows, np.random.default_rng(0))
        labels = self.fits[0].split.labels[rows]
        floor = fit_floor(labels, logits=self.out_of_fold(rows), share=targets.wrong_share)
        members = [
            replace(member, temperature=member.temperature * floor.temperature)
            for member in self.ensemble.members
        ]
        return replace(self, ensemble=Ensemble(members), wrong_share=floor.share)

    @cached_property
    def _unseen(self) -> list[NDArray[np.bool_]]:
        rows = np.arange(len(self.features))
        return [~np.isin(rows, fit.split.train) for fit in self.fits]


def fit_ensemble(
    learner: Learner,
    trials: Sequence[Trial],
    splits: Sequence[Split],
    features: Features,
    targets: Targets,
    run: Runner | None = None,
) -> EnsembleFit:
    """Train every trial on every split, and keep the one with the least validation log loss.

    `features` are what the learner's frontend gives. Without `run`, the work is done in this
    process. With it, splits and trials that were not finished are left out, and `TimeoutError`
    says that none were.
    """
    tasks = member_tasks(learner, trials, splits, targets)
    results = run(tasks) if run else [_run_here(task, features) for task in tasks]
    return assemble(tasks[0], results, features).with_floor(targets)


def member_tasks(
    learner: Learner, trials: Sequence[Trial], splits: Sequence[Split], targets: Targets
) -> list[Task]:
    return [Task(learner, targets, split, tuple(trials), "model") for split in splits]


def assemble(task: Task, results: Sequence[list[Fit]], features: Features) -> EnsembleFit:
    """The best trial's members, from the results of tasks that differ from `task` in the split."""
    learner, trials = task.learner, task.trials
    by_split = [{fit.trial: fit for fit in fits} for fits in results if fits]
    finished = [t for t in trials if by_split and all(t in fits for fits in by_split)]
    if not finished:
        raise TimeoutError
    losses = {t: fmean(fits[t].history.best_log_loss for fits in by_split) for t in finished}
    best = min(finished, key=losses.__getitem__)
    if np.isinf(losses[best]):
        raise InputError("Training diverged; lower the learning rate.")
    chosen = [fits[best] for fits in by_split]
    members = [
        Member(
            learner,
            learner.encoder.from_json(fit.encoder) if learner.encoder and fit.encoder else None,
            fit.weights,
            fit.history.temperature / best.logit_scale,
            vote=1 / len(chosen),
        )
        for fit in chosen
    ]
    return EnsembleFit(Ensemble(members), chosen, features, task.targets.classes)


def _run_here(task: Task, features: Features) -> list[Fit]:
    return [fit for part in task.divided(task.trials) for fit in part.run(features)]
