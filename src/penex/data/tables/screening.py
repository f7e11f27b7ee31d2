"""Columns that a model must not see: identifiers, and those that give the target away."""

import re
from typing import Any

import numpy as np
import pandas as pd

from penex.data.dataset import Candidates, Dataset, Indices
from penex.data.tables.cells import spread

ENOUGH_ROWS = 20  # with fewer, any pattern may be chance
SCREENED_ROWS = 10_000
YEARS = 1500, 2200
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|row)$|^unnamed|^__index)|[a-z](Id|ID)$"
)


def is_identifier(name: str, column: pd.Series) -> bool:
    """Judged without labels."""
    values = column.iloc[spread(len(column), SCREENED_ROWS)].dropna()
    numeric = values.dtype.kind == "f"
    if values.empty or values.dtype.kind == "M" or (numeric and (values != values.round()).any()):
        return False
    distinct = values.nunique() / len(values)
    if IDENTIFIER_NAME.search(name) and distinct > 0.5:
        return True
    if len(values) < ENOUGH_ROWS or distinct < 0.9 or (numeric and values.between(*YEARS).all()):
        return False
    # Whole numbers that all differ may be prices; if they also leave few gaps, they count rows.
    return not numeric or column.nunique() > max(0.9 * column.count(), 0.8 * np.ptp(values))


def find_leaks(candidates: Candidates, labels: Indices, rows: Indices) -> list[str]:
    """The columns that give away the labels of `rows`."""
    rows = rows[spread(len(rows), SCREENED_ROWS)]
    screened = candidates.screened if len(rows) >= ENOUGH_ROWS else ()
    return [n for n in screened if _gives_away(candidates.frame[n].iloc[rows], labels[rows])]


def screened(dataset: Dataset, test: Indices) -> Any:
    """The inputs for a model to be tested on these rows, chosen without seeing their labels."""
    if (candidates := dataset.candidates) is None:
        return dataset.inputs
    rows = np.delete(np.arange(len(dataset.labels)), test)
    inputs = candidates.frame.drop(columns=find_leaks(candidates, dataset.labels, rows))
    return dataset.inputs if inputs.empty or list(inputs) == list(dataset.inputs) else inputs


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
