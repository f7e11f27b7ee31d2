"""Weighted statistics over the rows of a batch, in NumPy, torch or JAX."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

type Array = Any


def identity(array: Array) -> Array:
    return array


def largest(values: Array) -> float:
    """The maximum, which is NaN if any value is."""
    if type(values) is np.ndarray:
        return values.item(values.argmax())  # on a few values, four times as fast as `max`
    return values.max().item()


class Batch:
    """Rows that each weigh `mass`, or that all weigh 1 if it is None.

    `on_host` says that values are free to look at and carry no gradient. Statistics are then
    Python floats, and work that would change nothing is skipped. Otherwise nothing branches on a
    value, so nothing waits for a GPU or breaks a compiler's graph. `detach` stops gradients, where
    autograd is watching.
    """

    def __init__(
        self,
        xp: ModuleType,
        rows: int,
        mass: Array | None,
        on_host: bool,
        detach: Callable[[Array], Array] = identity,
    ) -> None:
        self.xp, self.mass, self.on_host, self.detach = xp, mass, on_host, detach
        self._rows = rows
        total = rows if mass is None else self.sum(mass)
        self.empty = total == 0
        self.total = total + self.empty  # safe to divide by
        if mass is not None:
            self._portions, self._live = mass / self.total, xp.sign(mass)

    def count(self) -> Array:
        """How many rows weigh anything."""
        return self._rows if self.mass is None else self.sum(self._live)

    def sum(self, values: Array) -> Array:
        if not self.on_host:
            return values.sum()
        return float(np.add.reduce(values, None) if type(values) is np.ndarray else values.sum())

    def max(self, values: Array) -> Array:
        return largest(values) if self.on_host else values.max()

    def mean(self, values: Array) -> Array:
        if self.mass is None:
            return self.sum(values) / self.total
        return self.sum(self._portions * values)

    def log(self, statistic: Array) -> Array:
        return math.log(statistic) if self.on_host else self.xp.log(statistic)

    def weigh(self, values: Array) -> Array:
        return values if self.mass is None else self.mass * values

    def mask(self, values: Array) -> Array:
        """Finite `values`, with 0 in the rows that weigh nothing."""
        return values if self.mass is None else values * self._live

    def saturate(self, statistic: Array) -> Array:
        """Limited to between 0 and 1."""
        return min(max(statistic, 0.0), 1.0) if self.on_host else statistic.clip(0, 1)
