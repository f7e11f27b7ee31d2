"""CSV and its relatives, as tables of strings."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from penex.data.files import blocks, open_text
from penex.data.grids import HEAD_ROWS, column_names, from_rows, header_position, is_blank
from penex.data.limits import check_limits
from penex.errors import InputError

DELIMITERS = "\t;,|"  # a tie goes to the first: decimal commas can split rows evenly too
csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def read_delimited(path: Path) -> Iterator[pa.Table]:
    with open_text(path) as file:
        sample = next(blocks(file, 1 << 20), "")
        if "\0" in sample[:2] or sample.startswith(("PK\3", "PAR1")):
            raise InputError(f"{path.name} is not plain text; check its ending, or save it as CSV.")
        heads = {
            mark: list(islice(_rows(StringIO(sample), mark), HEAD_ROWS)) for mark in DELIMITERS
        }
        delimiter = max(heads, key=lambda mark: (_even_rows(heads[mark]), mark == "\t"))
        file.seek(0)
        rows = _rows(file, delimiter)
        names = column_names(next(islice(rows, header_position(heads[delimiter]), None), []))
        check_limits(path.name, columns=len(names))
        line, about = rows.line_num, {"delimiter": delimiter}
        if file.encoding == "cp1252":
            about["note"] = "Read as Western Windows text; if letters look wrong, save it as UTF-8."
        for block in blocks(file):
            lines = block.count("\n") + (not block.endswith("\n"))
            table = _parse_plain(block, lines, delimiter, names)
            if table is None:  # a quoted cell may run on past the block
                rows = _rows(chain(StringIO(block), file), delimiter, strict=True)
                table = from_rows(_checked(rows, lines, len(names), line, path), names)
                lines = rows.line_num
            line += lines
            yield table.replace_schema_metadata(about)


def _rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _even_rows(rows: list[list[str]]) -> int:
    """How many rows are split into the usual number of cells, if that is more than one."""
    widths = Counter(len(row) for row in rows if not all(map(is_blank, row)))
    return sum(count for width, count in widths.most_common(1) if width > 1)


def _parse_plain(block: str, lines: int, delimiter: str, names: list[str]) -> pa.Table | None:
    """Arrow's fast parser, for a block in which each line is one whole row."""
    if '"' in block and (block.count('"') % 2 or f'{delimiter} "' in block):
        return None
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.py_buffer(block.encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 22),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        if len(table) == lines:
            return table
    return None


def _checked(rows: Any, lines: int, width: int, offset: int, path: Path) -> Iterator[list[str]]:
    """The rows that start within `lines` lines, without blank lines."""
    while rows.line_num < lines:
        where = f"Line {offset + rows.line_num + 1} of {path.name}"
        try:
            row = next(rows)
        except csv.Error:
            raise InputError(
                f"{where} has a stray quotation mark; quote the whole cell and double the mark."
            ) from None
        if not all(map(is_blank, row[width:])):
            raise InputError(
                f"{where} has {len(row)} cells and the header has {width}; "
                "put quotation marks around cells that contain the separator."
            )
        if len(row) > 1 or (row and (width == 1 or row[0].strip())):
            yield row
