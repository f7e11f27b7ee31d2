"""What `compare` and `fit` have in common: data made ready, workers, a store and a clock."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import mul
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

import numpy as np

from penex.data import Dataset, Split, fingerprint
from penex.models.frontend import Frontend
from penex.studies.cache import write_features
from penex.studies.options import Computing, Fitting
from penex.studies.planning import Budget, Clock, pace, shrink
from penex.studies.store import Record, Store
from penex.studies.tasks import Task
from penex.studies.workers import ClusterWorkers, LocalWorkers, connect
from penex.training.devices import choose_device
from penex.training.methods import Trial
from penex.training.recipes import Recipe

# Called with the name of a stage, the work done and the work in all.
Progress: TypeAlias = Callable[[str, float, int], None]
Job: TypeAlias = tuple[Split, Sequence[Trial]]
# For each trial of a job: its facts and its arrays.
Result: TypeAlias = list[Record]


def silent(stage: str, done: float, total: int) -> None:
    """The progress display of the Python functions."""


def request(command: str, dataset: Dataset, options: Fitting) -> dict[str, Any]:
    """All that makes a run the same run."""
    return {"command": command, "data": fingerprint(dataset)} | options.decisive()


@dataclass
class Study:
    dataset: Dataset
    frontend: Frontend
    recipe: Recipe
    features: Path
    store: Store
    workers: LocalWorkers | ClusterWorkers
    clock: Clock
    progress: Progress

    def plan(self, budget: Budget, split: Split, fits: Callable[[Budget], int]) -> Budget:
        """Shrink `budget` to the time limit, if there is one, and adopt its epochs."""

        def decide() -> Budget:
            trials = [Trial.penex(self.recipe.learning_rate, 0.1)] * (
                5 if self.recipe.stacks else 1
            )
            probes = [self._task(pace, split, trials)] * self.workers.count
            finished = self.workers.run(probes, self.clock.deadline(), lambda: None)
            paces = [record.facts for _, record in finished]
            if not paces:
                raise self.clock.too_short()

            def seconds(budget: Budget) -> float:
                rows = len(split.train) * (budget.epochs + 1) + len(split.test) / 3
                return fmean(paces) * rows * fits(budget) / self.workers.count

            return shrink(budget, seconds, self.clock)

        if self.clock.limit is not None:
            budget = Budget(*self.store.decisions.get("budget") or decide())
            self.store.decide("budget", budget)
        self.recipe = replace(self.recipe, epochs=budget.epochs)
        return budget

    def run(
        self, stage: str, work: Any, jobs: Sequence[Job], deadline: float | None
    ) -> list[Result | None]:
        """Each job's result, from the store or made now; None if the deadline came first."""
        by_job = [
            [self._task(work, split, trials)]
            if self.recipe.stacks or not trials
            else [self._task(work, split, [trial]) for trial in trials]
            for split, trials in jobs
        ]
        keyed = [[(task.key, task) for task in tasks] for tasks in by_job]
        tasks = dict(pair for pairs in keyed for pair in pairs)
        records = {key: record for key in tasks if (record := self.store.get(key))}
        missing = [key for key in tasks if key not in records]

        def report() -> None:
            sizes = {key: len(task.trials) or 1 for key, task in tasks.items()}
            shares = (1 if key in records else task.share_done() for key, task in tasks.items())
            self.progress(stage, sum(map(mul, shares, sizes.values())), sum(sizes.values()))

        if tasks:
            report()
        if missing and self.clock.left() > 0:
            for place, record in self.workers.run([tasks[k] for k in missing], deadline, report):
                self.store.put(missing[place], record)
                if checkpoint := tasks[missing[place]].checkpoint:
                    checkpoint.path.unlink(missing_ok=True)
                records[missing[place]] = record
        return [
            [each for key, _ in pairs for each in _by_trial(records[key])]
            if all(key in records for key, _ in pairs)
            else None
            for pairs in keyed
        ]

    def _task(self, work: Any, split: Split, trials: Sequence[Trial]) -> Task:
        is_local = isinstance(self.workers, LocalWorkers)
        checkpoints = self.store.cache.absolute() if is_local else None
        return Task(work, self.recipe, len(self.dataset.classes), split, tuple(trials), checkpoints)


def _by_trial(record: Record) -> Result:
    arrays = {tuple(name.split("/", 1)): array for name, array in record.arrays.items()}
    return [
        Record(
            facts, {name: array for (owner, name), array in arrays.items() if owner == str(place)}
        )
        for place, facts in enumerate(record.facts)
    ]


@contextmanager
def open_study(
    dataset: Dataset,
    options: Computing,
    frontend: Frontend,
    splits: Sequence[Split],
    store: Store,
    clock: Clock,
    progress: Progress,
    recipe: Recipe | None = None,
) -> Iterator[Study]:
    recipe = recipe or frontend.recipe(dataset.kind, len(splits[0].train))
    device = choose_device(options.device)
    needed = np.zeros(len(dataset.labels), bool)
    for split in splits:
        needed[split.train] = needed[split.validation] = needed[split.test] = True

    def report(done: int, total: int) -> None:
        if clock.left() < 0:
            raise clock.too_short(clock.elapsed() * (total - done) / done if done else None)
        progress(f"Preparing the {dataset.kind}", done, total)

    with connect(options.scheduler) as client:
        features = write_features(
            store.cache,
            dataset,
            np.flatnonzero(needed),
            lambda rows: frontend.features(dataset.inputs, rows, device),
            report,
        )
        on_cpu = choose_device(options.device, small=recipe.stacks).type == "cpu"
        workers = (
            ClusterWorkers(client, options, features)
            if client
            else LocalWorkers(options, features, alone=recipe.network == "pretrained" or not on_cpu)
        )
        yield Study(dataset, frontend, recipe, features, store, workers, clock, progress)
    shutil.rmtree(store.cache)
