"""The content of results.json, from which the report and the terminal table are drawn."""

import base64
import io
import json
import platform
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from importlib import metadata
from statistics import fmean, mode
from typing import Any

import numpy as np
from PIL import Image

from penex import metrics
from penex.analysis.guessing import NEEDED, evidence, guessing_scores
from penex.analysis.outcome import Evaluation, Outcome, Suspect
from penex.analysis.scores import METRICS, Scoreboard, best_method, divergences
from penex.analysis.verdict import judge
from penex.data import describe, preview
from penex.data.dataset import Dataset, Indices
from penex.data.images import Images
from penex.noise.arrays import softmax
from penex.training.objectives import BASELINE, PENEX

_PACKAGES = ("penex", "torch", "numpy", "scipy", "scikit-learn", "pandas", "transformers", "timm")
_MARGIN_QUANTILES = (np.arange(200) + 0.5) / 200


def summarise(outcome: Outcome) -> dict[str, Any]:
    """Scores, intervals and the verdict as strict JSON, with None for numbers that are not finite.

    docs/metrics.md lists the keys.
    """
    boards = Scoreboard(outcome, "early_stopped"), Scoreboard(outcome, "last_epoch")
    best = best_method(outcome.evaluations, outcome.methods)
    results = {
        "format_version": 1,
        "verdict": judge(*boards),
        "data": describe(outcome.dataset),
        "settings": outcome.settings,
        "versions": _versions(),
        "splits": [
            {"fold": split.fold, "seed": split.seed}
            | {part: len(getattr(split, part)) for part in ("train", "validation", "test")}
            for split in outcome.splits
        ],
        "methods": outcome.methods,
        "references": outcome.references,
        "guessing": _guessing(boards[0], best),
        "best_method": best,
        "best_penex": best_method(outcome.evaluations, [m for m in PENEX if m in outcome.methods]),
        "protocols": {
            board.protocol: {method: _method(board, method) for method in board.fits}
            for board in boards
        },
        "trials": outcome.trials,
        "diverged": outcome.diverged,
        "suspects": [_suspect(suspect, outcome.dataset) for suspect in outcome.suspects],
    }
    return json.loads(json.dumps(results, default=_plain), parse_constant=lambda _: None)


def _guessing(board: Scoreboard, best: str) -> dict[str, Any]:
    """A guess's scores, and whether the loss that validation data chose has "beaten" them."""
    dataset, splits = board.outcome.dataset, board.outcome.splits
    sizes = [np.bincount(s.labels[s.train], minlength=len(dataset.classes)) for s in splits]
    guesses = [
        guessing_scores(s.labels[s.test], each, None) for s, each in zip(splits, sizes, strict=True)
    ]
    scores = {key: fmean(each[key] for each in guesses) for key in ("accuracy", "log_loss", "auc")}
    # Repeats share their test rows, which must count once.
    fits = {splits[s].fold: f for s, f in board.fits[best].items() if f.test_logits is not None}
    if not fits:
        return scores | {"beaten": False}
    rows = np.concatenate([splits[fit.split].test for fit in fits.values()])
    target = np.concatenate([board.target(fit) for fit in fits.values()])
    logits = np.concatenate([np.asarray(fit.test_logits) for fit in fits.values()])
    found = evidence(target, softmax(logits), dataset.groups[rows])
    return scores | {"beaten": found > NEEDED["test"]}


def _method(board: Scoreboard, method: str) -> dict[str, Any]:
    fits, baseline = board.fits[method], board.fits[BASELINE]
    finished = [fit for fit in fits.values() if fit.test_logits is not None]
    return {
        "scores": {metric: board.mean(fits, metric) for metric in METRICS},
        "versus_cross_entropy": None
        if method == BASELINE
        else {metric: board.difference(fits, baseline, metric) for metric in METRICS},
        "auc": _auc(board, finished),
        # Folds are tuned apart, so they can disagree.
        "settings": dict(mode(tuple(fit.settings.items()) for fit in fits.values())),
        "diverged": divergences(fits),
        "fits": [_fit(board, fit) for fit in fits.values()],
        "diagnostics": _diagnostics(board, finished) if finished else None,
    }


def _auc(board: Scoreboard, fits: list[Evaluation]) -> float | None:
    areas = [metrics.auc(board.target(fit), logits=fit.test_logits) for fit in fits]
    return fmean(known) if (known := [area for area in areas if not np.isnan(area)]) else None


def _fit(board: Scoreboard, fit: Evaluation) -> dict[str, Any]:
    kept = "split", "settings", "epoch", "temperature", "validation_log_loss", "shared"
    return {name: getattr(fit, name) for name in kept} | {
        "diverged": fit.test_logits is None,
        "scores": {metric: board.rows(fit, metric).mean() for metric in METRICS},
    }


def _diagnostics(board: Scoreboard, fits: list[Evaluation]) -> dict[str, Any]:
    """What the plots and the table of classes show, pooled over the fits that finished."""
    target = np.concatenate([board.target(fit) for fit in fits])
    logits = np.concatenate([np.asarray(fit.test_logits) for fit in fits])
    margins = metrics.margins(target, logits=logits)
    tested = np.unique(np.concatenate([board.outcome.splits[fit.split].test for fit in fits]))
    dataset = board.outcome.dataset
    return {
        "curves": {
            name: np.mean(list(zip(*(fit.curves[name] for fit in fits), strict=False)), axis=-1)
            for name, curve in fits[0].curves.items()
            if curve
        },
        "reliability": metrics.reliability(target, logits=logits)._asdict(),
        "margin_quantiles": np.quantile(margins, _MARGIN_QUANTILES, method="nearest").round(3),
        "classes": _classes(dataset, tested, target, logits.argmax(1)),
    }


def _classes(
    dataset: Dataset, tested: Indices, target: Indices, predicted: Indices
) -> dict[str, dict[str, Any]]:
    names, classes = dataset.classes, {}
    for label, rows in zip(*np.unique(dataset.labels[tested], return_counts=True), strict=True):
        guesses = predicted[target == label]
        wrong = guesses[guesses != label]
        classes[names[label]] = {
            "test_rows": rows,
            "recall": 1 - len(wrong) / len(guesses),
            "mistaken_for": names[np.bincount(wrong).argmax()] if len(wrong) else None,
        }
    return classes


def _suspect(suspect: Suspect, dataset: Dataset) -> dict[str, Any]:
    return asdict(suspect) | {
        "name": dataset.origin.row_name(suspect.row),
        "label": dataset.classes[suspect.label],
        "suggestion": dataset.classes[suspect.suggestion],
        "preview": preview(dataset, suspect.row),
        "thumbnail": _thumbnail(dataset.inputs, suspect.row) if dataset.kind == "images" else None,
    }


def _thumbnail(images: Images, row: int) -> str:
    """A PNG in base64. An image inside an archive has no file that the user could open."""
    png = io.BytesIO()
    Image.fromarray(images.read([row], min(max(images.size), 64))[0]).save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return vars(value) if is_dataclass(value) else str(value)
