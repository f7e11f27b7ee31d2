"""From the user's labels and split words to classes and parts."""

import json
import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.data.limits import check_limits
from penex.data.tables.cells import Cells, keys, levels, words
from penex.data.tables.columns import listing
from penex.errors import InputError

FEW_CLASSES = 20
PART_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def encode_labels(strings: Cells, name: str, notes: list[str]) -> tuple[Indices, list[str]]:
    """Positions and classes, in numerical order if all are numbers and otherwise by name."""
    labels = levels(strings)
    if len(labels.categories) < 2:
        raise InputError(
            f"{name} has only one class, {listing(labels.categories)}; it needs at least two."
        )
    check_limits(name, classes=len(labels.categories))
    if len(spellings := pc.unique(strings)) > len(labels.categories):
        merged = pd.Series(keys(spellings)).duplicated(keep=False).to_numpy()
        alike = sorted(spellings.filter(merged).to_pylist(), key=str.lower)
        notes.append(f"Other spellings of a label count as that label: {listing(alike)}.")
    numbers = _as_numbers(labels.categories)
    order = labels.categories.argsort() if np.isnan(numbers).any() else numbers.argsort()
    return np.argsort(order)[labels.codes], list(labels.categories[order])


def label_values(classes: list[str], given: Any) -> list[Any]:
    """The classes as numbers or booleans, where they all are and were not `given` as strings."""
    if given is None or not any(isinstance(label, str) for label in np.ravel(given)[:100]):
        with suppress(ValueError):
            values = [json.loads(name.lower()) for name in classes]
            if all(isinstance(value, int | float) and math.isfinite(value) for value in values):
                return values
    return classes


def refuse_continuous(strings: Cells, name: str) -> None:
    """Measurements, identifiers and prose have many values, most of them rare or fractional."""
    counts = pd.Series(strings, dtype="str").value_counts()
    numbers = _as_numbers(counts.index)
    many, mostly_distinct = len(counts) > FEW_CLASSES, len(counts) > len(strings) / 2
    if np.isfinite(numbers).mean() > 0.9:
        fractional = (numbers[np.isfinite(numbers)] % 1).any()
        if (many or mostly_distinct) if fractional else (many and (counts == 1).mean() > 0.25):
            raise InputError(
                f"{name} looks continuous, with {len(counts):,} different numbers, and penex "
                "predicts classes; bin it, or name it in `categories` if these are classes."
            )
    elif many and mostly_distinct:
        raise InputError(
            f"{name} has {len(counts):,} different values in {len(strings):,} rows, too many to be "
            "classes; choose another `target`."
        )


def _as_numbers(names: pd.Index) -> NDArray[np.float64]:
    return pd.to_numeric(names.str.replace(",", "."), errors="coerce").to_numpy(float)


def parts_of(cells: Cells) -> Cells:
    """The part that each cell names, missing where it names none."""
    positions = pc.index_in(pc.utf8_lower(words(cells)), pa.array(PART_WORDS.keys()))
    return pa.array(PART_WORDS.values()).take(positions)
