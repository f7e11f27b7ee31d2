"""Noisy CIFAR-10 under the full protocol, with the other penalty in the authors' repository.

    python benchmarks/log_penalty.py --data DIR --work DIR

Their script for scoring checkpoints names this loss "penex", so it may be the one behind their
table. The split and the seed are those of `penex reproduce`. --work keeps a checkpoint.
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from penex import metrics
from penex.learners.base import Context
from penex.learners.tasks import Task
from penex.reproduction.published import EXPERIMENTS
from penex.reproduction.running import draw_split
from penex.reproduction.sources import fetch
from penex.training.examples import Targets
from penex.training.objectives import AUTHORS, OBJECTIVES, Trial

ALPHA = 0.16  # their setting for this loss and this data, with rho fixed at 1
LOG = Path(__file__).parent / "results" / "log_penalty.json"


def log_penalty(f, target, alpha):
    own = f.gather(1, target[:, None])[:, 0]
    return (torch.exp(-alpha * own) + f.logsumexp(1)).mean()


OBJECTIVES["log_penalty"] = replace(OBJECTIVES[AUTHORS], loss=f"{__name__}:log_penalty")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    experiment = EXPERIMENTS["noisy-cifar10"]
    protocol, dataset = experiment.protocols["full"], fetch(experiment.source, arguments.data)
    learner, split = protocol.learner, draw_split(dataset, experiment, protocol, seed=0)
    trial = Trial("log_penalty", {"learning_rate": learner.learning_rate, "alpha": ALPHA})
    checkpoint = arguments.work / "log_penalty.safetensors"
    task = Task(learner, Targets(len(dataset.classes)), split, (trial,), "test", checkpoint)
    pixels = learner.frontend.features(dataset.inputs, np.arange(len(split.labels)), None)
    (fit,) = task.run(pixels, Context(threads=1))
    target = split.labels[split.test]
    results = {"settings": trial.settings, "history": asdict(fit.history)}
    for ending in "last_epoch", "early_stopped":
        logits = fit.scores[ending]
        results[ending] = {
            name: float(getattr(metrics, name)(target, logits=logits))
            for name in ("accuracy", "log_loss", "brier", "ece")
        }
    LOG.write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
