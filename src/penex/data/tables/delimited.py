"""CSV and its relatives, as tables of strings and plain numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from penex.data.files import blocks, open_text
from penex.data.limits import check_limits
from penex.data.tables.grids import HEAD_ROWS, column_names, from_rows, header_position, is_blank
from penex.data.tables.notation import Notation, fold
from penex.data.tables.numbers import usual_mark
from penex.data.threads import in_threads
from penex.errors import InputError

DELIMITERS = "\t;,|"  # a tie goes to the first: decimal commas can split rows evenly too
MOST_CELL_LINES = 10_000  # past these, an odd quotation mark is just a character
NO_NUMBER = ["", "NA", "NaN", "N/A", "NULL", "null"]
csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document


def read_delimited(path: Path, notation: Notation) -> Iterator[pa.Table]:
    with open_text(path) as file:
        delimiter, head = _sniff(next(blocks(file, 1 << 20), ""), path)
        file.seek(0)
        rows, start = _rows(file, delimiter), header_position(head)
        names, head = column_names(next(islice(rows, start, None), [])), head[start + 1 :]
        check_limits(path.name, columns=len(names))
        mark = notation.decimal or usual_mark(chain(*head), delimiter)
        plans = _plans(names, head, mark, notation)
        line, about = rows.line_num, {"delimiter": delimiter, "decimal": mark or ""}
        if file.encoding == "cp1252":
            about["note"] = "Read as Western Windows text; if letters look wrong, save it as UTF-8."
        parse = partial(_parse_plain, delimiter=delimiter, names=names, plans=plans)
        for table in in_threads(parse, _whole_rows(file), most=3):
            if isinstance(table, str):
                rows = _rows(StringIO(table), delimiter, strict=True)
                table = from_rows(_checked(rows, len(names), line, path), names)
                line += rows.line_num
            else:
                line += len(table)
            yield table.replace_schema_metadata(about)


def _whole_rows(file: TextIO) -> Iterator[str]:
    """Blocks that do not end inside a quoted cell."""
    for block in blocks(file):
        lines, quotes = [block], block.count('"') if '"' in block else 0
        while quotes % 2 and len(lines) < MOST_CELL_LINES and (line := file.readline()):
            lines.append(line)
            quotes += line.count('"')
        yield "".join(lines)


def _sniff(sample: str, path: Path) -> tuple[str, list[list[str]]]:
    """The delimiter, and the first rows."""
    if "\0" in sample[:2] or sample.startswith(("PK\3", "PAR1")):
        raise InputError(f"{path.name} is not plain text; check its ending, or save it as CSV.")
    heads = {each: list(islice(_rows(StringIO(sample), each), HEAD_ROWS)) for each in DELIMITERS}
    delimiter = max(heads, key=lambda each: _even_rows(heads[each]))
    return delimiter, heads[delimiter]


def _rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _even_rows(rows: list[list[str]]) -> int:
    """How many rows are split into the usual number of cells, if that is more than one."""
    widths = Counter(len(row) for row in rows if not all(map(is_blank, row)))
    return sum(count for width, count in widths.most_common(1) if width > 1)


def _plans(
    names: list[str], head: list[list[str]], mark: str | None, notation: Notation
) -> list[arrow_csv.ConvertOptions]:
    """Converting what looks like numbers while parsing is fastest; strings always work."""
    plain = re.compile(rf" *(-?\d+([{mark or '.'}]\d+)?([eE][+-]?\d+)?|{'|'.join(NO_NUMBER)}) *")
    words = set(map(fold, notation.words))
    numbers = {
        name: pa.float64() if mark else pa.int64()
        for name, *cells in zip_longest(names, *head, fillvalue="")
        if fold(name) not in words and all(map(plain.fullmatch, cells)) and {*cells} - {*NO_NUMBER}
    }
    return [
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()) | types,
            null_values=NO_NUMBER,
            decimal_point=mark or ".",
            check_utf8=False,
        )
        for types in (numbers, {})
    ]


def _parse_plain(
    block: str, delimiter: str, names: list[str], plans: list[arrow_csv.ConvertOptions]
) -> pa.Table | str:
    """Arrow's fast parser. A block comes back as it is unless each line is one plain row."""
    if '"' in block and (block.count('"') % 2 or f'{delimiter} "' in block):
        return block
    encoded = np.frombuffer(block.encode(), np.uint8)
    lines = np.count_nonzero(encoded[:-1] == ord("\n")) + 1
    layout = arrow_csv.ReadOptions(column_names=names, use_threads=False)
    for plan in plans:
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                pa.py_buffer(encoded), layout, arrow_csv.ParseOptions(delimiter=delimiter), plan
            )
            return table if len(table) == lines else block
    return block


def _checked(rows: Any, width: int, offset: int, path: Path) -> Iterator[list[str]]:
    """The rows, without blank lines."""
    while True:
        where = f"Line {offset + rows.line_num + 1} of {path.name}"
        try:
            row = next(rows)
        except StopIteration:
            return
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
