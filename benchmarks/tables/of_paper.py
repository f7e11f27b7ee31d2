"""The paper's experiments, from the results of `penex reproduce`."""

import json
from functools import partial

from cells import RESULTS

from penex.reproduction.published import EXPERIMENTS
from penex.training.objectives import AUTHORS, BASELINE, OBJECTIVES

TITLES = {method: objective.title for method, objective in OBJECTIVES.items()}
TITLES |= {"penex_positive": "PENEX, the default", "penex_negative": "PENEX, for noisy labels"}
RIVALS = BASELINE, AUTHORS
SCORES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier": "Brier",
    "batch_ece": "ECE by batch",
    "ece": "ECE",
}


def reproduced(name, preset):
    return json.loads((RESULTS / "reproduce" / f"{name}-{preset}.json").read_text())


def with_radius(estimate):
    return f"{estimate['mean']:.3f} ± {estimate['high'] - estimate['mean']:.3f}"


def full_protocol(name):
    results = reproduced(name, "full")
    published = [
        [TITLES[method], "published", *(f"{scores[s]:.3f}" if s in scores else "" for s in SCORES)]
        for method, scores in results["published"].items()
        if method in RIVALS
    ]
    ours = [
        [TITLES[method], ending.replace("_", " "), *(with_radius(fit[ending][s]) for s in SCORES)]
        for ending in ("last_epoch", "early_stopped")
        for method, fit in results["methods"].items()
    ]
    return ["loss", "run", *SCORES.values()], published + ours


def small(ending):
    columns = [reproduced(name, "cpu") for name in EXPERIMENTS]
    rows = [
        [
            SCORES[score] * (place == 0),
            TITLES[method],
            *(with_radius(results["methods"][method][ending][score]) for results in columns),
        ]
        for score in ("accuracy", "log_loss")
        for place, method in enumerate(columns[0]["methods"])
    ]
    return ["score", "loss", *(results["title"] for results in columns)], rows


def differences():
    columns = [reproduced(name, "cpu") for name in EXPERIMENTS]
    rows = [[results["title"], "; ".join(results["differences"])] for results in columns]
    return (["data", "differs from the paper's set-up by"], rows)


def theory():
    claims = json.loads((RESULTS / "reproduce" / "theory.json").read_text())["claims"]
    rows = [[c["claim"], "yes" if c["holds"] else "**no**", c["finding"]] for c in claims]
    return ["claim", "holds", "finding"], rows


TABLES = {
    "theory": theory,
    "full protocol: noisy-cifar10": partial(full_protocol, "noisy-cifar10"),
    "last epoch": partial(small, "last_epoch"),
    "early stopped": partial(small, "early_stopped"),
    "differences": differences,
}
