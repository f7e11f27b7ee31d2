"""`penex audit`: say which labels are wrong, and which rows are most worth checking."""

import hashlib
import os
import tempfile
import time
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penex import noise
from penex.analysis.noise import findings, headline, sentences
from penex.data import Dataset, describe
from penex.data.checked import checking_table, identifiers
from penex.data.dataset import Indices
from penex.data.spreadsheets import as_csv
from penex.learners.families import choose_learners
from penex.learners.frontends import Frontend
from penex.options import Auditing
from penex.report.audit import commands, render_audit
from penex.report.review import render_review
from penex.runs.budget import Clock
from penex.runs.run import Progress, open_run, request, silent
from penex.runs.store import Store, open_store
from penex.storage import new_file
from penex.workflows import correcting, notes

_FEWEST_CHECKS, _MOST_CHECKS = 40, 200  # by default
_LARGE_CELLS = 20_000_000  # each worker holds the table, so past this two are the default


@dataclass(frozen=True)
class Audit:
    """What labels.csv, to-check.csv and report.html hold."""

    labels: pd.DataFrame = field(repr=False)
    to_check: pd.DataFrame = field(repr=False)
    summary: dict[str, Any]


def audit(data: Any, *, out: str | os.PathLike[str] | None = None, **options: Any) -> Audit:
    """Find the wrong labels in `data`, and write the files of `penex audit` in `out`, if given.

    The arguments are as for `fit`. `checked` is one or more files or DataFrames like `to_check`,
    with true classes in the column "checked". `check` is how many rows to put up for checking.
    """
    found = run_audit(
        data, None if out is None else Path(out), Auditing(**options), time.monotonic()
    )
    notes.log(notes.on_reading(found.summary["data"]) + (found.summary["notes"] if out else []))
    return found


def run_audit(
    data: Any, out: Path | None, options: Auditing, started: float, progress: Progress = silent
) -> Audit:
    if out is None:
        with tempfile.TemporaryDirectory() as scratch:
            return run_audit(data, Path(scratch, "audit"), options, started, progress)
    dataset, checks, id = correcting.load_checked(data, options)
    every, clock = np.arange(len(dataset.labels)), Clock(started, options.time_limit)
    with open_store(out := out.expanduser(), request("audit", dataset, options)) as store:
        store.borrow(correcting.earlier_audits(out, options))
        learner, _ = choose_learners(dataset, options)
        # A plain table is quicker to read again than to keep.
        keep = learner.frontend != Frontend()
        is_large = dataset.kind == "table" and dataset.inputs.size > _LARGE_CELLS
        computing = replace(options, workers=options.workers or 2) if is_large else options
        with open_run(store, dataset, computing, clock, progress, keep_features=keep) as run:
            fitted = correcting.first_pass(run, learner, options, keep_test_out=False)
            correction = correcting.judge(run, fitted, checks, every)
        usual = min(max(len(every) // 20, _FEWEST_CHECKS), _MOST_CHECKS)
        wanted = usual if options.check is None else options.check
        chosen = noise.choose(correction, wanted, checked=checks.classes, unsure=checks.unsure)
        summary = findings(
            dataset,
            checks,
            correction,
            fitted.logits.argmax(1),
            options.wrong_share or fitted.wrong_share,
            stated=options.wrong_share is not None,
        )
        doubted = np.argsort(-correction.p_wrong, kind="stable")
        unchecked = checks.classes[doubted] < 0
        labels = _label_table(dataset, correction, doubted, id)
        to_check = checking_table(dataset, chosen.rows, id)
        moved = _set_edited_files_aside(store)
        saved_as = _unused(out / "checked.csv", {each.name for each in options.files}).name
        summary |= {
            "headline": headline(summary),
            "sentences": sentences(summary),
            "data": describe(dataset),
            "model": fitted.learner.title,
            "to_check": len(chosen.rows),
            "random": int(chosen.random.sum()),
            "saved_as": saved_as,
            "commands": commands(data, out, options, moved, saved_as),
            "notes": [
                f"You had changed {old}, so it is kept as {new}." for old, new in moved.items()
            ]
            + [f"Before you share {out}: its files show rows of your data."],
        }
        files = {
            "labels.csv": as_csv(labels.round({"p_wrong": 6})),
            "to-check.csv": as_csv(to_check),
            "review.html": render_review(
                dataset, chosen.rows, to_check, correction, saved_as
            ).encode(),
            "report.html": render_audit(
                summary, dataset, doubted[unchecked], labels[unchecked]
            ).encode(),
        }
        _write(store, files)
    return Audit(labels, to_check, summary)


def _label_table(
    dataset: Dataset, correction: noise.Correction, rows: Indices, id: str | None
) -> pd.DataFrame:
    names = pd.Series(dataset.schema["labels"]).array
    return identifiers(dataset, rows, id).assign(
        label=names.take(dataset.labels[rows]),
        suggestion=names.take(correction.suggestions[rows]),
        p_wrong=correction.p_wrong[rows],
    )


def _set_edited_files_aside(store: Store) -> dict[Path, Path]:
    """An earlier round's files are replaced, but not if someone has typed answers into them."""
    written, moved = store.decisions.get("written", {}), {}
    for path in (store.folder / name for name in ("labels.csv", "to-check.csv")):
        if path.exists() and _checksum(path.read_bytes()) != written.get(path.name):
            moved[path] = path.rename(_unused(path, set()))
    return moved


def _write(store: Store, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        with new_file(store.folder / name) as file:
            file.write(content)
    store.decide("written", {name: _checksum(content) for name, content in files.items()})


def _unused(path: Path, taken: set[str]) -> Path:
    """Such as checked-1.csv."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    return next(each for each in numbered if not each.exists() and each.name not in taken)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
