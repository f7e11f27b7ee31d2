"""Tables of any format, as a series of Arrow tables whose cells are still to be typed."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from penex.data.files import blocks, open_text, reading
from penex.data.limits import check_limits
from penex.data.tables.cells import as_cells, stack
from penex.data.tables.delimited import read_delimited
from penex.data.tables.grids import (
    HEAD_ROWS,
    column_names,
    from_rows,
    header_position,
    is_blank,
    without_empty_end,
)
from penex.data.tables.notation import Notation
from penex.errors import InputError

CHUNK_CELLS = 1_000_000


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
    from pyarrow.json import read_json

    with open_text(path) as file:
        line = 1
        for block in blocks(file):
            try:
                table = read_json(pa.py_buffer(block.encode()))
            except pa.ArrowInvalid:  # a field of mixed types, or a bad line
                frame = pd.DataFrame(_records(block.split("\n"), line, path), dtype=object)
                table = pa.table({name: as_cells(column) for name, column in frame.items()})
            line += block.count("\n")
            yield table.rename_columns(column_names(table.column_names))


def _records(lines: Iterable[str], first: int, path: Path) -> Iterator[dict[str, object]]:
    for number, line in enumerate(lines, first):
        try:
            if line.strip():
                yield {**json.loads(line)}
        except (ValueError, TypeError):
            raise InputError(
                f"Line {number} of {path.name} is not a JSON object; write one whole object a line."
            ) from None


def _read_workbook(path: Path) -> Iterator[pa.Table]:
    """The visible sheet with the most rows, or the first of several long ones."""
    from openpyxl import load_workbook

    # openpyxl warns about styles and other things that are not needed here.
    warnings.filterwarnings("ignore", module="openpyxl")
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        heads = {}
        for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs record them wrongly
            heads[sheet] = list(islice(sheet.values, HEAD_ROWS))
        sheet = max(heads, key=lambda each: sum(not all(map(is_blank, row)) for row in heads[each]))
        about = {"note": f"Read the sheet {sheet.title!r}."} if len(heads) > 1 else {}
        rows = islice(sheet.values, header_position(heads[sheet]), None)
        names = column_names(next(rows, ()))
        while piece := list(islice(rows, _chunk_rows(len(names)))):
            yield from_rows(piece, names).replace_schema_metadata(about)
