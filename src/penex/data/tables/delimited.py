"""CSV and its relatives, parsed by Arrow into strings and plain numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import csv

from penex.data.files import blocks, open_text
from penex.data.limits import LIMITS, check_limits
from penex.data.tables.cells import matches
from penex.data.tables.grids import HEAD_ROWS, column_names, header_position
from penex.data.tables.notation import Notation, fold
from penex.data.tables.numbers import usual_mark
from penex.data.threads import in_threads
from penex.errors import InputError

SEPARATORS = "\t;,|"  # a tie goes to the first: decimal commas can split rows evenly too
MOST_CELL_LINES = 10_000  # past these, an odd quotation mark is just a character
NO_NUMBER = ["", "NA", "NaN", "N/A", "NULL", "null"]
QUOTED = r'"[^"]*(?:""[^"]*)*"'
Types = dict[str, pa.DataType]


def read_delimited(path: Path, notation: Notation) -> Iterator[pa.Table]:
    with open_text(path) as file:
        texts = _whole_rows(file)
        first, _ = next(texts, ("", 1))
        if "\0" in first[:2] or first.startswith(("PK\3", "PAR1")):
            raise InputError(f"{path.name} is not plain text; check its ending, or save it as CSV.")
        sample, _ = next(_whole_rows(StringIO(first[: 1 << 20]), 1 << 16), ("", 1))
        parser = Parser(path.name, _separator(sample))
        rows = parser.rows(tidy := parser.tidy(sample, 1))[:HEAD_ROWS]
        if not (head := parser.cells(rows)):
            return
        start = header_position(head)
        names, head = column_names(head[start]), head[start + 1 :]
        mark = notation.decimal or usual_mark(chain(*head), parser.separator)
        numbers = _number_types(names, head, mark, notation)
        about = {"delimiter": parser.separator, "decimal": mark or ""}
        if file.encoding == "cp1252":
            about["note"] = "Read as Western Windows text; if letters look wrong, save it as UTF-8."

        def parse(text: str, line: int) -> pa.Table:
            with suppress(pa.ArrowInvalid):  # converting numbers while parsing is fastest
                table = parser.table(text, names, numbers, mark)
                if '"' not in text or (len(table) == text.count("\n") and ' "' not in text):
                    return table
            with suppress(pa.ArrowInvalid):
                return parser.table(text := parser.tidy(text, line), names, {})
            return parser.table(parser.evened(text, line, len(names)), names, {})

        above, _, below = tidy.partition(rows[start].text + "\n")
        texts = chain([(below + first[len(sample) :], above.count("\n") + 2)], texts)
        for table in in_threads(lambda each: parse(*each), texts, most=3):
            yield table.replace_schema_metadata(about)


@dataclass(frozen=True)
class Parser:
    name: str
    separator: str

    def table(
        self, text: str, names: list[str], types: Types, mark: str | None = None, **parsing: Any
    ) -> pa.Table:
        """Columns without one of `types` hold strings."""
        encoded = (text or "\n").encode()
        return csv.read_csv(
            pa.py_buffer(encoded),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(encoded)),
            csv.ParseOptions(delimiter=self.separator, **parsing),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()) | types,
                include_columns=list(dict.fromkeys(names)),
                null_values=NO_NUMBER,
                decimal_point=mark or ".",
                check_utf8=False,
            ),
        )

    def rows(self, text: str) -> list[Any]:
        """Each row's `text` and `actual_columns`, which Arrow reports when a row does not fit."""
        rows: list[Any] = []

        def collect(row: Any) -> str:
            rows.append(row)
            return "skip"

        self.table(text, [""] * 2 * LIMITS["columns"], {}, invalid_row_handler=collect)
        return [row for row in rows if row.text.strip(" ")]

    def cells(self, rows: list[Any]) -> list[list[str]]:
        check_limits(self.name, columns=(width := max((r.actual_columns for r in rows), default=1)))
        text = "".join(r.text + self.separator * (width - r.actual_columns) + "\n" for r in rows)
        records = self.table(text, column_names([None] * width), {}).to_pylist()
        return [[*c.values()][: r.actual_columns] for c, r in zip(records, rows, strict=True)]

    def evened(self, text: str, line: int, width: int) -> str:
        """With short rows filled up, and without empty cells beyond the header's."""
        even = []
        for row in self.rows(text):
            cells, *surplus = row.text.rsplit(self.separator, max(row.actual_columns - width, 0))
            if "".join(surplus).strip(' "'):
                line += text.partition(row.text)[0].count("\n")
                raise InputError(
                    f"Line {line} of {self.name} has {row.actual_columns} cells and the header has "
                    f"{width}; put quotation marks around cells that contain the separator."
                )
            even.append(cells + self.separator * (width - row.actual_columns))
        return "\n".join(even)

    def tidy(self, text: str, line: int) -> str:
        """Without spaces before quoted cells. A stray mark is refused: it would swallow rows."""
        if '"' not in text:
            return text
        ends = rf"{self.separator}\n"
        cells = rf'(?: *(?:{QUOTED} *|[^" {ends}][^{ends}]*)?(?:[{ends}]|$))*'
        if not matches(pa.scalar(text), cells).as_py():
            line += re.findall(cells, text)[0].count("\n")
            raise InputError(
                f"Line {line} of {self.name} has a stray quotation mark; "
                "quote the whole cell and double the mark."
            )
        spaced = f'{self.separator} "' in text
        return re.sub(rf"(?<![^{ends}]) *({QUOTED})", r"\1", text) if spaced else text


def _whole_rows(file: TextIO, size: int = 1 << 23) -> Iterator[tuple[str, int]]:
    """Blocks that do not end inside a quoted cell, each with the number of its first line."""
    line = 1
    for block in blocks(file, size):
        lines, quotes = [block], block.count('"') if '"' in block else 0
        while quotes % 2 and len(lines) < MOST_CELL_LINES and (more := file.readline()):
            lines.append(more)
            quotes += more.count('"')
        yield (block := "".join(lines)), line
        line += block.count("\n")


def _separator(sample: str) -> str:
    """The one that splits the most lines into the same number of cells."""
    lines = list(filter(str.strip, re.sub(QUOTED, "q", sample).split("\n")))[:HEAD_ROWS]
    counts = {each: Counter(line.count(each) for line in lines) for each in SEPARATORS}
    return max(counts, key=lambda each: sum(n for found, n in counts[each].most_common(1) if found))


def _number_types(
    names: list[str], head: list[list[str]], mark: str | None, notation: Notation
) -> Types:
    plain = re.compile(rf" *(-?\d+([{mark or '.'}]\d+)?([eE][+-]?\d+)?|{'|'.join(NO_NUMBER)}) *")
    words = set(map(fold, notation.words))
    return {
        name: pa.float64() if mark else pa.int64()
        for name, *cells in zip_longest(names, *head, fillvalue="")
        if fold(name) not in words and all(map(plain.fullmatch, cells)) and {*cells} - {*NO_NUMBER}
    }
