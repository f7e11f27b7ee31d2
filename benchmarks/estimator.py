"""`PENEXClassifier` beside scikit-learn's MLP and gradient boosting, all with their defaults.

python benchmarks/estimator.py quality TABLE.csv ...     (target "label", unless TABLE.csv:COLUMN)
python benchmarks/estimator.py speed
"""

import argparse
import time
import tracemalloc
import warnings
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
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
            split = make_splits(data, seeds=1, seed=seed, train_size=size, label_noise=noise)[0]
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


def speed():
    """One network, the same batches and epochs, and no early stopping."""
    X, y = make_classification(20_000, 50, n_informative=20, n_classes=10, random_state=0)
    for widths in [(100,), (128, 128), (512, 512)]:
        models = {
            "PENEXClassifier": PENEXClassifier(
                0.1, hidden_layer_sizes=widths, n_members=1, max_epochs=10, batch_size=200,
                dropout=0, early_stopping=False,
            ),
            "MLPClassifier": MLPClassifier(widths, max_iter=10, batch_size=200),
        }  # fmt: skip
        seconds = {}
        for name, model in models.items():
            tracemalloc.start()  # sees NumPy's arrays, which hold the data; not torch's
            model.set_params().fit(X, y)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            start = time.perf_counter()
            model.fit(X, y)
            seconds[name] = time.perf_counter() - start
            ratio = seconds[name] / seconds["PENEXClassifier"]
            print(f"{widths!s:12}{name:17}{seconds[name]:6.2f} s {ratio:5.2f}x {peak:5.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["quality", "speed"])
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    quality(arguments.tables, arguments.seed) if arguments.study == "quality" else speed()
