"""Columns that a model must not see: identifiers, and those that give the target away."""

import re
from typing import Any

import numpy as np
import pandas as pd

from penex.data.dataset import Dataset, Indices
from penex.data.tables.cells import spread

ENOUGH_ROWS = 20  # with fewer, any pattern may be chance
SCREENED_ROWS = 10_000
IDENTIFIER = "an identifier"
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|nr|no|number)\.?$|^id[\W_]|^(index|row)$|^unnamed|^__index)"
    r"|[a-z](Id|ID)$"
)


def screen(frame: pd.DataFrame, labels: Indices, rows: Indices) -> dict[str, str]:
    """The reason for leaving out each such column, going by the labels of `rows`."""
    rows = rows[spread(len(rows), SCREENED_ROWS)]
    reasons = {}
    for name, column in frame.items():
        sample = column.iloc[rows]
        if _identifies(name, sample.dropna(), column):
            reasons[name] = IDENTIFIER
        elif len(rows) >= ENOUGH_ROWS and _gives_away(sample, labels[rows]):
            reasons[name] = "gives the target away"
    return reasons


def screened(dataset: Dataset, test: Indices) -> Any:
    """The inputs for a model to be tested on these rows, chosen without seeing their labels."""
    return dataset.inputs


def _identifies(name: str, values: pd.Series, column: pd.Series) -> bool:
    numeric = values.dtype.kind == "f"
    if values.empty or values.dtype.kind == "M" or (numeric and (values != values.round()).any()):
        return False
    distinct = values.nunique() / len(values)
    if IDENTIFIER_NAME.search(name) and distinct > 0.5:
        return True
    if len(values) < ENOUGH_ROWS or distinct < 0.9:
        return False
    # Whole numbers that all differ may be prices; if they also leave few gaps, they count rows.
    return not numeric or column.nunique() > max(0.9 * column.count(), 0.8 * np.ptp(values))


def _gives_away(column: pd.Series, labels: Indices) -> bool:
    """Whether looking up the value removes 99% of the errors of guessing the largest class.

    A measurement is never blamed for separating the classes well, only for being a code for
    them, or for being missing in just one.
    """
    sizes = np.bincount(labels)
    values, distinct = pd.factorize(column, use_na_sentinel=False)
    if column.dtype != "category" and len(distinct) > len(sizes) + 1:
        values = column.isna().to_numpy(np.int64)
    pairs, counts = np.unique(values * len(sizes) + labels, return_counts=True)
    right = np.zeros(values.max() + 1, np.int64)
    np.maximum.at(right, pairs // len(sizes), counts)
    # A value seen once is bound to agree with its label, and proves nothing.
    errors = len(labels) - right[right > 1].sum() - (sizes == 1).sum()
    return errors < 0.01 * (len(labels) - sizes.max())
