"""Run one of the paper's experiments, and score it as the paper does and as a user would."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from penex import metrics
from penex.analysis.intervals import estimate
from penex.analysis.scores import score_rows
from penex.data import Dataset, fingerprint
from penex.data.splits import own_parts
from penex.errors import InputError
from penex.learners.frontends import Pretrained
from penex.learners.tasks import Fit, Task
from penex.metrics import Predictions
from penex.options import Reproducing
from penex.reproduction.draws import draw_split, with_draw
from penex.reproduction.published import (
    EXPERIMENTS,
    OUR_SETTINGS,
    PAPERS_METHODS,
    Experiment,
    Preset,
    Protocol,
)
from penex.reproduction.sources import fetch
from penex.runs.run import Progress, open_run, silent
from penex.runs.store import open_store
from penex.storage import digest, write_json
from penex.training.devices import choose_device

FORMAT_VERSION = 1
METHODS = (*PAPERS_METHODS, *OUR_SETTINGS)


def reproduce(
    name: str, out: Path, options: Reproducing, progress: Progress = silent
) -> dict[str, Any]:
    """Train what `out` lacks, and return what its results.json then holds."""
    if unknown := [method for method in options.method if method not in METHODS]:
        raise InputError(f"`method` is one of {', '.join(METHODS)}; not {unknown[0]}.")
    experiment = EXPERIMENTS[name]
    preset = choose_preset(options)
    protocol = experiment.protocols[preset]
    learner = replace(protocol.learner, epochs=options.epochs or protocol.learner.epochs)
    dataset = fetch(experiment.source, options.data)
    seeds = range(options.seeds or protocol.seeds)
    splits = [draw_split(dataset, experiment, protocol, seed) for seed in seeds]
    if options.draw:
        splits = [with_draw(split, dataset, options.draw.expanduser()) for split in splits]
    methods = [method for method in METHODS if method in (options.method or METHODS)]
    trials = tuple(experiment.trial(method, learner.learning_rate) for method in methods)

    # Methods and seeds are left out, so that a later call can add some.
    asked = {"command": f"reproduce {name}", "data": fingerprint(dataset), "preset": preset}
    draw = options.draw and digest(splits[0].train, splits[0].validation, splits[0].labels)
    with open_store(out, {**asked, "epochs": learner.epochs, "draw": draw}) as store:
        if store.is_outdated and (finished := store.results()):
            return _as_it_stands(finished, options, out)
        if isinstance(learner.frontend, Pretrained):
            learner.frontend.check_reads(dataset.kind)
        with open_run(store, dataset, options, progress=progress, splits=splits) as run:
            tasks = [Task(learner, run.targets, split, trials, "test") for split in splits]
            by_seed = run.fit(experiment.title, tasks)
        results = {
            "format_version": FORMAT_VERSION,
            "experiment": name,
            "title": experiment.title,
            "preset": preset,
            "data": dataset.name,
            "draw": options.draw and options.draw.name,
            "rows": {p: len(getattr(splits[0], p)) for p in ("train", "validation", "test")},
            "recipe": learner.to_json(),
            "differences": _differences(experiment, protocol._replace(learner=learner), dataset),
            "published": experiment.published(),
            "methods": {
                trial.method: {"settings": trial.settings} | _scores(experiment, fits)
                for trial, fits in zip(trials, zip(*by_seed, strict=True), strict=True)
            },
        }
        write_json(out / "results.json", results)
    return results


def _as_it_stands(results: dict[str, Any], options: Reproducing, out: Path) -> dict[str, Any]:
    """An earlier release's results, to which fits of this one must not be added."""
    seeds = len(next(iter(results["methods"].values()))["runs"])
    if set(options.method) - set(results["methods"]) or (options.seeds or 0) > seeds:
        raise InputError(f"{out} is from an earlier penex and cannot grow; choose another `out`.")
    return results


def choose_preset(options: Reproducing) -> Preset:
    # A cluster's devices cannot be seen from here, so the user's word for them is taken.
    device = (options.device or "cpu") if options.scheduler else choose_device(options.device)
    return options.preset or ("cpu" if device == "cpu" else "full")


def _scores(experiment: Experiment, fits: Sequence[Fit]) -> dict[str, Any]:
    target = fits[0].split.labels[fits[0].split.test]
    runs: list[dict[str, Any]] = [
        {"seed": fit.split.seed, "history": asdict(fit.history)} for fit in fits
    ]
    means: dict[str, Any] = {}
    for ending in "last_epoch", "early_stopped":
        if any(ending not in fit.scores for fit in fits):
            means[ending] = None  # it diverged
            continue
        rows = [_score_rows(target, fit.scores[ending], experiment.ece_batch) for fit in fits]
        for run, values in zip(runs, rows, strict=True):
            run[ending] = {metric: float(each.mean()) for metric, each in values.items()}
        groups = [fit.split.test for fit in fits]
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
    own, papers = (vars(each.learner) | each.learner.frontend.to_json() for each in (ours, full))
    if dataset.kind == "images" and "side" in own:
        own["side"] = min(dataset.inputs.size[0], own["side"])
    phrases = {
        "epochs": "{} epochs, not {}",
        "learning_rate": "a learning rate of {:g}, not {:g}",
        "side": "images {} pixels wide, not {}",
        "model": "{}, not {}",
        "tokens": "{} tokens, not {}",
    }
    pairs = {"{:,} training rows, not {:,}": (ours.train, full.train)}
    pairs |= {phrase: (own[name], papers[name]) for name, phrase in phrases.items() if name in own}
    differences = [text.format(*pair) for text, pair in pairs.items() if pair[0] != pair[1]]
    if dataset.kind == "text":
        differences.append("a linear head on the mean token, and batches of 16 taken whole")
    elif not len(own_parts(dataset.groups, dataset.parts)[2]):
        differences.append("test rows drawn from the training set")
    return differences
