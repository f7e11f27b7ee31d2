"""The page that `fit` writes. Its chart is plain SVG, since matplotlib takes a second to load."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from penex.data.dataset import without_quotations
from penex.learners.model import Model
from penex.report import labels
from penex.report.page import environment

PARTS = {"validation": "Held-out", "test": "Test", "latest": "Latest"}
SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "log_loss": "Log loss",
}
_LONGEST_NAME = 16


def render_model(model: Model, folder: Path) -> str:
    """One page, which has no scripts and loads nothing. `folder` is named in its commands."""
    about, details = without_quotations(model.about), model.about["details"]
    parts, rows = score_rows(model)
    return (
        environment()
        .get_template("model/page.html")
        .render(
            about | details,
            names=model.classes,
            schema=model.schema,
            decision=model.decision,
            main=about[details["part"]],
            latest=about.get("latest"),
            parts=parts,
            score_rows=rows,
            contribution=contribution(about),
            folder=shlex.quote(str(folder)),
            labels=labels,
        )
    )


def score_rows(model: Model) -> tuple[list[str], list[tuple[str, list[tuple[str, str]]]]]:
    """The titles of the sets of rows; and for each score, the model's and a guess's on each."""
    parts, positive = [part for part in PARTS if part in model.about], model.decision.positive
    name = "" if positive is None else model.classes[positive]
    name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    of = ", mean of classes" if positive is None else f" of {name!r}"

    def cell(scores: Mapping[str, Any], score: str) -> str:
        form = ".3f" if score in ("auc", "log_loss") else ".1%"
        return "none" if scores[score] is None else format(scores[score], form)

    return [PARTS[part] for part in parts], [
        (
            title + of * (score in ("precision", "recall", "f1")),
            [
                (cell(own, score), cell(own["guessing"], score))
                for own in map(model.about.__getitem__, parts)
            ],
        )
        for score, title in SCORES.items()
    ]


def contribution(about: Mapping[str, Any]) -> str:
    """What PENEX did for the model."""
    settings = labels.setting(about["settings"])
    trained = f"{labels.loss_title(about['loss'])} trained the network ({settings})"
    if not (without := about["without_penex"]):
        return f"{trained}."
    if not about["learners"][0]["share"]:
        return f"{trained}, but it added nothing to the others here, so it is left out."
    own = about["with_penex"]
    if without["log_loss"] - own["log_loss"] < 0.002:
        return f"{trained}. The blend would do about as well without it."
    return (
        f"{trained}. With it the blend's log loss is {own['log_loss']:.3f}, against "
        f"{without['log_loss']:.3f} for the best blend without it, and its accuracy "
        f"{own['accuracy']:.1%} against {without['accuracy']:.1%}."
    )
