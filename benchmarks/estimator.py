"""`PENEXClassifier` beside scikit-learn's MLP and gradient boosting, all with their defaults.

python benchmarks/estimator.py TABLE.csv ...     (the target is "label", unless TABLE.csv:COLUMN)
"""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from penex.data import load
from penex.data.splits import make_splits
from penex.sklearn import PENEXClassifier


def contenders(seed):
    prepare = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return {
        "PENEXClassifier": PENEXClassifier(random_state=seed),
        "MLPClassifier": make_pipeline(prepare, MLPClassifier(random_state=seed)),
        "HistGradientBoosting": HistGradientBoostingClassifier(random_state=seed),
    }


def quality(tables, seed):
    """Each model gets the same 1,000 rows, or four fifths of a smaller table."""
    records = []
    for table in tables:
        path, _, target = table.partition(":")
        data = load(path, target=target or "label")
        size = 1000 if len(data.labels) >= 1250 else None
        for noise in (0.0, 0.2):
            split = make_splits(
                data.labels,
                data.groups,
                data.parts,
                seeds=1,
                seed=seed,
                train_size=size,
                label_noise=noise,
            )[0]
            rows, truth = [*split.train, *split.validation], split.labels[split.test]
            for name, model in contenders(seed).items():
                start = time.perf_counter()
                model.fit(data.inputs.iloc[rows], split.labels[rows])
                seconds = time.perf_counter() - start
                probabilities = model.predict_proba(data.inputs.iloc[split.test])
                records.append({
                    "table": Path(path).stem, "noise": noise, "model": name, "seconds": seconds,
                    "accuracy": accuracy_score(truth, probabilities.argmax(1)),
                    "log_loss": log_loss(truth, probabilities, labels=model.classes_),
                })  # fmt: skip
    results = pd.DataFrame(records)
    print(
        results.pivot(index=["noise", "table"], columns="model", values=["accuracy", "log_loss"])
        .round(3)
        .to_string()
    )
    summary = {"accuracy": "mean", "log_loss": "mean", "seconds": "max"}
    print(results.groupby(["noise", "model"]).agg(summary).round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    quality(arguments.tables, arguments.seed)
