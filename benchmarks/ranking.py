"""Rank the losses on 15 data sets at three levels of label noise, each tuned alike.

    python benchmarks/ranking.py --data DIR --work DIR

--data holds the files named below. --work keeps finished fits, so that the same command resumes.
Each fit's test scores go to results/ranking.jsonl, from which `tables.py` builds the docs' tables.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from penex import metrics
from penex.data import fingerprint, load
from penex.data.splits import make_splits
from penex.learners.families import choose_learner
from penex.options import Computing
from penex.runs.run import open_run
from penex.runs.store import open_store
from penex.workflows.finals import Finals
from penex.workflows.tuning import search

TABLES = [
    "german",
    "letter",
    "optdigits",
    "phoneme",
    "satimage",
    "segment",
    "spambase",
    "splice",
    "vehicle",
    "vowel",
]
FILES = [
    *(f"{name}.csv" for name in [*TABLES, "bbc_news", "banking77"]),
    *(f"{name}.npz" for name in ["pathmnist-1k", "cifar10", "cifar100-10k"]),
]
NOISES = (0.0, 0.2, 0.4)
TRIALS, SEEDS, MOST_TEST_ROWS = 6, 3, 1000
LOG = Path(__file__).parent / "results" / "ranking.jsonl"


def splits_of(dataset, noise):
    size = max(500, 10 * len(dataset.classes))
    splits = make_splits(
        dataset.labels,
        dataset.groups,
        dataset.parts,
        seeds=SEEDS,
        train_size=size,
        label_noise=noise,
    )
    test = np.sort(np.random.default_rng(0).permutation(splits[0].test)[:MOST_TEST_ROWS])
    assert all(split.fold == 0 for split in splits)
    return [replace(split, test=test) for split in splits]


def measure(path, work, options):
    dataset = load(path)
    backbone = "microsoft/resnet-18" if dataset.kind == "images" else None
    by_noise = {noise: splits_of(dataset, noise) for noise in NOISES}
    every_split = [split for splits in by_noise.values() for split in splits]
    learner = choose_learner(dataset, backbone).sized(len(every_split[0].train))
    with (
        open_store(work / path.stem, {"data": fingerprint(dataset)}) as store,
        open_run(store, dataset, options, splits=every_split) as run,
    ):
        for noise, splits in by_noise.items():
            target = dataset.labels[splits[0].test]
            tried = search(run, learner, splits, TRIALS)
            for fit in Finals.run(run, learner, splits, tried).evaluations(noisy_test=False):
                if fit.protocol == "early_stopped":
                    scores = {
                        metric.__name__: round(metric(target, logits=fit.test_logits), 4)
                        for metric in (metrics.accuracy, metrics.log_loss)
                    }
                    about = {"data": path.stem, "noise": noise, "method": fit.method}
                    validation = {"validation_log_loss": round(fit.validation_log_loss, 4)}
                    yield about | {"seed": fit.split} | fit.settings | validation | scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    LOG.touch()
    done = {json.loads(line)["data"] for line in LOG.read_text().splitlines()}
    for path in (arguments.data / name for name in FILES if Path(name).stem not in done):
        rows = list(measure(path, arguments.work, Computing(workers=arguments.workers)))
        with LOG.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        print(path.stem, flush=True)


if __name__ == "__main__":
    main()
