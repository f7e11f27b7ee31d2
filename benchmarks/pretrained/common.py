"""The records, the cache of features, and the rival."""

import hashlib
import json
import sqlite3
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from penex import metrics
from penex.learners.backbones import Backbone

RESULTS = Path(__file__).parents[1] / "results" / "pretrained"


def record(part, case, measure):
    """Append `case` and what `measure` returns to the part's file, unless it is there."""
    RESULTS.mkdir(exist_ok=True)
    path = RESULTS / f"{part}.jsonl"
    done = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    if not any(case.items() <= each.items() for each in done):
        line = json.dumps(case | measure())
        print(line, flush=True)
        with path.open("a") as file:
            print(line, file=file)


def cache_features(path):
    """Let no network see an input twice, across all runs and both contenders."""
    store, embed = sqlite3.connect(path, timeout=60), Backbone.embed
    store.execute("create table if not exists features (key primary key, value)")

    def cached(backbone, prepared, device):
        revision = backbone.contract["revision"].encode()
        keys = [hashlib.sha256(revision + row.tobytes()).digest() for row in prepared]

        def stored(key):
            return store.execute("select value from features where key = ?", [key]).fetchone()

        if new := [row for row, key in enumerate(keys) if not stored(key)]:
            values = map(np.ndarray.tobytes, embed(backbone, prepared[new], device))
            with store:
                rows = zip([keys[row] for row in new], values, strict=True)
                store.executemany("insert or ignore into features values (?, ?)", rows)
        return np.stack([np.frombuffer(stored(key)[0], np.float32) for key in keys])

    Backbone.embed = cached


def features(frontend, inputs):
    batches = np.array_split(np.arange(len(inputs)), -(-len(inputs) // frontend.rows_at_once))
    return np.concatenate([frontend.features(inputs, rows, None) for rows in batches])


def tuned_logistic_regression(x, y):
    """On standardised features, with the penalty that has the least log loss over five folds."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model = LogisticRegressionCV(
        alphas=np.logspace(4, -1, 11), cv=folds, scoring="neg_log_loss", max_iter=1000
    )
    return make_pipeline(StandardScaler(), model).fit(x, y)


def scores(labels, probabilities):
    logits = np.log(np.clip(probabilities, 1e-15, None))
    return {
        each.__name__: round(float(each(labels, logits=logits)), 4)
        for each in (metrics.accuracy, metrics.log_loss)
    }


def first_of_each_class(labels, classes, count):
    return np.concatenate([np.flatnonzero(labels == each)[:count] for each in classes])
