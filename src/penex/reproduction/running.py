"""Run one of the paper's experiments, and score it as the paper does and as a user would."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from penex import metrics
from penex.data import Dataset, Split, fingerprint
from penex.data.splits import own_parts
from penex.errors import InputError
from penex.metrics import Predictions
from penex.models.frontend import Frontend
from penex.reproduction.published import (
    EXPERIMENTS,
    OUR_ALPHAS,
    PAPERS_METHODS,
    Experiment,
    Preset,
    Protocol,
)
from penex.reproduction.sources import fetch
from penex.storage import write_json
from penex.studies.intervals import estimate
from penex.studies.options import Reproducing
from penex.studies.planning import Clock
from penex.studies.scores import score_rows
from penex.studies.store import Record, open_store
from penex.studies.study import Progress, open_study, silent
from penex.studies.tasks import score
from penex.training.devices import choose_device

FORMAT_VERSION = 1
METHODS = (*PAPERS_METHODS, *OUR_ALPHAS)


def reproduce(
    name: str, out: Path, options: Reproducing, progress: Progress = silent
) -> dict[str, Any]:
    """Train what `out` lacks, and return what its results.json then holds."""
    if unknown := [method for method in options.method if method not in METHODS]:
        raise InputError(f"--method is one of {', '.join(METHODS)}; not {unknown[0]}.")
    experiment = EXPERIMENTS[name]
    preset = choose_preset(options)
    protocol = experiment.protocols[preset]
    recipe = replace(protocol.recipe, epochs=options.epochs or protocol.recipe.epochs)
    dataset = fetch(experiment.source, options.data)
    seeds = range(options.seeds or protocol.seeds)
    splits = [draw_split(dataset, experiment, protocol, seed) for seed in seeds]
    trials = [experiment.trial(m, recipe) for m in METHODS if m in (options.method or METHODS)]

    # Methods and seeds are left out, so that a later call can add some.
    asked = {"command": f"reproduce {name}", "data": fingerprint(dataset), "preset": preset}
    with open_store(out, asked | {"epochs": recipe.epochs}) as store:
        frontend = Frontend.choose(dataset, recipe.backbone, fine_tune=bool(recipe.backbone))
        if frontend.backbone is not None:
            frontend.backbone.length = protocol.tokens
        with open_study(
            dataset,
            options,
            replace(frontend, side=recipe.side),
            splits,
            store,
            Clock(time.monotonic(), None),
            progress,
            recipe,
        ) as study:
            jobs = [(split, trials) for split in splits]
            by_seed: list[Any] = study.run(experiment.title, score, jobs, None)
        results = {
            "format_version": FORMAT_VERSION,
            "experiment": name,
            "title": experiment.title,
            "preset": preset,
            "data": dataset.name,
            "rows": {p: len(getattr(splits[0], p)) for p in ("train", "validation", "test")},
            "recipe": asdict(recipe),
            "differences": _differences(experiment, protocol._replace(recipe=recipe), dataset),
            "published": experiment.published(),
            "methods": {
                trial.method: {"settings": trial.settings} | _scores(experiment, splits, records)
                for trial, records in zip(trials, zip(*by_seed, strict=True), strict=True)
            },
        }
        write_json(out / "results.json", results)
    return results


def choose_preset(options: Reproducing) -> Preset:
    return options.preset or ("cpu" if choose_device(options.device).type == "cpu" else "full")


def draw_split(dataset: Dataset, experiment: Experiment, protocol: Protocol, seed: int) -> Split:
    """As the paper's, except that of several copies only one is used."""
    pool, _, test = own_parts(dataset.groups, dataset.parts)
    pool = pool[: experiment.pool]
    pool = np.sort(pool[np.unique(dataset.groups[pool], return_index=True)[1]])
    drawn = 0 if len(test) else protocol.test
    if drawn is None:
        raise InputError(f"{dataset.name} has no test set, which this experiment needs.")
    if len(pool) < (needed := protocol.train + protocol.validation + drawn):
        raise InputError(
            f"{dataset.name} has {len(pool):,} distinct rows to draw from, and this preset needs "
            f"{needed:,}; give the whole data set."
        )
    if drawn:  # the same for every seed
        test, pool = np.split(np.random.default_rng(0).permutation(pool), [drawn])
    random, labels = np.random.default_rng([seed, 1]), dataset.labels.copy()
    redrawn = random.choice(pool, round(experiment.noise * len(pool)), replace=False)
    labels[redrawn] = random.integers(len(dataset.classes), size=len(redrawn))
    chosen = random.permutation(pool)[: protocol.train + protocol.validation]
    return Split(0, seed, chosen[: protocol.train], chosen[protocol.train :], test, labels)


def _scores(
    experiment: Experiment, splits: Sequence[Split], records: Sequence[Record]
) -> dict[str, Any]:
    target = splits[0].labels[splits[0].test]
    runs: list[dict[str, Any]] = [
        {"seed": split.seed, "history": record.facts["history"]}
        for split, record in zip(splits, records, strict=True)
    ]
    means: dict[str, Any] = {}
    for ending in "last_epoch", "early_stopped":
        if any(ending not in record.arrays for record in records):
            means[ending] = None  # it diverged
            continue
        rows = [_score_rows(target, each.arrays[ending], experiment.ece_batch) for each in records]
        for run, values in zip(runs, rows, strict=True):
            run[ending] = {metric: float(each.mean()) for metric, each in values.items()}
        groups = [split.test for split in splits]
        means[ending] = {m: asdict(estimate([each[m] for each in rows], groups)) for m in rows[0]}
    return means | {"runs": runs}


def _score_rows(target: Any, logits: Any, batch: int) -> dict[str, metrics.Floats]:
    predictions = Predictions.of(target, logits)
    # Some copies of the test sets are sorted by class, which would change the batches.
    order = np.random.default_rng(0).permutation(len(target))
    shuffled = Predictions.of(target[order], logits[order])
    batched = shuffled.calibration_errors(batch_size=batch)[order.argsort()]
    return score_rows(predictions) | {"batch_ece": batched}


def _differences(experiment: Experiment, ours: Protocol, dataset: Dataset) -> list[str]:
    """How a run departs from the paper's set-up."""
    full = experiment.protocols["full"]
    side = dataset.inputs.size[0] if dataset.kind == "images" else full.recipe.side
    pairs = {
        "{:,} training rows, not {:,}": (ours.train, full.train),
        "{} epochs, not {}": (ours.recipe.epochs, full.recipe.epochs),
        "a learning rate of {:g}, not {:g}": (ours.recipe.learning_rate, full.recipe.learning_rate),
        "images {} pixels wide, not {}": (min(side, ours.recipe.side), full.recipe.side),
        "{}, not {}": (ours.recipe.backbone, full.recipe.backbone),
        "{} tokens, not {}": (ours.tokens, full.tokens),
    }
    differences = [text.format(*pair) for text, pair in pairs.items() if pair[0] != pair[1]]
    if dataset.kind == "text":
        differences.append("a linear head on the mean token, and batches of 16 taken whole")
    elif not len(own_parts(dataset.groups, dataset.parts)[2]):
        differences.append("test rows drawn from the training set")
    return differences
