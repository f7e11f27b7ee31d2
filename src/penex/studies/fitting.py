"""`penex fit`: choose alpha on validation data, and hand over the model."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from penex import metrics
from penex.data import Split, load
from penex.data.splits import make_fit_splits
from penex.data.tables.encoding import TableEncoder
from penex.models.ensemble import Ensemble, Member, best_trial
from penex.models.frontend import Frontend
from penex.models.saved import Model
from penex.storage import check_free
from penex.studies.cache import read_features
from penex.studies.options import Fitting
from penex.studies.planning import FIT_DEFAULTS, Budget, Clock
from penex.studies.store import open_store
from penex.studies.study import Progress, Study, open_study, request, silent
from penex.studies.tasks import keep
from penex.training.methods import Trial, penex_trials


def fit(data: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> Model:
    """Train a classifier with PENEX, tuning alpha on validation data. Save it in `out`, if given.

    `data` is a path, a DataFrame, an array or a list of texts. The options are those of
    `penex fit`; for data in memory, `target` may hold the labels themselves.
    """
    return run_fit(data, None if out is None else Path(out), Fitting(**options), time.monotonic())


def run_fit(
    data: Any, out: Path | None, options: Fitting, started: float, progress: Progress = silent
) -> Model:
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            return _fit(data, Path(scratch), None, options, started, progress)
    check_free(out := out.expanduser())
    work = Path(f"{out.resolve()}.unfinished")
    model = _fit(data, work, out, options, started, progress)
    shutil.rmtree(work)
    return model


def _fit(
    data: Any, work: Path, out: Path | None, options: Fitting, started: float, progress: Progress
) -> Model:
    dataset, clock = load(data, **options.reading()), Clock(started, options.time_limit)
    with open_store(work, request("fit", dataset, options)) as store:
        frontend = Frontend.choose(dataset, options.model, options.fine_tune)
        trials, members = FIT_DEFAULTS[frontend.network(dataset.kind)]
        splits = make_fit_splits(
            dataset.labels, dataset.groups, dataset.parts, members=members, seed=options.seed
        )
        with open_study(dataset, options, frontend, splits, store, clock, progress) as study:
            epochs = (
                options.epochs
                or frontend.recipe(dataset.kind, len(splits[0].train), effort=2).epochs
            )
            wished = Budget(epochs, options.trials or trials, members)
            budget = study.plan(wished, splits[0], lambda each: each.trials * each.repeats)
            candidates = penex_trials(study.recipe.learning_rate)[: budget.trials]
            model = train_model(study, splits[: budget.repeats], candidates)
            if model is None:
                raise clock.too_short()
            spent = budget._replace(repeats=model.about["members"])
            model.about["notes"] = dataset.notes + spent.cut_from(wished)
            if out is not None:
                model.save(out)
    return model


def train_model(study: Study, splits: Sequence[Split], trials: Sequence[Trial]) -> Model | None:
    """Train every trial on every split, and keep the best one's members. None if out of time."""
    dataset, recipe = study.dataset, study.recipe
    # A stack finishes whole splits, and other networks whole trials, if time runs out.
    groups = [trials] if recipe.stacks else [[trial] for trial in trials]
    jobs = [(split, group) for split in splits for group in groups]
    results = study.run("Training the model", keep, jobs, study.clock.deadline())
    by_split: dict[int, list[tuple[Trial, Any]]] = {}
    for (split, group), result in zip(jobs, results, strict=True):
        if result is not None:
            by_split.setdefault(split.seed, []).extend(zip(group, result, strict=True))
    if not by_split:
        return None

    histories = [[record.history for _, record in member] for member in by_split.values()]
    best = best_trial(histories)
    members = []
    for member, history in zip(by_split.values(), histories, strict=True):
        trial, (facts, arrays) = member[best]
        weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
        encoder = facts["encoder"] and TableEncoder.from_json(facts["encoder"])
        members.append(
            Member.of(recipe, len(dataset.classes), weights, history[best].temperature, encoder)
        )
    chosen = [history[best] for history in histories]
    about = {
        "penex": version("penex"),
        "model": study.frontend.describe(recipe),
        "members": len(members),
        "left_out": dataset.origin.left_out,
        "notes": dataset.notes,
        "loss": trial.method,
        "settings": trial.settings,
        "validation": {
            "accuracy": fmean(each.accuracies[each.best_epoch - 1] for each in chosen),
            "log_loss": fmean(each.best_log_loss for each in chosen),
        },
    }
    ensemble = Ensemble(recipe, members)
    if len(test := splits[0].test) and study.clock.left() > 0:
        about["test"] = _test_scores(study, ensemble, test)
    return Model(dataset.classes, about, dataset.schema, study.frontend, ensemble)


def _test_scores(study: Study, ensemble: Ensemble, rows: Any) -> dict[str, float]:
    features = read_features(study.features)
    parts = np.array_split(rows, 1 + len(rows) // 1024)  # all the images may not fit in memory
    probabilities = np.concatenate([ensemble.probabilities(features.take(p, 0)) for p in parts])
    return {
        metric.__name__: metric(study.dataset.labels[rows], probabilities=probabilities)
        for metric in (metrics.accuracy, metrics.log_loss)
    }
