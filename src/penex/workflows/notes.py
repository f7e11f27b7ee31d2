"""What a user should know of a result: the command line prints it, and Python logs it."""

import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

_LEFT_OUT_NAMED = 40


def on_reading(data: Mapping[str, Any]) -> list[str]:
    """For what `describe` returns, or a model's `about`."""
    left_out, duplicates = data["left_out"], data.get("duplicates")
    notes = [
        f"Left out {name!r}: {why}." for name, why in islice(left_out.items(), _LEFT_OUT_NAMED)
    ]
    if len(left_out) > _LEFT_OUT_NAMED:
        notes.append(f"Left out {len(left_out) - _LEFT_OUT_NAMED:,} more; penex inspect lists all.")
    if duplicates:
        notes.append(f"{duplicates:,} rows are duplicates; no split separates them.")
    return notes + data["notes"]


def on_model(columns: Mapping[str, str], folder: Path) -> list[str]:
    """Which of the user's values a saved model holds, given the kind of each column."""
    if "category" not in columns.values():
        return []
    return [f"Before you share {folder}: it holds the common values of your data's categories."]


def on_comparison(results: Mapping[str, Any], folder: Path) -> list[str]:
    """Which of the user's values a run's folder holds."""
    has_model, rows = "saved_model" in results["settings"], len(results["suspects"])
    shown = f"Before you share the report or results.json: they show {rows} rows of your data."
    in_model = on_model(results["data"]["columns"], folder / "model") if has_model else []
    return ([shown] if rows else []) + in_model


def log(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger("penex").warning("%s", note)
