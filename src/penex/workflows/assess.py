"""The last step before a model is handed over: its decision rule, and how good it is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penex.analysis.assessment import Sample
from penex.analysis.guessing import is_in_doubt
from penex.analysis.importance import important_columns
from penex.analysis.wording import judge_model
from penex.data import Dataset
from penex.data.dataset import Indices
from penex.data.labels import match_classes
from penex.data.names import listing
from penex.data.splits import validation_rows
from penex.errors import InputError
from penex.learners.blend import Blend
from penex.learners.decision import fit_decision
from penex.learners.model import Model
from penex.noise.arrays import softmax
from penex.options import Fitting
from penex.report.model import render_model
from penex.runs.run import Run
from penex.storage import new_file
from penex.training.examples import Targets
from penex.workflows.retests import Retest, nested_splits, retest, split_by_time

_ENOUGH_TEST_ROWS = 50  # to be described in place of the validation rows
_SCORED_AS_GIVEN = (
    "Unchecked rows are scored against their labels as given, so a wrong label counts against the "
    "model. Only the choice among the models used the corrected labels."
)


def positive_class(dataset: Dataset, options: Fitting) -> int | None:
    """The class that the user named. Call it before training too, to refuse a mistake early."""
    if options.positive is None:
        return None
    if len(dataset.classes) != 2:
        raise InputError(f"`positive` is for two classes; the data has {len(dataset.classes):,}.")
    if (found := int(match_classes([options.positive], dataset.classes)[0])) < 0:
        raise InputError(
            f"`positive` is {options.positive!r}, but the classes are {listing(dataset.classes)}."
        )
    return found


def save_with_report(model: Model, folder: Path) -> None:
    page = render_model(model, folder)
    model.save(folder)
    with new_file(folder / "report.html") as file:
        file.write(page.encode())


def assessed(
    model: Model,
    run: Run,
    blend: Blend,
    options: Fitting,
    targets: Targets | None = None,
    checked: Indices | None = None,
) -> Model:
    """`model` with a decision rule, and with its scores and their verdict in `about`.

    `checked` holds the class that a person gave each row, or -1.
    """
    dataset, first, notes = run.dataset, blend.splits[0], list(model.about["notes"])
    # Labels that a model suggested would flatter the model that was trained on them.
    labels = dataset.labels if checked is None else np.where(checked < 0, dataset.labels, checked)
    if not np.array_equal(labels, first.labels):
        notes.append(_SCORED_AS_GIVEN)
    rows = validation_rows(blend.splits)
    sizes = np.bincount(np.delete(first.labels, first.test), minlength=len(dataset.classes))
    logits = blend.out_of_fold(rows, run.device)
    decision = fit_decision(
        softmax(logits), sizes, options.optimise, positive_class(dataset, options)
    )

    def sample(rows: Indices, logits: NDArray[Any], wrong_share: float) -> Sample:
        labelled = labels[rows], dataset.groups[rows]
        return Sample(*labelled, softmax(logits.astype(np.float64)), decision, sizes, wrong_share)

    samples = {"validation": sample(rows, logits, blend.wrong_share)}
    if len(first.test) and run.clock.left() > 0:
        samples["test"] = sample(first.test, blend.out_of_fold(first.test, run.device), 0.0)
    scores = {part: each.scores() for part, each in samples.items()}

    def retested(stage: str, retests: Sequence[Retest]) -> list[dict[str, Any]]:
        try:
            found = retest(stage, run, blend, retests, targets or run.targets)
        except TimeoutError:
            notes.append(f"Time ran out before {stage.lower()}.")
            return []
        return [sample(rows, logits, blend.wrong_share).scores() for rows, logits in found]

    nested = nested_splits(dataset, blend.splits) if is_in_doubt(scores) else []
    if nested and (found := retested("Testing against guessing", nested)):
        scores["nested"] = found[0]
    by_time = split_by_time(dataset, options.seed)
    if by_time and (found := retested("Checking on the latest rows", [by_time])):
        since = str(by_time.since).removesuffix(" 00:00:00")
        scores["latest"] = found[0] | {
            "column": by_time.column,
            "since": since,
            "earlier": found[1],
        }

    part = "test" if "test" in scores and len(first.test) >= _ENOUGH_TEST_ROWS else "validation"
    details = {"part": part, "data": dataset.name, **samples[part].details(), "columns": []}
    verdict = judge_model(scores, details, model.classes, decision, model.classes[sizes.argmax()])
    if dataset.kind == "table" and verdict["outcome"] != "guessing" and run.clock.left() > 0:
        details["columns"] = important_columns(dataset, model.ensemble, decision.positive)
    told = {
        "verdict": verdict,
        "details": details,
        "notes": [*verdict["warnings"].values(), *notes],
    }
    about = model.about | {"with_penex": blend.scores} | scores | told
    return replace(model, decision=decision, about=about)
