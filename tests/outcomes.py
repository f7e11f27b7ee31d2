"""Synthetic outcomes in which each method's true skill is known."""

from dataclasses import replace

import numpy as np

from penex.analysis.outcome import Evaluation, Outcome, Suspect
from penex.data import Dataset, Split
from penex.data.dataset import Origin, numbered_rows

TITLES = {
    "cross_entropy": "Cross-entropy",
    "label_smoothing": "Label smoothing",
    "confidence_penalty": "Confidence penalty",
    "focal": "Focal loss",
    "generalized_cross_entropy": "Generalised cross-entropy",
    "penex_positive": "PENEX, alpha > 0",
    "penex_negative": "PENEX, alpha < 0",
}
REFERENCES = {"adaboost": "AdaBoost", "gradient_boosting": "Gradient boosting"}
EVERY_METHOD = dict.fromkeys(TITLES | REFERENCES, 2.0)
AWKWARD = ["<b>", "=1+1", "$x$", "_a", "猫の写真", "[/red]", "items", "very_long_" * 8]


def make_outcome(
    skills=EVERY_METHOD, *, classes=("a", "b", "c"), rows=300, seeds=3, folds=1, copies=1, seed=0
):
    """A method's logits are noise, plus its skill on the true class.

    Part of the noise is the row's, part the method's and part the fit's, and a fit's skill varies
    too. Each row comes in `copies` identical copies, which form a group.
    """
    random = np.random.default_rng(seed)
    groups = np.arange(rows) // copies
    labels = random.integers(len(classes), size=rows)[groups]
    names = [f"row {row + 1}" for row in range(rows)]
    texts = np.array([f"The text of {name}, <i>as typed</i>." for name in names], dtype=object)
    origin = Origin(numbered_rows({"train": np.arange(rows) + 1}))
    dataset = Dataset("sample", "text", texts, labels, list(classes), groups, origin=origin)

    splits = []
    for fold in range(folds):
        part = (groups + fold) % max(folds, 3)
        test, validation, train = (np.flatnonzero(part.clip(max=2) == k) for k in range(3))
        splits += [Split(fold, s, train, validation, test, labels) for s in range(seeds)]

    def noise(scale):
        return random.normal(scale=scale, size=(rows, len(classes)))[groups]

    evaluations, difficulty = [], noise(1.2)
    for method, skill in skills.items():
        habits = difficulty + noise(0.3)
        settings = {"learning_rate": 0.003}
        if method.startswith("penex"):
            settings["alpha"] = 0.1 if method == "penex_positive" else -0.5
        for position, split in enumerate(splits):
            signal = (skill + random.normal(scale=0.08)) * np.eye(len(classes))[labels]
            logits = np.float32(habits + noise(0.3) + signal)[split.test]
            epochs = np.arange(1, 1 if method in REFERENCES else 31)
            curves = {
                "validation_log_loss": list(
                    2 / (skill + epochs) + epochs * random.uniform(0, 0.02)
                ),
                "validation_accuracy": list(0.9 - random.uniform(0.3, 0.6) / epochs),
            }
            early = Evaluation(
                method, "early_stopped", position, settings, 9, 1.2, 1 / skill, logits, curves
            )
            evaluations.append(early)
            if method in TITLES:
                evaluations.append(replace(early, protocol="last_epoch", test_logits=3 * logits))
    return Outcome(
        dataset,
        splits,
        methods={method: title for method, title in TITLES.items() if method in skills},
        references={method: title for method, title in REFERENCES.items() if method in skills},
        evaluations=evaluations,
        trials=[{"method": "cross_entropy", "fold": 0, "early_stopped": np.inf}],
        diverged=[],
        suspects=[Suspect(4, 0, 1, 0.01, 0.97, True), Suspect(7, 1, 0, 0.04, 0.9, False)],
        settings={"model": "A small network.", "epochs": np.int64(30), "label_noise": 0.1},
    )


def altered(outcome, method, change, splits=None):
    """`outcome` with the fields `change(fit)` replaced in the fits of `method`."""
    evaluations = [
        replace(fit, **change(fit))
        if fit.method == method and (splits is None or fit.split in splits)
        else fit
        for fit in outcome.evaluations
    ]
    return replace(outcome, evaluations=evaluations)


def diverged(outcome, method, splits):
    lost = {"test_logits": None, "validation_log_loss": np.nan, "temperature": np.nan}
    run = {"method": method, "stage": "final", "settings": {"learning_rate": 0.3}, "epoch": 4}
    runs = outcome.diverged + [run | {"seed": split} for split in splits]
    return replace(altered(outcome, method, lambda _: lost, splits), diverged=runs)
