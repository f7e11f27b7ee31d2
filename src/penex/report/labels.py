"""How the page and the terminal name and write the parts of a result."""

import re
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup, escape

from penex.shares import percent as percent
from penex.training.objectives import OBJECTIVES, PENEX

METRICS = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier", "ece": "ECE"}
PROTOCOLS = {"early_stopped": "Early stopping and temperature scaling", "last_epoch": "Last epoch"}


def verdict(results: Mapping[str, Any]) -> str:
    outcome = results["verdict"]["outcome"]
    if outcome.endswith("wins"):
        return outcome
    return f"{outcome.replace('mixed', 'a mixed result')} between PENEX and cross-entropy"


def number(value: float, metric: str, sign: str = "") -> str:
    return f"{100 * value:{sign}z.1f}" if metric == "accuracy" else f"{value:{sign}z.3f}"


def score(estimate: Mapping[str, float], metric: str) -> str:
    return number(estimate["mean"], metric) + ("%" if metric == "accuracy" else "")


def auc(row: Mapping[str, Any]) -> str:
    """Results of the first releases have none."""
    return "" if row.get("auc") is None else f"{row['auc']:.3f}"


def count(value: int) -> str:
    return f"{value:,}"


def share(value: float) -> str:
    return f"{value:.1%}"


def radius(estimate: Mapping[str, float], metric: str) -> str:
    """Half an interval's width, from the side that the metric's range did not cut short."""
    mean = estimate["mean"]
    return "±" + number(max(estimate["high"] - mean, mean - estimate["low"]), metric)


def direction(difference: Mapping[str, float], metric: str) -> str:
    """Either "better" or "worse", or "" where the interval includes 0."""
    if difference["low"] <= 0 <= difference["high"]:
        return ""
    return "better" if (difference["mean"] > 0) == (metric == "accuracy") else "worse"


def setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{words(name)} {setting(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(map(setting, value))
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def with_code(message: str) -> Markup:
    """The message as HTML, with the options that it names in backticks set as code."""
    return Markup(re.sub(r"`(\w+(?:=[\w.]*)?)`", r"<code>\1</code>", escape(message)))


def loss_title(method: str) -> str:
    return "PENEX" if method in PENEX else OBJECTIVES[method].title


def words(key: str) -> str:
    return key.replace("_", " ")


def divergence(run: Mapping[str, Any], titles: Mapping[str, str]) -> str:
    return (
        f"{titles[run['method']]}: {run['stage']} fit with seed {run['seed']}, at epoch "
        f"{run['epoch']} ({setting(run['settings'])})"
    )
