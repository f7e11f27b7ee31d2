"""`penex compare`: train one model with each loss, fairly, and say which did best."""

import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median_low, mode
from typing import Any

from penex.analysis.noise import TRUSTED_TEST, floor_note
from penex.analysis.outcome import Outcome
from penex.analysis.results import summarise
from penex.analysis.scores import best_method
from penex.analysis.suspects import find_suspects
from penex.data import Dataset, Split, load
from penex.data.splits import make_splits
from penex.errors import InputError
from penex.learners import model as models
from penex.learners.base import Learner
from penex.learners.families import choose_learner
from penex.learners.references import references
from penex.learners.trees import MOST_CLASSES
from penex.options import Comparing
from penex.report import render
from penex.report.advice import advise
from penex.runs.budget import Budget, Clock
from penex.runs.run import Progress, Run, open_run, request, silent
from penex.runs.store import Store, open_store
from penex.storage import digest, new_file, write_json
from penex.training.devices import choose_device
from penex.training.objectives import COMPARED, OBJECTIVES, Trial
from penex.workflows import notes
from penex.workflows.assess import assessed, positive_class, save_with_report
from penex.workflows.finals import Finals, run_references
from penex.workflows.fit import as_model, member_splits, train_blend
from penex.workflows.tuning import one_of_each_fold, search

DEMO_NOISE = 0.2


def compare(
    data: Any = None, *, out: str | os.PathLike[str] | None = None, **options: Any
) -> dict[str, Any]:
    """Compare the losses on `data`, write the run's folder, and return what results.json holds.

    `data` is a path, a DataFrame, an array or a list of texts. The options are those of
    `penex compare`; for data in memory, `target` may hold the labels themselves.
    """
    folder = None if out is None else Path(out)
    results, folder = run_comparison(data, folder, Comparing(**options), time.monotonic())
    notes.log(notes.on_reading(results["data"]) + results["settings"].get("notes", []))
    notes.log(results["verdict"]["caveats"] + notes.on_comparison(results, folder))
    if (advice := advise(results)).method is None:
        notes.log([f"{advice.headline}. {advice.reason}"])
    return results


def run_comparison(
    data: Any, out: Path | None, options: Comparing, started: float, progress: Progress = silent
) -> tuple[dict[str, Any], Path]:
    if data is None and options.label_noise is None:
        options = replace(options, label_noise=DEMO_NOISE)
    dataset, clock = load(data, **options.reading()), Clock(started, options.time_limit)
    positive_class(dataset, options)
    asked = request("compare", dataset, options)
    name = re.sub(r"\W+", "-", Path(dataset.name).stem)[:40]
    out = out.expanduser() if out else Path("penex-runs", f"{name}-{digest(asked)[:8]}")
    with open_store(out, asked) as store:
        if (results := _finished(store)) is None:
            results = summarise(_measure(dataset, options, store, clock, progress))
            write_json(out / "results.json", results)
        report = out / "report.html"
        if not (report.exists() and report.read_bytes().rstrip().endswith(b"</html>")):
            with new_file(report) as file:
                file.write(render(results).encode())
    return results, out


def _finished(store: Store) -> dict[str, Any] | None:
    """The results, unless they or the model must be made again from the fits."""
    results = store.results()
    if (model := store.folder / "model").exists():
        try:
            models.load(model)
        except InputError as error:
            raise InputError(
                f"{error} If you delete {model}, the same command makes it anew."
            ) from None
    elif results and results["settings"].pop("saved_model", None) and not store.is_outdated:
        return None
    return results


def _measure(
    dataset: Dataset, options: Comparing, store: Store, clock: Clock, progress: Progress
) -> Outcome:
    learner = choose_learner(dataset, options.model, options.fine_tune)
    device = choose_device(options.local_device, learner.prefers_gpu)
    splits = make_splits(
        dataset.labels,
        dataset.groups,
        dataset.parts,
        seeds=options.seeds or learner.compare_seeds,
        seed=options.seed,
        train_size=options.train_size,
        label_noise=options.label_noise or 0,
    )
    learner = learner.sized(len(splits[0].train))
    # A model trained with added label noise, or on part of the data, is no model to hand over.
    altered = options.train_size or options.label_noise
    members = [] if altered else member_splits(dataset, learner.fit_members, options.seed)
    is_table, few_classes = dataset.kind == "table", len(dataset.classes) <= MOST_CLASSES
    others = references(len(splits[0].train)) if is_table and few_classes else []
    own_test = dataset.parts is not None and "test" in dataset.parts
    noisy_test = not (options.label_noise or own_test)

    def fits(budget: Budget) -> int:
        tuned = len(one_of_each_fold(splits[: budget.repeats])) * budget.trials
        return round(len(COMPARED) * (tuned + 1.5 * budget.repeats)) + 2 * len(members)

    with open_run(store, dataset, options, clock, progress, splits=splits + members) as run:
        epochs, trials = options.epochs or learner.epochs, options.trials or learner.compare_trials
        budget = run.plan(learner, wished := Budget(epochs, trials, len(splits)), splits[0], fits)
        learner = replace(learner, epochs=budget.epochs)
        tried = search(run, learner, splits[: budget.repeats], budget.trials)
        finals = Finals.run(run, learner, splits[: budget.repeats], tried)
        best = best_method(evaluations := finals.evaluations(noisy_test), COMPARED)
        usual = mode(fit.trial for fit in finals.chosen(best))
        saved = _save_model(run, learner, usual, members, options) if members else None
        trees = run_references(run, others, finals.splits, noisy_test)

    each_loss = sum(fit.trial.method == best and fit.split.fold == 0 for fit in tried)
    spent = Budget(budget.epochs, each_loss, len(finals.splits))
    share = median_low(fit.history.wrong_share for fit in finals.chosen(best))
    floor = floor_note(share, options.wrong_share)
    scored = "Scores allow for as many wrong test labels." if noisy_test else TRUSTED_TEST
    remarks = {
        **dict.fromkeys(_on_latest_rows(saved), True),
        f"{floor} {scored}": share or options.wrong_share,
        "Time ran out before the model was trained; penex fit makes one.": members and not saved,
        "Time ran out before the boosted trees were trained.": not all(trees.values()),
        f"The boosted trees are left out: past {MOST_CLASSES} classes, they take too long.": (
            is_table and not few_classes
        ),
        f"`seeds` was not used: so few rows are cross-validated, in {len(splits)} folds.": (
            options.seeds and splits[-1].fold > 0
        ),
    }
    settings = {
        "model": learner.title,
        "device": "a Dask cluster" if options.scheduler else device,
        "epochs": spent.epochs,
        "batch_size": learner.batch_size,
        "trials": spent.trials,
        "seeds": spent.repeats,
        "seed": options.seed,
        "train_size": options.train_size,
        "label_noise": options.label_noise or 0.0,
        "wrong_share": round(share, 3),
        "seconds": round(clock.elapsed(), 1),
        "notes": spent.cut_from(wished) + [note for note, applies in remarks.items() if applies],
    }
    beliefs = [(f.split, f.scores["beliefs"]) for f in finals.chosen(best) if "beliefs" in f.scores]
    return Outcome(
        dataset,
        finals.splits,
        methods={method: OBJECTIVES[method].title for method in COMPARED},
        references={each.name: each.title for each, finished in trees.items() if finished},
        evaluations=evaluations + [each for finished in trees.values() for each in finished],
        trials=finals.trials(),
        diverged=finals.diverged(),
        suspects=find_suspects(dataset, beliefs),
        settings=settings | ({"saved_model": saved.about["loss"]} if saved else {}),
    )


def _save_model(
    run: Run, learner: Learner, trial: Trial, splits: list[Split], options: Comparing
) -> models.Model | None:
    """The model in the run's folder, unless time runs out before there is one."""
    if (folder := run.store.folder / "model").exists():
        return models.load(folder)
    with suppress(TimeoutError):
        fitted = train_blend(run, {learner: [trial]}, splits)
        model = assessed(as_model(run, fitted, run.targets), run, fitted, options)
        save_with_report(model, folder)
        return model
    return None


def _on_latest_rows(model: models.Model | None) -> list[str]:
    """The comparison draws its test rows at random too, so its scores flatter as the model's do."""
    warnings = model.about.get("verdict", {}).get("warnings", {}) if model else {}
    return [warnings["latest"]] if "latest" in warnings else []
