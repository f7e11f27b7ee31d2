"""The steps that `audit` and `fit` share: read the checks, and judge the labels by them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from penex import noise
from penex.analysis.noise import correction_note
from penex.data import Dataset, Split, load
from penex.data.checked import CheckedFile, Checks, match_checks
from penex.data.dataset import Indices
from penex.data.splits import own_parts
from penex.errors import InputError
from penex.learners import judging
from penex.learners.defaults import has_text
from penex.learners.ensemble import EnsembleFit, fit_ensemble
from penex.learners.frontends import Terms
from penex.learners.network import Network
from penex.noise.checks import look_unrelated
from penex.noise.corrector import can_teach
from penex.options import Correcting
from penex.runs.run import Run
from penex.training.examples import Targets


class Corrected(NamedTuple):
    """What a final model trains on, and what to say of that."""

    targets: Targets
    splits: list[Split]
    notes: list[str]
    about: dict[str, Any]


def load_checked(data: Any, options: Correcting) -> tuple[Dataset, Checks, str | None]:
    """The data, what is known of its labels, and the column that identifies its rows."""
    files = [CheckedFile.read(source) for source in options.checked]
    id = options.id or next((file.only_id for file in files if file.only_id), None)
    try:
        dataset = load(data, id=id, **options.reading())
    except InputError as error:
        if id == options.id or repr(id) not in str(error):
            raise
        raise InputError(
            f'A checked file needs a column "row" or "file", or identifiers. {error}'
        ) from None
    checks = match_checks(files, dataset, id)
    if (checks.classes >= 0).any() and not can_teach(checks.labels, checks.classes):
        checks.notes.append(
            "Hardly any check confirms a label, so they correct only their own rows. For the "
            "pattern to be learned, fill in the rows whose label is right too."
        )
    origin = replace(dataset.origin, notes=dataset.notes + checks.notes)
    return replace(dataset, labels=checks.labels, origin=origin), checks, id


def earlier_audits(out: Path, options: Correcting) -> list[Path]:
    """Where an earlier round's features may be: with a checked file, or beside `out`."""
    beside = out.absolute().parent.glob("*/run.json")
    return [path.parent for path in (*options.files, *beside)]


def first_pass(run: Run, learner: Network, options: Correcting, keep_test_out: bool) -> EnsembleFit:
    """Five models of the labels as given. They see no checks, so every round finds them stored."""
    dataset = run.dataset
    parts = dataset.parts if keep_test_out else None
    splits = judging.judging_splits(dataset.labels, dataset.groups, parts, options.seed)
    learner = learner.sized(len(splits[0].train))
    trials = learner.trials()[: judging.TRIALS if learner.stacks else 1]
    learner = replace(learner, epochs=options.epochs or learner.epochs)
    features = run.features(learner.frontend)

    def all_folds(tasks: Any) -> Any:
        if not all(fits := run.fit("Judging the labels", tasks)):
            raise run.clock.too_short()
        return fits

    return fit_ensemble(learner, trials, splits, features, run.targets, all_folds)


def judge(run: Run, fitted: EnsembleFit, checks: Checks, rows: Indices) -> noise.Correction:
    """Of every row, though only `rows` are judged, and only their checks are learned from."""
    labels = run.dataset.labels
    for name, named in checks.unverified.items():
        named = named[checks.classes[named] >= 0]
        if look_unrelated(labels[named], fitted.logits[named], checks.classes[named]):
            raise InputError(
                f"The answers in {name} fit the rows of {run.dataset.name} no better than chance: "
                "it is for other data, or the rows have moved. If it is right, add a column "
                '"label" with those rows\' given labels.'
            )
    terms = run.features(Terms()) if has_text(run.dataset) else None
    return judging.judge(fitted, rows, checks.classes, run.wrong_share, terms).among(labels, rows)


def corrected(
    run: Run, learner: Network, options: Correcting, checks: Checks, splits: Sequence[Split]
) -> Corrected:
    """Checks of test rows serve only for its score."""
    if not (checks.classes >= 0).any():
        return Corrected(run.targets, list(splits), [], {})
    fitted = first_pass(run, learner, options, keep_test_out=True)
    rows = np.sort(np.concatenate(own_parts(run.dataset.groups, run.dataset.parts)[:2]))
    correction = judge(run, fitted, checks, rows)
    targets, labels, about = run.targets, checks.labels, {}
    if can_teach(labels[rows], checks.classes[rows]):
        targets, labels = replace(targets, soft=correction.targets), correction.suggestions
        about = {"wrong_share": float(correction.p_wrong[rows].mean())}
    labels = np.where(checks.classes >= 0, checks.classes, labels)
    note = correction_note(checks, labels, rows)
    return Corrected(targets, [replace(split, labels=labels) for split in splits], [note], about)
