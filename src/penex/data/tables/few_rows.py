"""A short cut for a few rows of plain values, which a service predicts one request at a time.

It gives what `stream` would, in a tenth of the time, and leaves anything in doubt to that.
"""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from penex.data.tables.layout import array_columns
from penex.data.tables.numeric import Level, NumericTable

MOST_ROWS = 32
_DECIMAL = re.compile(r"-?\d{1,15}(\.(\d\d?|\d{4,}))?", re.ASCII)  # "1.234" may mean 1234
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?")
_EPOCH = datetime(1970, 1, 1)


def read_few_rows(source: Any, schema: Mapping[str, Any]) -> NumericTable | None:
    """For an array, or a DataFrame or list of dicts with the model's exact names of columns."""
    kinds, units = schema["columns"], schema.get("units", {})
    is_array = type(source) is np.ndarray and source.ndim == 2 and source.dtype.kind in "fiu"
    has_rows = is_array or isinstance(source, pd.DataFrame | list)
    if not has_rows or not 0 < len(source) <= MOST_ROWS:
        return None
    if is_array:
        header = array_columns(source.shape[1], schema)
        source = [dict(zip(header, row, strict=True)) for row in source.tolist()]
    if isinstance(source, pd.DataFrame):
        if not source.columns.is_unique:
            return None
        header = source.columns.tolist()
        source = [dict(zip(header, row, strict=True)) for row in source.to_numpy(object).tolist()]
    is_plain = "%" not in units.values() and "," not in schema.get("notation", {}).values()
    if not is_plain or not all(isinstance(row, dict) for row in source):
        return None
    categories = [name for name, kind in kinds.items() if kind == "category"]
    names = [name for name, kind in kinds.items() if kind != "category"]
    try:
        numbers = np.array([[_READ[kinds[name]](row[name]) for name in names] for row in source])
        levels: list[Level] = [(n, _category(row[n])) for row in source for n in categories]
    except (KeyError, ValueError, OverflowError):
        return None
    codes = np.arange(len(levels)).reshape(len(source), len(categories))
    return NumericTable(names, numbers, categories, codes, levels)


def _number(cell: Any) -> float:
    if type(cell) is str and _DECIMAL.fullmatch(cell):
        return float(cell)
    if type(cell) in (float, int) or isinstance(cell, np.integer | np.floating):
        return float(cell) if math.isfinite(cell) else math.nan
    return _missing(cell)


def _days(cell: Any) -> float:
    if type(cell) is str and _ISO_DATE.fullmatch(cell):
        cell = datetime.fromisoformat(cell)
    if isinstance(cell, datetime) and cell is not pd.NaT and cell.tzinfo is None:
        return (cell - _EPOCH).total_seconds() / 86_400
    return _missing(cell)


def _category(cell: Any) -> str | None:
    if type(cell) is str and cell and cell.isprintable() and cell == cell.strip():
        return normalize("NFC", cell)
    if type(cell) in (int, bool):
        return str(cell)
    _missing(cell)
    return None


def _missing(cell: Any) -> float:
    if cell is None or cell is pd.NA or cell is pd.NaT or (type(cell) is float and cell != cell):
        return math.nan
    if type(cell) is str and not cell.strip(" "):
        return math.nan
    raise ValueError


_READ = {"number": _number, "date": _days}
