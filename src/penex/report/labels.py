"""How the page and the terminal name and write the parts of a result."""

from collections.abc import Mapping
from typing import Any

METRICS = {"accuracy": "Accuracy", "log_loss": "Log loss", "brier": "Brier", "ece": "ECE"}
PROTOCOLS = {"early_stopped": "Early stopping and temperature scaling", "last_epoch": "Last epoch"}


def headline(results: Mapping[str, Any]) -> str:
    outcome = results["verdict"]["outcome"]
    return "A mixed result" if outcome == "mixed" else outcome[0].upper() + outcome[1:]


def number(value: float, metric: str, sign: str = "") -> str:
    return f"{100 * value:{sign}z.1f}" if metric == "accuracy" else f"{value:{sign}z.3f}"


def score(estimate: Mapping[str, float], metric: str) -> str:
    return number(estimate["mean"], metric) + ("%" if metric == "accuracy" else "")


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


def words(key: str) -> str:
    return key.replace("_", " ")


def divergence(run: Mapping[str, Any], titles: Mapping[str, str]) -> str:
    return (
        f"{titles[run['method']]}: {run['stage']} fit with seed {run['seed']}, at epoch "
        f"{run['epoch']} ({setting(run['settings'])})"
    )
