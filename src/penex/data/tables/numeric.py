"""A typed table as NumPy arrays, which are made once for all the encoders that read it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from penex.data.tables.spellings import loose_keys

Level = tuple[Hashable, str | None]  # a column's name and one of its values; None if missing


@dataclass(frozen=True)
class NumericTable:
    names: Sequence[Hashable]  # of the columns of `numbers`
    numbers: NDArray[np.float64]  # dates are days since 1970
    categories: Sequence[Hashable]  # the names of the columns of `codes`
    codes: NDArray[np.int64]  # places in `levels`
    levels: Sequence[Level]

    @classmethod
    def of(cls, table: "pd.DataFrame | NDArray[Any] | Self") -> Self:
        if isinstance(table, cls):
            return table
        table = pd.DataFrame(table, copy=False)
        kinds = dict(zip(table.columns, (dtype.kind for dtype in table.dtypes), strict=True))
        names = [name for name, kind in kinds.items() if kind != "O"]
        categories = [name for name, kind in kinds.items() if kind == "O"]
        if set(kinds.values()) == {"f"}:
            numbers = table.to_numpy(float)
        else:
            numbers = np.empty((len(table), len(names)), order="F")
            for place, name in enumerate(names):
                numbers[:, place] = as_numbers(table[name])
        codes = np.empty((len(table), len(categories)), np.int64, order="F")
        levels: list[Level] = []
        for place, name in enumerate(categories):
            own, values = factorized(table[name])
            codes[:, place] = own + len(levels) + 1
            levels += [(name, None), *((name, value) for value in values)]
        return cls(names, numbers, categories, codes, levels)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def loose_levels(self) -> list[Level]:
        return loosened(self.levels)


def loosened(levels: Sequence[Level]) -> list[Level]:
    """With each value replaced by what it shares with its other spellings."""
    keys = loose_keys(pa.array([value for _, value in levels], pa.string())).to_pylist()
    return [(name, key) for (name, _), key in zip(levels, keys, strict=True)]


def factorized(column: pd.Series) -> tuple[NDArray[np.int64], list[str]]:
    """Each cell's place among the values that occur, or -1 if it is missing; and those values."""
    cells = column.array if column.dtype == "category" else pd.Categorical(column)
    used = np.bincount(cells.codes.astype(np.int64) + 1, minlength=1)[1:].nonzero()[0]
    places = np.full(len(cells.categories) + 1, -1)
    places[used] = np.arange(len(used))
    return places[cells.codes], list(map(str, cells.categories.array.take(used).tolist()))


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    if column.dtype.kind == "M":
        return (column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return column.to_numpy(float)
