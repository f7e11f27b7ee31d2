"""Weighted rows as a dataset, such that a weight of 3 and three copies train the same model."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.data.grouping import COPIES_BY_NATURE, row_hashes
from penex.data.splits import Split, make_fit_splits
from penex.errors import InputError
from penex.noise.arrays import Floats

Weights = NDArray[np.float64]

_FEW_DISTINCT = 200
_COPIES = 2000


def merge_copies(frame: pd.DataFrame, labels: Indices, weights: Weights) -> pd.DataFrame:
    """The "row", "label", "group" and "weight" of each distinct example, ordered by content."""
    rows = pd.DataFrame({"hash": row_hashes(frame), "label": labels, "weight": weights})
    merged = (
        rows.assign(row=rows.index)[weights > 0]
        .groupby(["hash", "label"], as_index=False)
        .agg({"row": "first", "weight": "sum"})
    )
    return merged.assign(group=pd.factorize(merged["hash"])[0])


def mean_of_copies(frame: pd.DataFrame, values: Floats, weights: Weights) -> Floats:
    """For each row, the weighted mean of `values` over the rows with the same content."""
    weighted = pd.DataFrame(np.c_[values * weights[:, None], weights])
    sums = weighted.groupby(np.asarray(row_hashes(frame))).transform("sum").to_numpy()
    return (sums[:, :-1] / sums[:, -1:].clip(1e-300)).astype(values.dtype)


def split_weighted(
    examples: pd.DataFrame, members: int, seed: int
) -> tuple[pd.DataFrame, list[Split]]:
    """Hold out distinct inputs, unless they are so few that every one is needed for training."""
    distinct, total = examples["group"].nunique(), examples["weight"].sum()
    if distinct > _FEW_DISTINCT or total <= COPIES_BY_NATURE * distinct:
        with suppress(InputError):  # too few to hold any out
            return examples, _splits(examples, members, seed)
    due = examples["weight"].to_numpy() * (_COPIES / total)
    counts = np.ceil(due).astype(int)  # the weights make up for the rounding
    copies = examples.assign(weight=due / counts).loc[examples.index.repeat(counts)]
    copies = copies.assign(group=np.arange(len(copies)))
    return copies, _splits(copies, members, seed)


def _splits(examples: pd.DataFrame, members: int, seed: int) -> list[Split]:
    labels, groups = examples["label"].to_numpy(), examples["group"].to_numpy()
    return make_fit_splits(labels, groups, members=members, seed=seed)
