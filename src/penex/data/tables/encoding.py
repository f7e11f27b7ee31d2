"""From a typed table to the numbers that a network takes."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from penex.data.tables.cells import spread
from penex.data.tables.spellings import match

Floats = NDArray[np.float64]
MOST_LEVELS = 100
FEWEST_OF_A_LEVEL = 3  # a rarer value teaches little, and may identify a person in a saved model
FITTED_ROWS = 100_000  # enough to place quartiles
BOUND = 3.0
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # in days


@dataclass(frozen=True)
class Number:
    """Scaled by median and quartiles, then squeezed smoothly into (-3, 3), as in RealMLP."""

    centre: float
    scale: float
    flag_missing: bool

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        known = column.dropna().to_numpy(float)
        sample = known[spread(len(known), FITTED_ROWS)] if len(known) else np.zeros(1)
        low, centre, high = np.quantile(sample, [0.25, 0.5, 0.75]).tolist()
        # A mostly constant column has no spread between its quartiles.
        return cls(centre, high - low or float(np.std(sample)) or 1.0, len(known) < len(column))

    @property
    def width(self) -> int:
        return 1 + self.flag_missing

    def write(self, column: pd.Series, out: NDArray[np.float32]) -> None:
        values = column.to_numpy(float)
        missing = np.isnan(values)
        with np.errstate(over="ignore"):
            scaled = ((values - self.centre) / self.scale).clip(-1e6, 1e6).astype(np.float32)
        scaled[missing] = 0
        out[0] = scaled / np.sqrt(1 + np.square(scaled / BOUND))
        out[1:] = missing


@dataclass(frozen=True)
class Category:
    """One-hot in the commonest levels. Rare and unseen levels are all zeros."""

    levels: list[str]
    flag_missing: bool

    @classmethod
    def fit(cls, column: pd.Series, weights: Floats | None = None) -> Self:
        column = column.astype("category")
        codes, names = column.cat.codes.to_numpy(np.int64) + 1, column.cat.categories.astype(str)
        copies = None if weights is None else np.maximum(weights, 1)
        counts = pd.Series(np.bincount(codes, copies, len(names) + 1)[1:], names).sort_index()
        common = counts[counts >= FEWEST_OF_A_LEVEL].sort_values(ascending=False, kind="stable")
        return cls(common.index[:MOST_LEVELS].tolist(), common.empty or not codes.all())

    @property
    def width(self) -> int:
        return len(self.levels) + self.flag_missing

    def unseen(self, column: pd.Series) -> NDArray[np.bool_]:
        """Values that training lacked or had too seldom, as when "male" is now written "M"."""
        return self.slots(column) < 0

    def slots(self, column: pd.Series) -> NDArray[np.int32]:
        """Each value's place among the levels: -1 for none, and after them if it is missing."""
        column = column.astype("category")
        names = pa.array(column.cat.categories.astype(str), pa.string())
        known = np.append(match(names, self.levels), len(self.levels)).astype(np.int32)
        return known[column.cat.codes]


@dataclass(frozen=True)
class Date:
    """A trend, and the phase in each cycle that the training dates vary over."""

    trend: Number
    cycles: list[str]

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        days = _days(column)
        span = days.max() - days.min()
        cycles = [name for name, n in CYCLES.items() if span >= n and (days % n).nunique() > 1]
        return cls(Number.fit(days), cycles)

    @property
    def width(self) -> int:
        return 2 * len(self.cycles) + self.trend.width

    def write(self, column: pd.Series, out: NDArray[np.float32]) -> None:
        days = _days(column)
        for position, cycle in enumerate(self.cycles):
            phase = (days.to_numpy() / CYCLES[cycle] % 1 * 2 * np.pi).astype(np.float32)
            out[2 * position : 2 * position + 2] = np.nan_to_num([np.sin(phase), np.cos(phase)])
        self.trend.write(days, out[2 * len(self.cycles) :])


Encoding = Number | Category | Date


@dataclass(frozen=True)
class Encoded:
    """Features that are spelled out only for the rows asked for: one-hot columns are large."""

    numbers: NDArray[np.float32]  # (rows, features from numbers and dates)
    places: NDArray[np.int64]  # of those features among all
    ones: NDArray[np.int32]  # (rows, categories): the feature that is 1, or -1 for none
    width: int

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        numbers, ones = self.numbers[rows], self.ones[rows]
        if len(self.places) == self.width:
            return numbers
        features = np.zeros((len(numbers), self.width), np.float32)
        features[:, self.places] = numbers
        features[np.nonzero(known := ones >= 0)[0], ones[known]] = 1
        return features


@dataclass(frozen=True)
class TableEncoder:
    columns: dict[str, Encoding]

    @classmethod
    def fit(cls, frame: pd.DataFrame, weights: Floats | None = None) -> Self:
        """Learn from `frame`, which should hold training rows alone, each `weights` times over.

        Columns of free text are passed over.
        """

        def encoding(column: pd.Series) -> Encoding:
            if column.dtype.kind == "O":
                return Category.fit(column, weights)
            return (Date if column.dtype.kind == "M" else Number).fit(column)

        return cls(
            {name: encoding(column) for name, column in frame.items() if column.dtype != "str"}
        )

    @property
    def width(self) -> int:
        return sum(encoding.width for encoding in self.columns.values())

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """Finite features of shape (rows, width)."""
        return self.compact(frame)[:]

    def compact(self, frame: pd.DataFrame) -> Encoded:
        """`transform`, in four bytes for each category of each row."""
        widths = [each.width for each in self.columns.values() if not isinstance(each, Category)]
        numbers = np.empty((sum(widths), len(frame)), np.float32)
        ones = np.empty((len(self.columns) - len(widths), len(frame)), np.int32)
        places: list[int] = []
        start, unwritten = 0, iter(ones)
        for name, each in self.columns.items():
            if isinstance(each, Category):
                slots = each.slots(frame[name])
                next(unwritten)[:] = np.where(
                    (slots < 0) | (slots >= each.width), -1, start + slots
                )
            else:
                each.write(frame[name], numbers[len(places) : len(places) + each.width])
                places += range(start, start + each.width)
            start += each.width
        return Encoded(numbers.T.copy(), np.array(places, np.int64), ones.T.copy(), start)

    def to_json(self) -> dict[str, Any]:
        # A list, because the order matters and a writer of JSON may sort keys.
        return {"columns": [{"name": name, **asdict(each)} for name, each in self.columns.items()]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls({column["name"]: _restore(**column) for column in saved["columns"]})


def _restore(name: str, **fields: Any) -> Encoding:
    if "trend" in fields:
        return Date(Number(**fields["trend"]), fields["cycles"])
    return Category(**fields) if "levels" in fields else Number(**fields)


def _days(column: pd.Series) -> pd.Series:
    return (column - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)
