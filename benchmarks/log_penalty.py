"""Noisy CIFAR-10 under the full protocol, with the other penalty in the authors' repository.

    python benchmarks/log_penalty.py --data DIR --work DIR

Their script for scoring checkpoints names this loss "penex", so it may be the one behind their
table. The split and the seed are those of `penex reproduce`. --work keeps a checkpoint.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

from penex import metrics
from penex.reproduction.published import EXPERIMENTS
from penex.reproduction.running import draw_split
from penex.reproduction.sources import fetch
from penex.studies.tasks import Task, score
from penex.training.methods import AUTHORS, Trial

ALPHA = 0.16  # their setting for this loss and this data, with rho fixed at 1
LOG = Path(__file__).parent / "results" / "log_penalty.json"


class LogPenalty(Trial):
    def loss(self, f, target):
        own = f.gather(1, target[:, None])[:, 0]
        return (torch.exp(-self.value * own) + f.logsumexp(1)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    experiment = EXPERIMENTS["noisy-cifar10"]
    protocol, dataset = experiment.protocols["full"], fetch(experiment.source, arguments.data)
    recipe, split = protocol.recipe, draw_split(dataset, experiment, protocol, seed=0)
    trial = LogPenalty(AUTHORS, recipe.learning_rate, ALPHA)
    task = Task(score, recipe, len(dataset.classes), split, (trial,), arguments.work)
    record = task.run(dataset.inputs.read(np.arange(len(split.labels)), recipe.side), None, 1)
    target, results = split.labels[split.test], {"settings": trial.settings} | record.facts[0]
    for ending in "last_epoch", "early_stopped":
        logits = record.arrays[f"0/{ending}"]
        results[ending] = {
            name: float(getattr(metrics, name)(target, logits=logits))
            for name in ("accuracy", "log_loss", "brier", "ece")
        }
    LOG.write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
