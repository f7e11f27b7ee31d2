"""Run the experiments, and write the results and the report."""

from pathlib import Path
from typing import Any

import torch

from penex.report.figures import chart
from penex.report.page import environment
from penex.storage import new_file, write_json
from penex.theory import adaboost, boundaries, bounds, consistency, penalty
from penex.theory.experiment import Experiment

FORMAT_VERSION = 1
EXPERIMENTS: dict[str, Experiment] = {
    "adaboost": adaboost,
    "penalty": penalty,
    "consistency": consistency,
    "boundaries": boundaries,
    "bounds": bounds,
}


def run(out: Path) -> dict[str, Any]:
    """Write results.json and report.html into the folder `out`, and return the results.

    Their "claims" is a list of `{"experiment", "claim", "holds", "finding"}`.
    """
    with torch.random.fork_rng(devices=[]):
        measured = {name: experiment.measure() for name, experiment in EXPERIMENTS.items()}
    claims = [
        {"experiment": name, **claim}
        for name, experiment in EXPERIMENTS.items()
        for claim in experiment.judge(measured[name])
    ]
    results = {"format_version": FORMAT_VERSION, "claims": claims, "measured": measured}
    write_json(out / "results.json", results)
    with new_file(out / "report.html") as file:
        file.write(render(results).encode())
    return results


def render(results: dict[str, Any]) -> str:
    template = environment("penex.theory").get_template("theory.html")
    return template.render(results, experiments=EXPERIMENTS, chart=chart)
