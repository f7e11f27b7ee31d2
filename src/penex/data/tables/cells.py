"""A column's cells as an Arrow array, and as trimmed strings."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.files import printable

Cells = Any  # an Arrow array, chunked or not
SAMPLE_ROWS = 2_000
NO_VALUE = (
    r"(?i)n[./]?a\.?|nan|nat|null|none|nil|missing|unknown|<na>|\\n|[?.]|\p{Pd}+|[+-]?inf(inity)?"
    r"|#(n/?a|div/0!|value!|ref!|name\?|num!|null!)"
)


def as_cells(column: Any) -> Cells:
    """Python or NumPy values in their own type, or as strings if they have several."""
    if isinstance(dtype := getattr(column, "dtype", None), pd.CategoricalDtype):
        names = as_cells(column.cat.categories.astype(str))
        return pa.DictionaryArray.from_arrays(
            pa.array(codes := column.cat.codes, mask=codes < 0), names
        )
    if isinstance(dtype, pd.PeriodDtype):
        column = pd.PeriodIndex(column).to_timestamp()
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        return computable(pa.array(column, from_pandas=True))
    strings = pd.Series(column, dtype=object).map(lambda cell: printable(str(cell)), "ignore")
    return pa.array(strings, pa.string(), from_pandas=True)


def computable(cells: Cells) -> Cells:
    """In a type that Arrow's functions accept."""
    if getattr(cells.type, "extension_name", "") == "pandas.period":
        return as_cells(cells.to_pandas())
    wider = {"string_view": pa.string(), "binary_view": pa.binary(), "halffloat": pa.float32()}
    return cells.cast(wider[str(cells.type)]) if str(cells.type) in wider else cells


def chunk_rows(columns: int) -> int:
    """How many rows to read at a time: about a million cells."""
    return max(1_000_000 // max(columns, 1), 1_000)


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """One table below another. A column whose types cannot be reconciled becomes strings."""
    with suppress(pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.concat_tables(tables, promote_options="permissive")
    types = defaultdict(set)
    for field in chain.from_iterable(table.schema for table in tables):
        types[field.name].add(field.type)
    mark = (tables[0].schema.metadata or {}).get(b"decimal") or b"."

    def spelled(table: pa.Table) -> pa.Table:
        for position, field in enumerate(table.schema):
            if len(types[field.name]) > 1:
                cells = words(table[position])
                if pa.types.is_floating(field.type):
                    cells = pc.replace_substring(cells, ".", mark)
                table = table.set_column(position, field.name, cells)
        return table

    return pa.concat_tables(map(spelled, tables), promote_options="permissive")


def joined(pieces: Sequence[Cells]) -> Cells:
    return pa.chunked_array(
        [chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])], pieces[0].type
    )


@lru_cache(4)
def spread(rows: int, most: int = SAMPLE_ROWS) -> NDArray[np.int64]:
    """A fixed sample of row numbers in order: a file's first rows are often not typical."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def is_numeric(cells: Cells) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(test(cells.type) for test in tests)


def is_opaque(cells: Cells) -> bool:
    """Lists, objects and bytes."""
    extension = isinstance(cells.type, pa.BaseExtensionType)
    return extension or pa.types.is_nested(cells.type) or "binary" in str(cells.type)


def string_columns(table: pa.Table) -> dict[str, Cells]:
    columns = zip(table.column_names, table.columns, strict=True)
    return {
        name: cells
        for name, cells in columns
        if "string" in str(cells.type) and not is_opaque(cells)
    }


def words(cells: Cells) -> Cells:
    """Trimmed strings, of which the empty ones are missing."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    elif is_opaque(cells):
        cells = pa.array([str(cell or "") for cell in cells.to_pylist()])
    trimmed = pc.utf8_trim(cells.cast(pa.string()), " \t\r\n\0\xa0\u200b\u3000\ufeff")
    empty = pc.equal(trimmed, "")
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def filled(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(words(cells).is_valid())


def matches(strings: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(strings, f"^(?:{pattern})$")


def values(cells: Cells) -> Cells:
    """`words`, without those that stand for a missing number or date."""
    strings = words(cells)
    return pc.if_else(matches(strings, NO_VALUE), None, strings)
