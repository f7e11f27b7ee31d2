"""Rank the losses, each tuned alike: on 15 data sets with added noise, and on 7 with real noise.

    python benchmarks/ranking.py --data DIR [--data DIR]... --features DIR --work DIR

The --data folders hold the files named below, at any depth. --features is the cache that the
benchmark `wrong_labels` leaves. --work keeps finished fits, so that the same command resumes.
Each fit's test scores go to results/ranking.jsonl, the source of the docs' tables.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from wrong_labels.sets import REAL

from penex import metrics
from penex.data import Split, fingerprint, load
from penex.data.splits import make_splits
from penex.learners.families import choose_learner
from penex.options import Computing
from penex.runs.run import open_run
from penex.runs.store import open_store
from penex.training.objectives import PENEX_GRID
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
UNIFORM = {"none": 0.0, "20% uniform": 0.2, "40% uniform": 0.4}
RECOMMENDED = PENEX_GRID[0]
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


def paired(split):
    """Two fifths of every other class get the next class's label, which is a fifth of all rows."""
    labels, random = split.labels.copy(), np.random.default_rng(split.seed)
    rows = np.concatenate([split.train, split.validation])
    rows = rows[(labels[rows] % 2 == 0) & (random.random(len(rows)) < 0.4)]
    labels[rows] = (labels[rows] + 1) % (split.labels.max() + 1)
    return replace(split, labels=labels)


def with_added_noise(path):
    dataset = load(path)
    by_noise = {name: splits_of(dataset, share) for name, share in UNIFORM.items()}
    return dataset, by_noise | {"20% pairwise": [paired(split) for split in by_noise["none"]]}


def with_real_noise(path):
    """Each seed draws 500 of the training rows, whose labels are as people or rules gave them."""
    found = np.load(path)
    features = np.concatenate([found["features"], found["test_features"][:MOST_TEST_ROWS]])
    labels = np.concatenate([found["given"], found["test_labels"][:MOST_TEST_ROWS]])
    dataset, pool = load(features, target=labels), len(found["given"])
    test, splits = np.arange(pool, len(labels)), []
    for seed in range(SEEDS):
        rows = np.random.default_rng(seed).permutation(pool)
        splits.append(Split(0, seed, rows[:400], rows[400:500], test, dataset.labels))
    return dataset, {"real": splits}


def measure(name, dataset, by_noise, work, options):
    backbone = "microsoft/resnet-18" if dataset.kind == "images" else None
    every_split = [split for splits in by_noise.values() for split in splits]
    learner = choose_learner(dataset, backbone).sized(len(every_split[0].train))
    with (
        open_store(work / name, {"data": fingerprint(dataset)}) as store,
        open_run(store, dataset, options, splits=every_split, keep_features=True) as run,
    ):
        run.wrong_share = None  # every loss is calibrated as `compare` does it
        for noise, splits in by_noise.items():
            tried = search(run, learner, splits, TRIALS)
            # The README's one setting, with nothing but its learning rate tuned.
            fixed = [
                fit
                for fit in tried
                if fit.trial.method != "penex_negative" or fit.trial.loss_settings == RECOMMENDED
            ]
            for trials in tried, fixed:
                for fit in Finals.run(run, learner, splits, trials).evaluations(noisy_test=False):
                    is_new = trials is tried or fit.method == "penex_negative"
                    if is_new and fit.protocol == "early_stopped":
                        method = fit.method if trials is tried else "penex_recommended"
                        about = {"data": name, "noise": noise, "method": method, "seed": fit.split}
                        yield about | fit.settings | scores(fit, dataset.labels[splits[0].test])


def scores(fit, target):
    return {"validation_log_loss": round(fit.validation_log_loss, 4)} | {
        metric.__name__: round(metric(target, logits=fit.test_logits), 4)
        for metric in (metrics.accuracy, metrics.log_loss)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, action="append", required=True)
    parser.add_argument("--features", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    LOG.touch()
    done = {json.loads(line)["data"] for line in LOG.read_text().splitlines()}
    jobs = [(with_real_noise, arguments.features / f"{name}.npz") for name in REAL] + [
        (with_added_noise, next(path for folder in arguments.data for path in folder.rglob(name)))
        for name in FILES
    ]
    for read, path in jobs:
        if path.stem not in done:
            options = Computing(workers=arguments.workers)
            rows = list(measure(path.stem, *read(path), arguments.work, options))
            with LOG.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
            print(path.stem, flush=True)


if __name__ == "__main__":
    main()
