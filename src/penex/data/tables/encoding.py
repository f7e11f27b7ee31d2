"""From a typed table to the numbers that a learner takes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.tables.cells import spread
from penex.data.tables.encoded import Encoded, Layout
from penex.data.tables.numeric import Level, NumericTable, as_numbers, factorized, loosened

Floats = NDArray[np.float64]
MOST_LEVELS = 20_000
FEWEST_OF_A_LEVEL = 3  # a rarer value teaches little, and may identify a person in a saved model
FITTED_ROWS = 100_000  # enough to place quartiles
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # in days
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Number:
    """Scaled by its median and quartiles."""

    centre: float
    scale: float
    flag_missing: bool

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        values = as_numbers(column)
        sample = values[~np.isnan(values)]
        flag_missing = len(sample) < len(values)
        if len(sample) > FITTED_ROWS:
            sample = sample[spread(len(sample), FITTED_ROWS)]
        sample = sample if len(sample) else np.zeros(1)
        low, centre, high = np.quantile(sample, [0.25, 0.5, 0.75]).tolist()
        # A mostly constant column has no spread between its quartiles.
        return cls(centre, high - low or float(np.std(sample)) or 1.0, flag_missing)


@dataclass(frozen=True)
class Category:
    levels: list[str]  # the commonest first
    flag_missing: bool

    @classmethod
    def fit(cls, column: pd.Series, weights: Floats | None = None) -> Self:
        codes, values = factorized(column)
        copies = None if weights is None else np.maximum(weights, 1)
        missing, *counts = np.bincount(codes + 1, copies, len(values) + 1).tolist()
        pairs = zip(counts, values, strict=True)
        common = sorted((-count, value) for count, value in pairs if count >= FEWEST_OF_A_LEVEL)
        return cls([value for _, value in common[:MOST_LEVELS]], bool(missing) or not common)


@dataclass(frozen=True)
class Date:
    """A trend, and the phase in each cycle that the training dates vary over."""

    trend: Number
    cycles: list[str]

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        days = pd.Series(as_numbers(column))
        span = days.max() - days.min()
        cycles = [name for name, n in CYCLES.items() if span >= n and (days % n).nunique() > 1]
        return cls(Number.fit(days), cycles)


Encoding = Number | Category | Date


@dataclass(frozen=True)
class TableEncoder:
    """Each step handles all the columns at once, so that a single row takes microseconds."""

    columns: dict[Hashable, Encoding]

    @classmethod
    def fit(cls, frame: pd.DataFrame, weights: Floats | None = None) -> Self:
        """Learn from `frame`, which should hold training rows alone, each `weights` times over.

        Columns of free text are passed over.
        """

        def encoding(column: pd.Series) -> Encoding:
            if column.dtype.kind == "O":
                return Category.fit(column, weights)
            return (Date if column.dtype.kind == "M" else Number).fit(column)

        return cls({name: encoding(each) for name, each in frame.items() if each.dtype != "str"})

    @property
    def width(self) -> int:
        return self._layout.width

    def transform(self, table: pd.DataFrame | NumericTable) -> NDArray[np.float32]:
        """Finite features of shape (rows, width)."""
        return self.compact(table)[:]

    def compact(self, table: pd.DataFrame | NumericTable) -> Encoded:
        size = _CELLS_AT_ONCE // (len(self.columns) + 1) + 1
        if isinstance(table, NumericTable) or len(table) <= size:
            numeric = NumericTable.of(table)
            return Encoded(self._numbers(numeric), self._slots(numeric), self._layout)
        parts = [self.compact(table.iloc[n : n + size]) for n in range(0, len(table), size)]
        numbers, slots = zip(*((each.numbers, each.slots) for each in parts), strict=True)
        return Encoded(np.concatenate(numbers), np.concatenate(slots), self._layout)

    def unknown(self, table: NumericTable) -> set[Level]:
        """Values that training lacked or hardly saw, as when "male" is now written "M"."""
        return {
            level
            for level, slot in zip(table.levels, self._level_slots(table), strict=True)
            if slot < 0 and level[1] is not None and level[0] in self.columns
        }

    def to_json(self) -> dict[str, Any]:
        # A list, because the order matters and a writer of JSON may sort keys.
        return {"columns": [{"name": name, **asdict(each)} for name, each in self.columns.items()]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls({column["name"]: _restore(**column) for column in saved["columns"]})

    def _numbers(self, table: NumericTable) -> NDArray[np.float32]:
        names, centres, scales = self._scaling
        values = _in_order(table.numbers, table.names, names)
        with np.errstate(over="ignore"):
            scaled = ((values - centres) / scales).clip(-1e6, 1e6).astype(np.float32, order="C")
        dates, periods = self._cycles
        if not periods:
            return scaled
        phases = (values[:, dates] / periods % 1 * 2 * np.pi).astype(np.float32)
        return np.hstack([scaled, np.sin(phases), np.cos(phases)])

    def _slots(self, table: NumericTable) -> NDArray[np.int32]:
        codes = _in_order(table.codes, table.categories, self._category_names)
        return np.array(self._level_slots(table), np.int32).take(codes)

    def _level_slots(self, table: NumericTable) -> list[int]:
        """Each level's place in its column: -1 if it is unknown, and the last if it is missing."""
        slots = [self._exact.get(level) for level in table.levels]
        if None not in slots:
            return slots  # type: ignore[return-value]
        both = zip(slots, table.loose_levels, strict=True)
        return [self._loose.get(key, -1) if slot is None else slot for slot, key in both]

    @cached_property
    def _exact(self) -> dict[Level, int]:
        slots: dict[Level, int] = {}
        for name, each in self.columns.items():
            if isinstance(each, Category):
                slots |= {(name, level): slot for slot, level in enumerate(each.levels)}
                slots[name, None] = len(each.levels) if each.flag_missing else -1
        return slots

    @cached_property
    def _loose(self) -> dict[Level, int]:
        """Another case or way of writing a number is forgiven, if only one level can be meant."""
        counts = Counter(keys := loosened(list(self._exact)))
        return {
            key: n for key, n in zip(keys, self._exact.values(), strict=True) if counts[key] == 1
        }

    @cached_property
    def _category_names(self) -> list[Hashable]:
        return [name for name, each in self.columns.items() if isinstance(each, Category)]

    @cached_property
    def _scaling(self) -> tuple[list[Hashable], Floats, Floats]:
        numbers = {
            name: each.trend if isinstance(each, Date) else each
            for name, each in self.columns.items()
            if not isinstance(each, Category)
        }
        centres, scales = np.reshape([(n.centre, n.scale) for n in numbers.values()], (-1, 2)).T
        return list(numbers), centres, scales

    @cached_property
    def _cycles(self) -> tuple[list[int], list[float]]:
        """Each cycle's place among the numbers, and its period."""
        encodings = enumerate(self.columns[name] for name in self._scaling[0])
        pairs = [(n, CYCLES[c]) for n, e in encodings if isinstance(e, Date) for c in e.cycles]
        return [place for place, _ in pairs], [period for _, period in pairs]

    @cached_property
    def _layout(self) -> Layout:
        return _lay_out(self.columns.values())


def _lay_out(encodings: Iterable[Encoding]) -> Layout:
    """Saved networks depend on this order: column by column, a date's cycles before its trend."""
    encodings = list(encodings)
    many = sum(isinstance(each, Category) and len(each.levels) > 100 for each in encodings)
    most_one_hot = max(100, 1000 // max(many, 1))
    scaled: list[int] = []
    sines, flagged, flags, one_hot, width = [], [], [], [], 0
    for each in encodings:
        if isinstance(each, Category):
            shown = min(len(each.levels), most_one_hot)
            places = np.full(len(each.levels) + each.flag_missing, -1)
            places[:shown], places[len(each.levels) :] = width + np.arange(shown), width + shown
            one_hot.append(places)
            width += shown + each.flag_missing
            continue
        if isinstance(each, Date):
            sines += list(range(width, width := width + 2 * len(each.cycles), 2))
            each = each.trend
        if each.flag_missing:
            flagged.append(len(scaled))
            flags.append(width + 1)
        scaled.append(width)
        width += 1 + each.flag_missing
    numbers = [*scaled, *sines, *(place + 1 for place in sines), *flags]
    return Layout(width, len(scaled), flagged, np.array(numbers, int), one_hot)


def _in_order(
    values: NDArray[Any], names: Sequence[Hashable], wanted: Sequence[Hashable]
) -> NDArray[Any]:
    if names == wanted:
        return values
    places = {name: place for place, name in enumerate(names)}
    return values[:, [places[name] for name in wanted]]


def _restore(name: str, **fields: Any) -> Encoding:
    if "trend" in fields:
        return Date(Number(**fields["trend"]), fields["cycles"])
    return Category(**fields) if "levels" in fields else Number(**fields)
