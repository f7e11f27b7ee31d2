"""An encoded table, at four bytes a cell, and the form in which each kind of learner takes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

BOUND = 3.0


@dataclass(frozen=True)
class Layout:
    """Where each part of an encoded row goes among the dense features."""

    width: int
    scaled: int  # how many of the numbers are scaled values; sines and cosines follow
    flagged: list[int]  # those of them that also get a flag for being missing
    numbers: NDArray[np.int64]  # the places of the numbers, and then of the flags
    one_hot: list[NDArray[np.int64]]  # for each category, its slots' places; -1 if left out

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each category begins, with the slots of all in one row; and where they end."""
        return np.cumsum([0, *map(len, self.one_hot)])

    @cached_property
    def slot_places(self) -> NDArray[np.int64]:
        return np.concatenate([*self.one_hot, [-1]])


@dataclass(frozen=True)
class Ordinal:
    """For trees: the numbers, and then each category's slot."""

    values: NDArray[np.float32]
    categories: range  # their columns

    def __getitem__(self, rows: Any) -> "Ordinal":
        return Ordinal(self.values[rows], self.categories)


@dataclass(frozen=True)
class Encoded:
    """Acts as the array of dense features, of which it makes only the rows that are asked for."""

    numbers: NDArray[np.float32]  # NaN if missing
    slots: NDArray[np.int32]  # a column for each category; -1 for an unknown level
    layout: Layout

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.layout.width

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        layout, numbers = self.layout, self._bounded(rows)
        if numbers.shape[1] == layout.scaled == layout.width:
            return numbers
        dense = np.zeros((len(numbers), layout.width + 1), np.float32)  # the last takes every -1
        dense[:, layout.numbers] = numbers
        dense[np.arange(len(dense))[:, None], layout.slot_places[self._pooled(rows)]] = 1
        return np.ascontiguousarray(dense[:, :-1])

    def ordinal(self) -> "Ordinal":
        values = np.concatenate([self.numbers, self.slots], 1, dtype=np.float32)
        return Ordinal(values, range(self.numbers.shape[1], values.shape[1]))

    def sparse(self) -> Any:
        """A SciPy matrix of the numbers, and then of every level one-hot."""
        from scipy.sparse import csr_array

        numbers, slots = self._bounded(slice(None)), self._pooled(slice(None))
        rows, count = numbers.shape
        values = np.hstack([numbers, slots >= 0])
        places = np.hstack([np.tile(np.arange(count), (rows, 1)), count + slots], dtype=np.int32)
        ends = np.arange(rows + 1) * values.shape[1]
        shape = rows, count + int(self.layout.starts[-1])
        return csr_array((values.ravel(), places.clip(0).ravel(), ends), shape)

    def _bounded(self, rows: Any) -> NDArray[np.float32]:
        """Values squeezed smoothly into (-3, 3) as in RealMLP, cycles, and flags."""
        numbers, layout = self.numbers[rows], self.layout
        missing = np.isnan(numbers)
        numbers = np.where(missing, 0, numbers)
        scaled = numbers[:, : layout.scaled]
        scaled /= np.sqrt(1 + np.square(scaled / BOUND))
        return np.hstack([numbers, missing[:, layout.flagged]]) if layout.flagged else numbers

    def _pooled(self, rows: Any) -> NDArray[np.int64]:
        slots = self.slots[rows]
        return np.where(slots < 0, -1, slots + self.layout.starts[:-1])
