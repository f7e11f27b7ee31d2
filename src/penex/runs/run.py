"""Carries out tasks on one dataset: from the store where it can, and otherwise on the workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from penex.data import Dataset, Split, fingerprint, screened
from penex.data.dataset import Indices
from penex.learners.frontends import Frontend, Terms, as_frame, text_columns
from penex.learners.network import Network
from penex.learners.tasks import Features, Fit, Task, pieces
from penex.noise.arrays import check_share
from penex.options import Computing, Fitting
from penex.runs import cache
from penex.runs.budget import Budget, Clock, pace, shrink
from penex.runs.store import Store
from penex.runs.workers import ClusterWorkers, LocalWorkers, open_workers
from penex.storage import digest, read_arrays
from penex.training.examples import Targets

# Called with the name of a stage, the work done and the work in all.
type Progress = Callable[[str, float, int], None]


def silent(stage: str, done: float, total: int) -> None:
    """The progress display of the Python functions."""


def request(command: str, dataset: Dataset, options: Fitting) -> dict[str, Any]:
    """All that makes a run the same run."""
    return {"command": command, "data": fingerprint(dataset)} | options.decisive()


@dataclass
class Run:
    dataset: Dataset
    rows: Indices  # those whose features are needed
    device: str | None
    store: Store
    workers: LocalWorkers | ClusterWorkers
    clock: Clock
    progress: Progress
    wrong_share: float | None = 0.0
    _files: dict[Any, Path] = field(default_factory=dict)

    @property
    def targets(self) -> Targets:
        """The given labels, and what the user says of them."""
        return Targets(len(self.dataset.classes), wrong_share=self.wrong_share)

    def features(self, frontend: Frontend) -> Features:
        return cache.read_features(self._features_file(frontend))

    def plan(
        self, learner: Network, budget: Budget, split: Split, fits: Callable[[Budget], int]
    ) -> Budget:
        """Shrink `budget` to the time limit, if there is one. `fits` counts a budget's fits."""
        if self.clock.limit is None:
            return budget
        if decided := self.store.decisions.get("budget"):
            return Budget(*decided)
        trials = tuple(learner.trials()[: 5 if learner.stacks else 1])
        probe = partial(pace, Task(learner, self.targets, split, trials, "history"), learner)
        calls = [(probe, self._features_file(learner.frontend))] * self.workers.count(learner)
        finished = self.workers.run(learner, calls, self.clock.deadline(), lambda: None)
        if not (paces := [seconds for _, seconds in finished]):
            raise self.clock.too_short()

        def seconds(budget: Budget) -> float:
            rows = len(split.train) * (budget.epochs + 1) + len(split.test) / 3
            return fmean(paces) * rows * fits(budget) / len(calls)

        budget = shrink(budget, seconds, self.clock)
        self.store.decide("budget", budget)
        return budget

    def fit(self, stage: str, tasks: Sequence[Task], share_of_time: float = 1.0) -> list[list[Fit]]:
        """The fits of tasks of one learner, less those for which there was no time."""
        fits: dict[str, Fit | None] = {}
        pending: list[Task] = []
        for task in tasks:
            new = {key: trial for trial in task.trials if (key := task.key(trial)) not in fits}
            fits |= {key: self.store.get(key, task.split, trial) for key, trial in new.items()}
            pending += task.divided([trial for key, trial in new.items() if not fits[key]])
        if isinstance(self.workers, LocalWorkers):  # others cannot reach the folder
            pending = [replace(task, checkpoint=self._checkpoint(task)) for task in pending]

        def report() -> None:
            begun = sum(len(task.trials) * _share_done(task) for task in pending)
            self.progress(stage, sum(map(bool, fits.values())) + begun, len(fits))

        calls = [(t.run, self._features_file(t.learner.frontend, t.split)) for t in pending]
        if fits:
            report()
        if calls and self.clock.left() > 0:
            deadline = self.clock.deadline(share_of_time)
            for place, made in self.workers.run(pending[0].learner, calls, deadline, report):
                task = pending[place]
                self.store.put(keyed := {task.key(fit.trial): fit for fit in made})
                fits |= {key: replace(fit, split=task.split) for key, fit in keyed.items()}
                if task.checkpoint:
                    task.checkpoint.unlink(missing_ok=True)
        return [[fit for t in task.trials if (fit := fits[task.key(t)])] for task in tasks]

    def _checkpoint(self, task: Task) -> Path:
        return self.store.cache.absolute() / f"{digest(*map(task.key, task.trials))}.safetensors"

    def _features_file(self, frontend: Frontend, split: Split | None = None) -> Path:
        """Columns that leak the label are chosen without the labels of the `split`'s test rows."""
        is_table = self.dataset.kind == "table"
        test = split.test if split and is_table else self.rows[:0]
        if (key := (frontend, digest(test))) not in self._files:
            self.store.cache.mkdir(exist_ok=True)
            if is_table or isinstance(frontend, Terms):
                self._files[key] = self._write_table(frontend, test)
            else:
                self._files[key] = self._write_array(frontend)
        return self._files[key]

    def _write_table(self, frontend: Frontend, test: Indices) -> Path:
        frame = as_frame(screened(self.dataset, test) if len(test) else self.dataset.inputs)
        path = self.store.cache / f"features-{digest(frontend.to_json(), *frame.columns)}.feather"
        if path not in self._files.values():
            texts = frame[text_columns(frame)]
            frame = frame.drop(columns=texts.columns)
            if frontend.reads_text:
                frame = frame.join(cache.read_features(self._write_texts(frontend, texts)))
            cache.write_table(path, frame)
        return path

    def _write_texts(self, frontend: Frontend, texts: pd.DataFrame) -> Path:
        """Apart from the other columns, which may differ from split to split."""
        if not cache.is_whole(path := self._cached(frontend, "feather")):
            parts = pieces(self.rows, frontend.rows_at_once)
            encoded = pd.concat(self._prepare(frontend, texts, rows) for rows in parts)
            cache.write_table(path, encoded.set_axis(self.rows).reindex(range(len(texts))))
        return path

    def _write_array(self, frontend: Frontend) -> Path:
        if not cache.is_whole(path := self._cached(frontend, "npy")):
            features = partial(self._prepare, frontend, self.dataset.inputs)
            cache.write_array(path, self.rows, frontend.rows_at_once, features)
        return path

    def _cached(self, frontend: Frontend, suffix: str) -> Path:
        name = digest(frontend.to_json(), frontend.revision, self.rows)
        return self.store.cache / f"features-{name}.{suffix}"

    def _prepare(self, frontend: Frontend, inputs: Any, rows: Indices) -> Any:
        """The features of the next few of `self.rows`, with an eye on the clock."""
        done, total = int(self.rows.searchsorted(rows[0])), len(self.rows)
        if self.clock.left() < 0:
            needed = self.clock.elapsed() * (total - done) / done if done else None
            raise self.clock.too_short(needed)
        stage = f"Preparing the {'images' if self.dataset.kind == 'images' else 'text'}"
        self.progress(stage, done, total)
        features = frontend.features(inputs, rows, self.device)
        self.progress(stage, done + len(rows), total)
        return features


@contextmanager
def open_run(
    store: Store,
    dataset: Dataset,
    options: Computing,
    clock: Clock | None = None,
    progress: Progress = silent,
    *,
    splits: Sequence[Split] | None = None,
    keep_features: bool = False,
) -> Iterator[Run]:
    """Features are computed for every row, or only for those of `splits`.

    They are deleted when the run ends well, unless a later one is to use them.
    """
    # A reproduction keeps to plain temperature scaling.
    share = options.wrong_share if isinstance(options, Fitting) else 0.0
    check_share(share or 0, len(dataset.classes))
    store.update()
    needed = np.full(len(dataset.labels), splits is None)
    for split in splits or ():
        needed[split.train] = needed[split.validation] = needed[split.test] = True
    with open_workers(options) as workers:
        rows = np.flatnonzero(needed)
        yield Run(
            dataset, rows, options.local_device, store, workers, clock or Clock(), progress, share
        )
    if not keep_features:
        store.clear_cache()


def _share_done(task: Task) -> float:
    saved = task.checkpoint and read_arrays(task.checkpoint, groups=())
    return saved[0]["share_done"] if saved else 0
