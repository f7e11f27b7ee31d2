"""From a typed table to the numbers that a network takes."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.tables.cells import keys, spread

Floats = NDArray[np.float64]
MOST_LEVELS = 100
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
    def fit(cls, column: pd.Series) -> Self:
        counts = column.value_counts()
        counts = counts[counts > 0].groupby(_keys(counts.index[counts > 0]).to_numpy(False)).sum()
        return cls(counts.nlargest(MOST_LEVELS).index.tolist(), bool(column.isna().any()))

    @property
    def width(self) -> int:
        return len(self.levels) + self.flag_missing

    def unseen(self, column: pd.Series) -> NDArray[np.bool_]:
        """Values that training surely lacked, as when "male" is now written "M"."""
        return (self._slots(column) < 0) & (len(self.levels) < MOST_LEVELS)

    def write(self, column: pd.Series, out: NDArray[np.float32]) -> None:
        np.equal(np.arange(self.width)[:, None], self._slots(column), out=out)

    def _slots(self, column: pd.Series) -> NDArray[np.int64]:
        """Each value's place among the levels: -1 for none, and after them if it is missing."""
        column = column.astype("category")
        known = pc.index_in(_keys(column.cat.categories), pa.array(self.levels, pa.string()))
        return np.append(known.fill_null(-1), len(self.levels))[column.cat.codes]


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
class TableEncoder:
    columns: dict[str, Encoding]

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        """Learn from `frame`, which should hold training rows alone."""
        by_dtype: dict[str, type[Encoding]] = {"O": Category, "M": Date}
        return cls({name: by_dtype.get(c.dtype.kind, Number).fit(c) for name, c in frame.items()})

    @property
    def width(self) -> int:
        return sum(encoding.width for encoding in self.columns.values())

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """Finite features of shape (rows, width)."""
        features, start = np.empty((self.width, len(frame)), np.float32), 0
        for name, encoding in self.columns.items():
            encoding.write(frame[name], features[start : start + encoding.width])
            start += encoding.width
        return np.ascontiguousarray(features.T)

    def to_json(self) -> dict[str, Any]:
        # A list, because the order matters and a writer of JSON may sort keys.
        return {"columns": [{"name": name, **asdict(each)} for name, each in self.columns.items()]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls({column["name"]: _restore(**column) for column in saved["columns"]})


def _restore(name: str, **fields: Any) -> Encoding:
    if "trend" in fields:
        return Date(Number(**fields["trend"]), fields["cycles"])
    if "levels" in fields:  # saved with a pyarrow before 26, their accents stand apart
        return Category(_keys(pd.Index(fields["levels"])).to_pylist(), fields["flag_missing"])
    return Number(**fields)


def _keys(levels: pd.Index) -> pa.Array:
    return keys(pa.array(levels.astype(str).tolist(), pa.string()))


def _days(column: pd.Series) -> pd.Series:
    return (column - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)
