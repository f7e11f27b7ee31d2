"""Typing the columns of a DataFrame in memory, by the rules that apply to files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.tables.cells import as_cells
from penex.data.tables.kinds import kind_of
from penex.data.tables.layout import column_names
from penex.data.tables.notation import SCHEMA_VERSION, Notation
from penex.data.tables.sheets import Sheet, typed_frame


def type_columns(
    frame: pd.DataFrame, schema: Mapping[str, Any] | None = None
) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """Every column as numbers, dates or categories, in order; and the schema that says how.

    Given the schema of the training data, columns are matched with it by position.
    """
    names = list(schema["columns"]) if schema else column_names(frame.columns)
    table = pa.table([as_cells(column) for _, column in frame.items()], names=names)
    notation = Notation.from_schema(schema) if schema else Notation()
    if schema is None:
        found = {name: kind_of(table[name]) for name in names}
        kinds = {n: k if k in ("number", "date", "time") else "category" for n, k in found.items()}
        schema = {"version": SCHEMA_VERSION, "columns": kinds, **notation.to_schema()}
    sheet = Sheet("X", table, np.arange(1, len(table) + 1), notation)
    return typed_frame([sheet], schema["columns"]), schema
