"""The one loss that a comparison advises. It needs only results.json, of any release."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from penex.report import labels
from penex.training.objectives import BASELINE, OBJECTIVES, PENEX


@dataclass(frozen=True)
class Advice:
    method: str | None  # None if nothing was learned
    headline: str
    reason: str
    code: str = ""  # for a training loop, unless there is nothing to change


def advise(results: Mapping[str, Any]) -> Advice:
    """Validation data name a candidate, and it must beat cross-entropy on the test rows."""
    rows, titles = results["protocols"]["early_stopped"], results["methods"]
    outcome, favourite = results["verdict"]["outcome"], results["best_method"]
    if (guessing := results.get("guessing")) and not guessing["beaten"]:
        return Advice(
            None,
            "No better than guessing",
            "Even the loss that did best on validation data led guessing on the test rows by no "
            "more than luck would. A choice of loss cannot help: the model needs more rows, "
            "inputs that say more, or better labels.",
        )
    if favourite not in (BASELINE, *PENEX) and _wins(rows[favourite]):
        method = favourite
    elif outcome == "PENEX wins" or (outcome == "mixed" and favourite in PENEX):
        method = results["best_penex"]
    else:
        method = BASELINE
    reason = _reason(results, method) + _trees(results, method)
    if method == BASELINE:
        return Advice(method, "Keep cross-entropy", reason)
    settings = {k: v for k, v in rows[method]["settings"].items() if k != "learning_rate"}
    name = "PENEX" if method in PENEX else titles[method]
    headline = f"Use {name}" + (f" with {labels.setting(settings)}" if settings else "")
    return Advice(method, headline, reason, code(method, settings))


def code(method: str, settings: Mapping[str, float]) -> str:
    """Lines that compute `loss` from `logits` and `labels`."""
    keywords = [f"{name}={labels.setting(value)}" for name, value in settings.items()]
    if method in PENEX:
        criterion = f"penex.PENEXLoss({', '.join(keywords)})"
        return f"import penex\n\ncriterion = {criterion}\nloss = criterion(logits, labels)"
    module, name = OBJECTIVES[method].loss.split(":")
    if name.islower():
        use = f"loss = {name}({', '.join(['logits', 'labels', *keywords])})"
    else:  # a class, which keeps state for each row
        criterion = f"{name}({', '.join(['rows', 'classes', *keywords])})"
        use = f"criterion = {criterion}\nloss = criterion(logits, labels, row_numbers)"
    return f"from {module} import {name}\n\n{use}"


def _wins(row: Mapping[str, Any]) -> bool:
    versus = row["versus_cross_entropy"]
    found = {labels.direction(versus[metric], metric) for metric in ("accuracy", "log_loss")}
    return "better" in found and "worse" not in found and not row["diverged"]


def _reason(results: Mapping[str, Any], method: str) -> str:
    rows, outcome = results["protocols"]["early_stopped"], results["verdict"]["outcome"]
    rival = results["best_penex"] if method == BASELINE else BASELINE
    own, other = (
        [labels.score(rows[each]["scores"][metric], metric) for metric in ("accuracy", "log_loss")]
        for each in (method, rival)
    )
    guessing = results.get("guessing")
    by_guessing = f" and {guessing['accuracy']:.1%} for guessing" if guessing else ""
    scores = (
        f"It was right on {own[0]} of the test rows, against {other[0]} for "
        f"{'PENEX' if method == BASELINE else 'cross-entropy'}{by_guessing}. Its log loss was "
        f"{own[1]} against {other[1]}."
    )
    if method not in (BASELINE, *PENEX):
        return f"{scores} It also did best on validation data."
    why = {
        "mixed": "Each was better in one respect, so validation data decided.",
        "no detectable difference": "That gives no reason to change: the gap may be luck.",
    }
    if rows[rival]["diverged"] > rows[method]["diverged"]:
        return f"{scores} The other's training diverged more often."
    return f"{scores} {why.get(outcome, 'Its lead is more than luck.')}"


def _trees(results: Mapping[str, Any], method: str) -> str:
    rows = results["protocols"]["early_stopped"]

    def log_loss(key: str) -> float:
        return rows[key]["scores"]["log_loss"]["mean"]

    ahead = [k for k in results["references"] if _wins(rows[k]) and log_loss(k) < log_loss(method)]
    if not ahead:
        return ""
    title = results["references"][min(ahead, key=log_loss)]
    return f" {title} beat this network, so for the best model run penex fit, which adds trees."
