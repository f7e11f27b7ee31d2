"""Tables of any format, as a series of Arrow tables whose cells are still to be typed."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from penex.data.files import existing, expanded_size, open_text, reading
from penex.data.limits import check_limits
from penex.data.tables.cells import as_cells, chunk_rows, stack, words
from penex.data.tables.delimited import read_delimited
from penex.data.tables.layout import Layout, column_names
from penex.data.tables.parquet import read_parquet
from penex.data.tables.records import read_json
from penex.data.tables.rows import without_empty_end
from penex.data.tables.workbooks import read_workbook
from penex.errors import InputError


def chunks(source: Path | pd.DataFrame, layout: Layout) -> Iterator[pa.Table]:
    """The rows in order, in pieces of bounded size. There is at least one row."""
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The table is empty; it needs rows and columns.")
        step = chunk_rows(source.shape[1])
        for start in range(0, len(source), step):
            columns = [as_cells(column) for _, column in source[start : start + step].items()]
            yield pa.table(columns, names=column_names(source.columns))
        return
    with reading(source):
        tables = filter(len, _read(source, layout))
        if (first := next(tables, None)) is None:
            raise InputError(f"{source.name} has no rows; it needs a header with data below it.")
        yield from chain([first], tables)


def read_table(source: Path | pd.DataFrame, name: str, layout: Layout) -> pa.Table:
    """A whole table, if it is within the limits."""
    if isinstance(source, Path):
        check_limits(name, bytes=expanded_size(source))
    tables, rows, size = [], 0, 0
    for table in chunks(source, layout):
        tables.append(table)
        rows, size, columns = rows + len(table), size + table.nbytes, table.num_columns
        check_limits(name, rows=rows, columns=columns, cells=rows * columns, bytes=size)
    return stack(tables)


def read_text_table(source: str | Path) -> pd.DataFrame:
    """A small table with a header, as trimmed strings. Empty cells are missing."""
    path = existing(source)
    table = read_table(path, path.name, Layout(header=True, verbatim=None))
    return pa.table(list(map(words, table.columns)), names=table.column_names).to_pandas()


def _read(path: Path, layout: Layout) -> Iterator[pa.Table]:
    name = path.name.lower()
    match ".parquet" if path.is_dir() else Path(name.removesuffix(".gz")).suffix:
        case ".csv" | ".tsv" | ".tab" | ".txt" | ".data" | ".dat" | ".train" | ".valid" | ".test":
            return without_empty_end(read_delimited(path, layout))
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods" if not name.endswith(".gz"):
            return without_empty_end(read_workbook(path, layout))
        case ".parquet" | ".pq" if not name.endswith(".gz"):
            return read_parquet(path)
        case ".json" | ".jsonl" | ".ndjson":
            return read_json(path, layout)
        case ".arff":
            return _read_arff(path)
    raise InputError(
        f"{path.name} is not a kind of table that penex reads; "
        "save it as .csv, .tsv, .xlsx, .parquet or .json."
    )


def _read_arff(path: Path) -> Iterator[pa.Table]:
    """Weka's format, whose target is by custom the last attribute."""
    from scipy.io import arff

    with open_text(path) as file:
        frame = pd.DataFrame(arff.loadarff(file)[0])
    for name, column in frame.select_dtypes(object, exclude="str").items():
        frame[name] = column.str.decode("utf-8").replace("?", None).astype("category")
    tables = chunks(frame, Layout())
    return (each.replace_schema_metadata({"target": each.column_names[-1]}) for each in tables)
