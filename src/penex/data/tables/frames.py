"""Typing the columns of a DataFrame in memory, by the rules that apply to files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.tables.cells import as_cells
from penex.data.tables.columns import Sheet, kind_of, typed_frame
from penex.data.tables.grids import column_names
from penex.data.tables.notation import Notation


def type_columns(
    frame: pd.DataFrame, schema: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """Every column as numbers, dates or categories, in order; and the schema that says how.

    Given the schema of the training data, columns are matched with it by position.
    """
    names = list(schema["columns"]) if schema else column_names(frame.columns)
    table = pa.table([as_cells(column) for _, column in frame.items()], names=names)
    notation = Notation(seen=dict(schema["notation"]) if schema else {})
    if schema is None:
        found = {name: kind_of(table[name]) for name in names}
        kinds = {n: k if k in ("number", "date") else "category" for n, k in found.items()}
        schema = {"columns": kinds, "notation": notation.seen}
    sheet = Sheet("X", table, np.arange(1, len(table) + 1), notation)
    return typed_frame([sheet], schema["columns"]), schema
