"""Tables of any format, as a series of Arrow tables whose cells are still to be typed."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.files import blocks, open_text, reading
from penex.data.limits import check_limits
from penex.data.tables.cells import as_cells, stack
from penex.data.tables.delimited import read_delimited
from penex.data.tables.grids import (
    HEAD_ROWS,
    column_names,
    header_position,
    without_empty_end,
)
from penex.data.tables.notation import Notation
from penex.errors import InputError

CHUNK_CELLS = 1_000_000
JSON_VALUE = r'"((?:[^"\\]|\\.)*)"|(-?\d[\d.eE+-]*|true|false)|NaN|-?Infinity'


def chunks(source: Path | pd.DataFrame, notation: Notation) -> Iterator[pa.Table]:
    """The rows in order, in pieces of bounded size. There is at least one row."""
    if isinstance(source, pd.DataFrame):
        step = _chunk_rows(source.shape[1])
        for start in range(0, len(source), step):
            columns = [as_cells(column) for _, column in source[start : start + step].items()]
            yield pa.table(columns, names=column_names(source.columns))
        if source.empty:
            raise InputError("The table is empty; it needs rows and columns.")
        return
    with reading(source):
        tables = filter(len, _read(source, notation))
        if (first := next(tables, None)) is None:
            raise InputError(f"{source.name} has no rows; it needs a header with data below it.")
        yield from chain([first], tables)


def read_table(source: Path | pd.DataFrame, name: str, notation: Notation) -> pa.Table:
    tables, rows = [], 0
    for table in chunks(source, notation):
        tables.append(table)
        rows += len(table)
        check_limits(name, rows=rows, columns=table.num_columns, cells=rows * table.num_columns)
    return stack(tables)


def _read(path: Path, notation: Notation) -> Iterator[pa.Table]:
    name = path.name.lower()
    match Path(name.removesuffix(".gz")).suffix:
        case ".csv" | ".tsv" | ".tab" | ".txt":
            return without_empty_end(read_delimited(path, notation))
        case ".xlsx" | ".xlsm" if not name.endswith(".gz"):
            return without_empty_end(_read_workbook(path))
        case ".parquet" | ".pq" if not name.endswith(".gz"):
            return _read_parquet(path)
        case ".jsonl" | ".ndjson":
            return _read_json_lines(path)
    raise InputError(
        f"{path.name} is not a kind of table that penex reads; "
        "save it as .csv, .tsv, .xlsx, .parquet or .jsonl."
    )


def _chunk_rows(columns: int) -> int:
    return max(CHUNK_CELLS // max(columns, 1), 1_000)


def _read_parquet(path: Path) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile

    # Unbuffered, Arrow would hold a whole row group, which may be the whole file.
    with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        names = column_names(file.schema_arrow.names)
        for batch in file.iter_batches(_chunk_rows(len(names)), use_threads=False):
            yield pa.table(batch.columns, names=names)


def _read_json_lines(path: Path) -> Iterator[pa.Table]:
    from pyarrow import json

    with open_text(path) as file:
        for block in blocks(file):
            try:
                table = json.read_json(pa.py_buffer(block.encode()))
            except pa.ArrowInvalid:  # Arrow wants one type in a field: make every value a string
                quoted = pc.replace_substring_regex(block, JSON_VALUE, r'"\1\2"')
                table = json.read_json(quoted.as_buffer())
            yield table.rename_columns(column_names(table.column_names))


def _read_workbook(path: Path) -> Iterator[pa.Table]:
    """The visible sheet with the most rows."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown)
        sheet = max(sheets, key=lambda each: min(each.height, HEAD_ROWS))
    about = {"note": f"Read the sheet {sheet.name!r}."} if len(shown) > 1 else {}
    head = sheet.to_python(False, HEAD_ROWS)
    rows = islice(sheet.iter_rows(empty_as_none=True), header_position(head), None)
    names = column_names(next(rows, ()))
    while piece := list(islice(rows, _chunk_rows(len(names)))):
        columns = map(as_cells, zip(*piece, strict=True))
        yield pa.table(list(columns), names=names, metadata=about)
