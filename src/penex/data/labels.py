"""From the user's labels and split words to classes and parts."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.data.limits import check_limits
from penex.data.names import listing
from penex.data.tables.cells import Cells, as_cells, matches, words
from penex.data.tables.spellings import levels, loose_keys, match, merge_slips
from penex.errors import InputError

NO_LABEL = r"NA|N/A|n/a|NaN|nan|NULL|null|<NA>|#N/A|\?"  # what programs write for a missing value
CODED = r"(?i)[+-]?\d+([.,]\d+)?|true|false|yes|no"
FEW_CLASSES = 20
PART_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def has_label(strings: Cells, verbatim: bool = False) -> NDArray[np.bool_]:
    """Empty cells have none, nor does "NA" among numbers or among yes and no."""
    names = pc.unique(strings).drop_null()
    others = names.filter(pc.invert(matches(names, NO_LABEL)))
    coded = len(others) > 1 and pc.all(matches(others, CODED)).as_py()
    return np.array(pc.is_in(strings, others if coded and not verbatim else names))


def encode_labels(
    strings: Cells, name: str, notes: list[str], verbatim: bool = False
) -> tuple[Indices, list[str]]:
    """Positions and classes, in numerical order if all are numbers and otherwise by name."""
    labels, slips = (levels(strings), []) if verbatim else merge_slips(levels(strings), True)
    names = labels.categories
    if len(names) < 2:
        raise InputError(f"{name} has only one class, {listing(names)}; it needs at least two.")
    check_limits(name, classes=len(names))
    alike = names[pd.Index(loose_keys(pa.array(names))).duplicated(keep=False)]
    doubts = {
        "Labels that differ by a slip count as one class: {}.": slips,
        "These labels look alike, but are separate classes: {}.": sorted(alike, key=str.lower),
        "{} counts as a class; if it means no label, empty those cells.": [
            each for each in names if re.fullmatch(NO_LABEL, each)
        ],
    }
    notes += [
        note.format(listing(found)) for note, found in doubts.items() if found and not verbatim
    ]
    numbers = _as_numbers(names)
    order = (
        names.argsort()
        if np.isnan(numbers).any()
        else np.lexsort((names.argsort().argsort(), numbers))
    )
    return np.argsort(order)[labels.codes], list(names[order])


def match_classes(strings: Iterable[Any], classes: Sequence[str]) -> Indices:
    """The position in `classes` of each label as someone typed it, or -1."""
    return match(words(as_cells(pd.Series(strings, dtype=object))), classes)


def label_values(classes: list[str], given: Any) -> list[Any]:
    """The classes as numbers or booleans, unless that alters them or they were `given` as text."""
    if given is None or not any(isinstance(label, str) for label in np.ravel(given)[:100]):
        with suppress(ValueError, RecursionError):
            values = [json.loads(name.lower()) for name in classes]
            plain = all(
                isinstance(value, int | float) and abs(value) < math.inf for value in values
            )
            as_written = [str(value).lower() for value in values] == [c.lower() for c in classes]
            if plain and as_written and len(set(values)) == len(values):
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


def part_named(name: str) -> str | None:
    """The part that a name such as "seg_train" or "testLabels" mentions, if it is only one."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    found = {PART_WORDS.get(piece.lower()) for piece in pieces} - {None}
    return found.pop() if len(found) == 1 else None


def parts_of(cells: Cells) -> Cells:
    """The part that each cell names, missing where it names none."""
    positions = pc.index_in(pc.utf8_lower(words(cells)), pa.array(PART_WORDS.keys()))
    return pa.array(PART_WORDS.values()).take(positions)
