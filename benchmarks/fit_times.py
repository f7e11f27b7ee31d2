"""The time of `fit` and `predict` beside CatBoost's. It needs a quiet machine.

    python benchmarks/fit_times.py FOLDER

FOLDER is that of `fit_tables.py`. Commands are timed whole, start-up included, on every core.
Each case adds a line to results/fit_times.jsonl and is not repeated.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from fit_tables import GROUPS, divide, read

import penex

sys.path.append(str(Path(__file__).with_name("speed")))
from commands import PENEX, measure
from timing import median_seconds

RECORDS = Path(__file__).parent / "results" / "fit_times.jsonl"
_START = "import sys, pandas, catboost; rows = pandas.read_csv(sys.argv[1]); "
FIT = _START + (
    "labels = rows.pop('label'); categories = list(rows.select_dtypes('str')); "
    "model = catboost.CatBoostClassifier(cat_features=categories, allow_writing_files=False); "
    "model.fit(rows, labels).save_model(sys.argv[2])"
)
PREDICT = _START + (
    "model = catboost.CatBoostClassifier().load_model(sys.argv[2]); "
    "pandas.DataFrame(model.predict_proba(rows)).to_csv(sys.stdout)"
)


def times_on(folder, name, work):
    from catboost import CatBoostClassifier

    known, labels, new, _ = divide(read(folder, name), seed=0)
    known.assign(label=labels).to_csv(train := work / "train.csv", index=False)
    new.sample(1000, replace=True, random_state=0).to_csv(test := work / "new.csv", index=False)
    ours, theirs = work / "model", work / "model.cbm"
    times = {
        "fit": {
            "penex": measure(*PENEX, "fit", train, "--out", ours),
            "catboost": measure(sys.executable, "-c", FIT, train, theirs),
        },
        "predict": {
            "penex": measure(*PENEX, "predict", ours, test),
            "catboost": measure(sys.executable, "-c", PREDICT, test, theirs),
        },
    }
    row = new[:1].astype(dict.fromkeys(new.select_dtypes("category"), "str"))
    runs = {
        "penex": partial(penex.load(ours).predict, row),
        "catboost": partial(CatBoostClassifier().load_model(theirs).predict_proba, row),
    }
    return times | {"row": {name: {"ms": 1e3 * s} for name, s in median_seconds(runs, 0.5).items()}}


def main(folder):
    names = " ".join(GROUPS.values()).split()
    names.remove("splice")  # CatBoost takes minutes on its 60 categories
    lines = RECORDS.read_text().splitlines() if RECORDS.exists() else []
    done = {json.loads(line)["data"] for line in lines}
    for name in [name for name in names if name not in done]:
        with tempfile.TemporaryDirectory() as work:
            record = {"data": name, "cores": os.cpu_count(), **times_on(folder, name, Path(work))}
        with RECORDS.open("a") as file:
            print(json.dumps(record), file=file)
        print(record, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    logging.getLogger("penex").setLevel(logging.ERROR)
    main(arguments.folder)
