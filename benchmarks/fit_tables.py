"""`penex.fit` beside CatBoost on tables, both with their defaults. It needs catboost.

    python benchmarks/fit_tables.py FOLDER [--seeds 2] [--only catboost]

FOLDER holds the tables, at any depth, as NAME.csv or NAME.csv.gz. Each run adds a line to
results/fit_tables.jsonl and is not repeated, so delete the lines that are out of date.
"""

import argparse
import json
import logging
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np

import penex
from penex.data import load
from penex.data.splits import make_splits
from penex.metrics import log_loss

RECORDS = Path(__file__).parent / "results" / "fit_tables.jsonl"
# The defaults of the trees, the linear model and the blend were chosen on the first group alone.
GROUPS = {
    "tuning": "german phoneme satimage spambase vehicle vowel adult churn cmc wine_quality_white",
    "held out": "letter optdigits segment splice ann_thyroid connect_4 telco",
}
ROWS = 1500


def read(folder, name):
    path = next(each for each in folder.rglob(f"{name}.csv*"))
    return load(path, target="Churn" if name == "telco" else "label")


def divide(data, seed, noise=0.0):
    """Rows to learn from with their labels, and rows to test on with the true ones."""
    size = min(ROWS, int(0.7 * len(data.labels)))
    options = {"seeds": 1, "seed": seed, "train_size": size, "label_noise": noise}
    split = make_splits(data.labels, data.groups, **options)[0]
    parts = np.sort(np.concatenate([split.train, split.validation])), split.test
    return [each for rows in parts for each in (data.inputs.iloc[rows], split.labels[rows])]


def with_penex(known, labels, new, seed):
    model = penex.fit(known, target=labels, seed=seed)
    about = model.about
    facts = {
        "shares": {each["name"]: each["share"] for each in about["learners"]},
        "with_penex": about["with_penex"],
        "without_penex": about["without_penex"],
    }
    return model.classes_, model.predict_labels(new), model.predict_proba(new), facts


def with_catboost(known, labels, new, seed):
    from catboost import CatBoostClassifier

    categories = list(known.select_dtypes("category"))
    # Its results do not depend on the number of threads.
    options = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = CatBoostClassifier(random_seed=seed, cat_features=categories, **options)
    model.fit(known, labels)
    return model.classes_, model.predict(new).ravel(), model.predict_proba(new), {}


MODELS = {"catboost": with_catboost, "penex": with_penex}


def score(model, data, noise, seed):
    known, labels, new, truth = divide(data, seed, noise)
    classes, predicted, own, facts = MODELS[model](known, labels, new, seed)
    probabilities = np.full((len(new), len(data.classes)), 1e-6)  # a class may have had no row
    probabilities[:, classes.astype(int)] += own
    probabilities /= probabilities.sum(1, keepdims=True)
    scores = np.mean(predicted == truth), log_loss(truth, probabilities=probabilities)
    return {"accuracy": scores[0], "log_loss": scores[1], "version": version(model), **facts}


def main(folder, seeds, models):
    lines = RECORDS.read_text().splitlines() if RECORDS.exists() else []
    done = [json.loads(line) for line in lines]
    tables = [(group, name) for group, names in GROUPS.items() for name in names.split()]
    for seed, (group, name), noise, model in product(range(seeds), tables, (0.0, 0.2), models):
        run = {"data": name, "group": group, "noise": noise, "seed": seed, "model": model}
        if not any(run.items() <= each.items() for each in done):
            record = run | score(model, read(folder, name), noise, seed)
            with RECORDS.open("a") as file:
                print(json.dumps(record), file=file)
            print(*run.values(), f"{record['accuracy']:.3f} {record['log_loss']:.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", choices=MODELS)
    arguments = parser.parse_args()
    logging.getLogger("penex").setLevel(logging.ERROR)
    main(arguments.folder, arguments.seeds, [arguments.only] if arguments.only else list(MODELS))
