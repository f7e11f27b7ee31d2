"""`penex fit`: train several learners, blend them on validation data, and hand over the model."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from penex.analysis.noise import TRUSTED_TEST, floor_note
from penex.data import Dataset, Split
from penex.data.splits import make_fit_splits
from penex.learners.base import Learner
from penex.learners.blend import Blend, blend
from penex.learners.ensemble import assemble, member_tasks
from penex.learners.families import choose_learners
from penex.learners.frontends import Frontend
from penex.learners.model import Model
from penex.learners.network import Network
from penex.options import Correcting
from penex.runs.budget import Budget, Clock
from penex.runs.run import Progress, Run, open_run, request, silent
from penex.runs.store import delete_store, open_store
from penex.storage import check_free
from penex.training.examples import Targets
from penex.training.objectives import Trial
from penex.workflows import correcting, notes
from penex.workflows.assess import assessed, positive_class, save_with_report


def fit(data: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> Model:
    """Train a PENEX network and other learners, and blend them. Save it in `out`, if given.

    `data` is a path, a DataFrame, an array or a list of texts. The options are those of
    `penex fit`; for data in memory, `target` may hold the labels themselves.
    """
    folder = None if out is None else Path(out)
    model = run_fit(data, folder, Correcting(**options), time.monotonic())
    notes.log(notes.on_reading(model.about))
    notes.log(notes.on_model(model.schema["columns"], folder) if folder else [])
    return model


def run_fit(
    data: Any, out: Path | None, options: Correcting, started: float, progress: Progress = silent
) -> Model:
    clock = Clock(started, options.time_limit)
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            return _fit(data, Path(scratch), None, options, clock, progress)
    check_free(out := out.expanduser())
    work = Path(f"{out.resolve()}.unfinished")
    model = _fit(data, work, out, options, clock, progress)
    delete_store(work)
    return model


def _fit(
    data: Any, work: Path, out: Path | None, options: Correcting, clock: Clock, progress: Progress
) -> Model:
    dataset, checks, _ = correcting.load_checked(data, options)
    positive_class(dataset, options)
    with open_store(work, request("fit", dataset, options)) as store:
        store.borrow(correcting.earlier_audits(out or work, options))
        learner, others = choose_learners(dataset, options)
        splits = member_splits(dataset, learner.fit_members, options.seed)
        with open_run(store, dataset, options, clock, progress) as run:
            targets, splits, remarks, about = correcting.corrected(
                run, learner, options, checks, splits
            )
            learner, usual = _search(learner, others, len(splits[0].train))
            wished = Budget(options.epochs or learner.epochs, options.trials or usual, len(splits))
            cost = 2 if others else 1  # half the time is left to them
            budget = run.plan(learner, wished, splits[0], lambda b: cost * b.trials * b.repeats)
            learner = replace(learner, epochs=budget.epochs)
            candidates: dict[Learner, list[Trial]] = {learner: learner.trials()[: budget.trials]}
            for other in others:
                candidates[other.sized(len(splits[0].train))] = other.trials()[: other.fit_trials]
            try:
                fitted = train_blend(run, candidates, splits[: budget.repeats], targets)
            except TimeoutError:
                raise clock.too_short() from None
            cuts = budget._replace(repeats=len(fitted.splits)).cut_from(wished)
            if len(fitted.candidates) < len(candidates):
                cuts.append("To meet the time limit, penex left out some kinds of model.")
            model = as_model(run, fitted, targets, remarks + cuts)
            model.about.update(about)
            model = assessed(model, run, fitted, options, targets, checks.classes)
            if out is not None:
                save_with_report(model, out)
    return model


def _search(network: Network, others: Sequence[Learner], rows: int) -> tuple[Network, int]:
    """The network and its number of trials. Beside trees, a long search gains next to nothing."""
    if not any(other.name == "trees" for other in others):
        return network.sized(rows, effort=2), network.fit_trials
    network = network.sized(rows)
    if network.frontend != Frontend():  # it reads text too
        return network, 2
    if network.batch_size == 128:  # a step's fixed cost is most of its time
        network = replace(network, batch_size=256, learning_rate=2 * network.learning_rate)
    return network, 1


def member_splits(dataset: Dataset, members: int, seed: int) -> list[Split]:
    """With five members or more, each training row is held out by one of them."""
    return make_fit_splits(
        dataset.labels, dataset.groups, dataset.parts, members=members, seed=seed
    )


def train_blend(
    run: Run,
    trials: Mapping[Learner, Sequence[Trial]],
    splits: Sequence[Split],
    targets: Targets | None = None,
) -> Blend:
    """Train the learners, of which the first is the network, side by side on the same splits.

    If time runs out, those that fell behind the network are left out.
    """
    targets = targets or run.targets
    groups = [member_tasks(learner, own, splits, targets) for learner, own in trials.items()]
    results = iter(run.fit("Training the model", [task for group in groups for task in group]))
    first, *others = [[next(results) for _ in splits] for _ in groups]
    finished = [place for place, fits in enumerate(first) if fits]
    candidates = []
    for (task, *_), own in zip(groups, [first, *others], strict=True):
        kept = [own[place] for place in finished]
        if all(kept):
            candidates.append(assemble(task, kept, run.features(task.learner.frontend)))
    return blend(candidates, targets, run.device)


def as_model(run: Run, fitted: Blend, targets: Targets, remarks: Sequence[str] = ()) -> Model:
    dataset, test = run.dataset, fitted.splits[0].test
    if fitted.wrong_share or (targets.has_floor and targets.wrong_share):
        floor = floor_note(fitted.wrong_share, targets.wrong_share)
        remarks = [*remarks, f"{floor} {TRUSTED_TEST}" if len(test) else floor]
    about = {
        "penex": version("penex"),
        **fitted.describe(),
        "left_out": dataset.origin.left_out,
        "notes": [*dataset.notes, *remarks],
        "wrong_share": fitted.wrong_share,
    }
    return Model(dataset.classes, about, dataset.schema, fitted.ensemble)
