"""CSV that is safe to open in a spreadsheet."""

import codecs

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)$"


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    return pc.if_else(formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def guarded(frame: pd.DataFrame) -> pa.Table:
    """With `as_text` applied to the header and to every column but those of numbers."""
    columns = [
        pa.array(column) if column.dtype.kind in "if" else as_text(pa.array(column.astype("str")))
        for _, column in frame.items()
    ]
    return pa.table(columns, names=as_text(pa.array(frame.columns.tolist())).to_pylist())


def as_csv(frame: pd.DataFrame) -> bytes:
    csv.write_csv(guarded(frame), stream := pa.BufferOutputStream())
    content = stream.getvalue().to_pybytes()
    # Without the mark, Excel reads UTF-8 as the local code page.
    return content if content.isascii() else codecs.BOM_UTF8 + content
