"""`penex audit` as a whole command, beside cleanlab on five folds of scikit-learn's MLP.

The table has 49 columns, and a tenth of its labels are changed. The peer needs cleanlab.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SIZES = 3_000, 100_000, 1_000_000
PEER_SIZES = SIZES[:2]


def cases():
    from commands import PENEX, measure, table

    with tempfile.TemporaryDirectory() as name:
        for rows in SIZES:
            frame, data, out = table(rows), Path(name, f"{rows}.csv"), Path(name, str(rows))
            true = frame["label"].to_numpy(copy=True)
            frame.loc[::10, "label"] = np.random.default_rng(1).choice(list("abc"), rows // 10)
            frame.to_csv(data, index=False)
            del frame
            results = {"penex": measure(*PENEX, "audit", data, "--out", out)}
            if rows in PEER_SIZES:
                results["cleanlab"] = measure(sys.executable, "-W", "ignore", __file__, data)
            yield f"audit, {rows:,} rows", results
            chosen, checked = pd.read_csv(out / "to-check.csv"), Path(name, "checked.csv")
            chosen.assign(checked=true[chosen["row"] - 1]).to_csv(checked, index=False)
            again = measure(*PENEX, "audit", data, "--out", out, "--checked", checked)
            yield f"audit --checked, {rows:,} rows", {"penex": again}


def with_cleanlab(path):
    from cleanlab.rank import get_label_quality_scores
    from sklearn.model_selection import cross_val_predict
    from sklearn.neural_network import MLPClassifier

    frame = pd.read_csv(path).drop(columns="day")
    labels = pd.factorize(frame.pop("label"))[0]
    x = pd.get_dummies(frame).astype("float32")
    x = ((x - x.mean()) / x.std()).fillna(0)
    model = MLPClassifier((128, 128), early_stopping=True, random_state=0)
    probabilities = cross_val_predict(model, x, labels, method="predict_proba", n_jobs=-1)
    pd.Series(get_label_quality_scores(labels, probabilities)).sort_values().to_csv(sys.stdout)


if __name__ == "__main__":
    with_cleanlab(sys.argv[1])
