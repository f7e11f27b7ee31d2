"""`penex compare`: train one model with each loss, fairly, and say which did best."""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from penex.data import Dataset, Split, load
from penex.data.splits import make_fit_splits, make_splits
from penex.errors import InputError
from penex.models import saved
from penex.models.frontend import Frontend
from penex.report import render
from penex.storage import new_file, write_json
from penex.studies import references
from penex.studies.finals import Finals, run_references
from penex.studies.fitting import train_model
from penex.studies.options import Comparing
from penex.studies.outcome import Outcome
from penex.studies.planning import COMPARE_DEFAULTS, FIT_DEFAULTS, Budget, Clock
from penex.studies.results import summarise
from penex.studies.scores import best_method
from penex.studies.store import Store, digest, open_store
from penex.studies.study import Progress, Study, open_study, request, silent
from penex.studies.suspects import find_suspects
from penex.studies.tuning import one_of_each_fold, search
from penex.training.devices import choose_device
from penex.training.methods import METHODS, Trial

DEMO_NOISE = 0.2


def compare(
    data: Any = None, *, out: str | os.PathLike[str] | None = None, **options: Any
) -> dict[str, Any]:
    """Compare the losses on `data`, write the run's folder, and return what results.json holds.

    `data` is a path, a DataFrame, an array or a list of texts. The options are those of
    `penex compare`; for data in memory, `target` may hold the labels themselves.
    """
    return run_comparison(
        data, None if out is None else Path(out), Comparing(**options), time.monotonic()
    )[0]


def run_comparison(
    data: Any, out: Path | None, options: Comparing, started: float, progress: Progress = silent
) -> tuple[dict[str, Any], Path]:
    if data is None and options.label_noise is None:
        options = replace(options, label_noise=DEMO_NOISE)
    dataset = load(data, **options.reading())
    asked = request("compare", dataset, options)
    name = re.sub(r"\W+", "-", Path(dataset.name).stem)[:40]
    out = out.expanduser() if out else Path("penex-runs", f"{name}-{digest(asked)[:8]}")
    with open_store(out, asked) as store:
        if (results := _finished(store)) is None:
            outcome = _measure(
                dataset, options, store, Clock(started, options.time_limit), progress
            )
            results = summarise(outcome)
            write_json(out / "results.json", results)
        report = out / "report.html"
        if not (report.exists() and report.read_bytes().rstrip().endswith(b"</html>")):
            with new_file(report) as file:
                file.write(render(results).encode())
    return results, out


def _finished(store: Store) -> dict[str, Any] | None:
    """The results, unless they or the model must be made again from the fits."""
    if (model := store.folder / "model").exists():
        try:
            saved.load(model)
        except InputError as error:
            raise InputError(
                f"{error} If you delete {model}, the same command makes it anew."
            ) from None
    with suppress(FileNotFoundError, ValueError):
        results = json.loads((store.folder / "results.json").read_bytes())
        return results if model.exists() or "saved_model" not in results["settings"] else None
    return None


def _measure(
    dataset: Dataset, options: Comparing, store: Store, clock: Clock, progress: Progress
) -> Outcome:
    frontend = Frontend.choose(dataset, options.model, options.fine_tune)
    network = frontend.network(dataset.kind)
    trials, seeds = COMPARE_DEFAULTS[network]
    splits = make_splits(
        dataset.labels,
        dataset.groups,
        dataset.parts,
        seeds=options.seeds or seeds,
        seed=options.seed,
        train_size=options.train_size,
        label_noise=options.label_noise or 0,
    )
    # A model trained on spoiled or withheld data is no model to hand over.
    altered = options.train_size or options.label_noise
    members = (
        []
        if altered
        else make_fit_splits(
            dataset.labels,
            dataset.groups,
            dataset.parts,
            members=FIT_DEFAULTS[network][1],
            seed=options.seed,
        )
    )

    def fits(budget: Budget) -> int:
        tuned = len(one_of_each_fold(splits[: budget.repeats])) * budget.trials
        return round(len(METHODS) * (tuned + 1.5 * budget.repeats)) + 2 * len(members)

    with open_study(dataset, options, frontend, splits + members, store, clock, progress) as study:
        wished = Budget(
            options.epochs or study.recipe.epochs, options.trials or trials, len(splits)
        )
        budget = study.plan(wished, splits[0], fits)
        tried = search(study, splits[: budget.repeats], budget.trials)
        finals = Finals.run(study, splits[: budget.repeats], tried)
        best = best_method(evaluations := finals.evaluations(), METHODS)
        has_model = bool(members) and _save_model(study, members, finals.usual_trial(best))
        trees = run_references(study, finals.splits) if dataset.kind == "table" else []

    each_loss = sum(each.trial.method == best and each.split.fold == 0 for each in tried)
    spent = Budget(budget.epochs, each_loss, len(finals.splits))
    notes = {
        "Time ran out before the model was trained; penex fit makes one.": members
        and not has_model,
        "Time ran out before the boosted trees were trained.": dataset.kind == "table"
        and not trees,
        f"--seeds was not used: so few rows are cross-validated, in {len(splits)} folds.": (
            options.seeds and splits[-1].fold > 0
        ),
    }
    device = choose_device(options.device, small=study.recipe.stacks)
    settings = {
        "model": frontend.describe(study.recipe),
        "device": "a Dask cluster" if options.scheduler else str(device),
        "epochs": spent.epochs,
        "batch_size": study.recipe.batch_size,
        "trials": spent.trials,
        "seeds": spent.repeats,
        "seed": options.seed,
        "train_size": options.train_size,
        "label_noise": options.label_noise or 0.0,
        "seconds": round(clock.elapsed(), 1),
        "notes": spent.cut_from(wished) + [note for note, applies in notes.items() if applies],
    }
    return Outcome(
        dataset,
        finals.splits,
        methods={key: method.title for key, method in METHODS.items()},
        references={each.method: references.TITLES[each.method] for each in trees},
        evaluations=evaluations + trees,
        trials=[each.summary() for each in tried],
        diverged=finals.diverged(),
        suspects=find_suspects(dataset, finals.beliefs(best)),
        settings=settings | ({"saved_model": best} if has_model else {}),
    )


def _save_model(study: Study, splits: list[Split], trial: Trial) -> bool:
    folder = study.store.folder / "model"
    if not folder.exists() and (model := train_model(study, splits, [trial])):
        model.save(folder)
    return folder.exists()
