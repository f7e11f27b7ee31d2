"""`fit` with its defaults on 5,000 CIFAR-10N images with the worst labels, 40% of them wrong."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import record
from quality import Part, fitted, rival

import penex

TRAIN, ROUNDS = 5000, (100, 150)


def run(data, images):
    cifar, noisy = np.load(images / "cifar10.npz"), np.load(data / "noisy/cifar10n.npz")["worst"]
    train = Part(cifar["x_train"], cifar["y_train"], noisy).take(slice(TRAIN))
    test = Part(cifar["x_test"], cifar["y_test"])
    cases = {
        "`fit`, no checks": partial(fitted, train.inputs, train.noisy, test),
        f"`fit`, {sum(ROUNDS)} checks": partial(with_checks, train, test),
        "the rival": lambda: {"rival": rival(train.inputs, train.noisy, test)},
        "the rival, on true labels": lambda: {"rival": rival(train.inputs, train.labels, test)},
    }
    for name, measure in cases.items():
        record("cifar10n", {"case": name, "rows": [TRAIN, len(test.labels)]}, measure)


def with_checks(train, test):
    """`audit` chooses the rows in two rounds, and their true labels stand in for a person."""
    checked = []
    with tempfile.TemporaryDirectory() as folder:
        for count in ROUNDS:
            options = {"target": train.noisy, "check": count, "checked": checked, "out": folder}
            penex.audit(train.inputs, **options)
            rows = pd.read_csv(Path(folder, "to-check.csv"))[["row"]]
            checked.append(Path(folder, f"checked-{count}.csv"))
            rows.assign(checked=train.labels[rows["row"] - 1]).to_csv(checked[-1], index=False)
        return fitted(train.inputs, train.noisy, test, checked=checked)
