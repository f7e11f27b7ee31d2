"""CSV and its relatives, parsed by Arrow into strings and plain numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from penex.data.files import blocks, open_text
from penex.data.limits import LIMITS, check_limits
from penex.data.names import fold
from penex.data.tables import lines
from penex.data.tables.cells import matches, string_columns
from penex.data.tables.layout import HEAD_ROWS, Layout, column_names, find_header
from penex.data.tables.numbers import usual_mark
from penex.data.threads import in_threads
from penex.errors import InputError

SEPARATORS = "\t;,|"  # a tie goes to the first: decimal commas can split rows evenly too
MOST_CELL_LINES = 10_000  # past these, an odd quotation mark is just a character
NO_NUMBER = ["", "NA", "NaN", "N/A", "NULL", "null"]
QUOTED = r'"[^"]*(?:""[^"]*)*"'
Types = dict[str, pa.DataType]


class Block(NamedTuple):
    text: str  # whole rows
    line: int  # the number of the first
    line_ends: int


def read_delimited(path: Path, layout: Layout) -> Iterator[pa.Table]:
    with open_text(path) as file:
        sample = next(_whole_rows(file, 1, 1 << 17), Block("", 1, 0)).text
        file.seek(0)
        if "\0" in sample[:2] or sample.startswith(("PK\3", "PAR1")):
            raise InputError(f"{path.name} is not plain text; check its ending, or save it as CSV.")
        separator, evenness = _separator(sample)
        if lines.are_labelled(sample, evenness, layout):
            yield from lines.read_lines(file, path.name, layout)
            return
        if evenness < 0.5 and lines.are_aligned(sample, path.name, layout):
            parser = Parser(path.name, "\t", aligned=True)
        else:
            parser = Parser(path.name, separator)
        yield from _tables(file, sample, parser, layout)


def _tables(file: TextIO, sample: str, parser: "Parser", layout: Layout) -> Iterator[pa.Table]:
    rows = parser.rows(sample := parser.tidy(sample, 1))[:HEAD_ROWS]
    if not (head := parser.cells(rows)):
        return
    names, start, about = find_header(head, layout, parser.name)
    # R quotes every word, so that a bare NA is a missing value. Version 1 took it for a word.
    quotes = [row.text.count('"') for row in rows[start - 1 : start + 1]]
    if start and quotes[0] >= 2 * len(head[start - 1]) and quotes[-1]:
        parser = replace(parser, bare_na=not layout.trained or "version" in layout.trained)
    mark = layout.decimal or usual_mark(chain(*head[start:]), parser.separator)
    verbatim = names if layout.verbatim is None else [*layout.verbatim, about.get("target", "")]
    numbers = _number_types(names, head[start:], mark, verbatim)
    about |= {"separator": parser.separator, "decimal": mark or ""}
    if file.encoding == "cp1252":
        note = "Read as Western Windows text; if letters look wrong, save it as UTF-8."
        about["notes"] = f"{note}\n{about.get('notes', '')}"

    def parse(block: Block) -> pa.Table:
        text, line, line_ends = block
        text = parser.tidy(text, line) if parser.separator == "\t" else text
        with suppress(pa.ArrowInvalid):  # converting numbers while parsing is fastest
            table = parser.table(text, names, numbers, mark)
            if '"' not in text or (len(table) == line_ends and not _has_leading_spaces(table)):
                return table
        text = text if parser.separator == "\t" else parser.tidy(text, line)
        with suppress(pa.ArrowInvalid):
            return parser.table(text, names, {})
        return parser.table(parser.evened(text, line, len(names)), names, {})

    end = 0
    for row in rows[:start]:
        end = sample.index(row.text, end) + len(row.text)
    above = sample.count("\n", 0, end) + bool(start)
    for _ in range(above):
        file.readline()
    for table in in_threads(parse, _whole_rows(file, above + 1), most=3):
        yield table.replace_schema_metadata(about)


@dataclass(frozen=True)
class Parser:
    name: str
    separator: str
    aligned: bool = False  # columns are separated by runs of spaces
    bare_na: bool = False

    def table(
        self, text: str, names: list[str], types: Types, mark: str | None = None, **parsing: Any
    ) -> pa.Table:
        """Columns without one of `types` hold strings."""
        encoded = (text or "\n").encode()
        size = 1 << 20 if types else len(encoded)  # small pieces are faster, but no row may be cut
        return csv.read_csv(
            pa.py_buffer(encoded),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=size),
            csv.ParseOptions(delimiter=self.separator, **parsing),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()) | types,
                include_columns=list(dict.fromkeys(names)),
                null_values=NO_NUMBER,
                decimal_point=mark or ".",
                strings_can_be_null=(bare_na := self.bare_na and "NA" in text),
                quoted_strings_can_be_null=not bare_na,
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
        """As plain CSV, in which no stray quotation mark can swallow the rows below it."""
        text = lines.with_tabs(text) if self.aligned else text
        if '"' not in text:
            return text
        ends = rf"{self.separator}\n"
        cells = rf'(?: *(?:{QUOTED} *|[^" {ends}][^{ends}]*)?(?:[{ends}]|$))*'
        valid = matches(pa.scalar(text), cells).as_py()
        if self.separator == "\t" and (not valid or _quotes_join_whole_rows(text)):
            # Tab-separated text is often not quoted at all: its marks are just characters.
            return re.sub(r'(?<![^\t\n])"[^\t\n]*', lambda m: _quoted(m[0]), text)
        if not valid:
            line += re.findall(cells, text)[0].count("\n")
            raise InputError(
                f"Line {line} of {self.name} has a stray quotation mark; "
                "quote the whole cell and double the mark."
            )
        spaced = f'{self.separator} "' in text
        return re.sub(rf"(?<![^{ends}]) *({QUOTED})", r"\1", text) if spaced else text


def _has_leading_spaces(table: pa.Table) -> bool:
    """After a space, Arrow takes a quotation mark for a character."""
    columns = string_columns(table).values()
    return any(pc.any(pc.starts_with(cells, " ")).as_py() for cells in columns)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _quotes_join_whole_rows(text: str) -> bool:
    """Whether every line is a whole row, although some seem to end inside a quoted cell."""
    rows = list(filter(str.strip, text.split("\n")))
    tabs = {row.count("\t") for row in rows}
    return len(tabs) == 1 and tabs != {0} and any(row.count('"') % 2 for row in rows)


def _whole_rows(file: TextIO, line: int, size: int = 1 << 23) -> Iterator[Block]:
    """Blocks that do not end inside a quoted cell."""
    for block in blocks(file, size):
        pieces, quotes = [block], block.count('"') if '"' in block else 0
        while quotes % 2 and len(pieces) < MOST_CELL_LINES and (more := file.readline(size)):
            pieces.append(more)
            quotes += more.count('"')
        block = "".join(pieces)
        yield Block(block, line, line_ends := block.count("\n"))
        line += line_ends


def _separator(sample: str) -> tuple[str, float]:
    """The one that splits the most lines into the same number of cells, and their share.

    `csv.Sniffer` and CleverCSV misread a label and a sentence with a tab between them.
    """
    shares = {}
    for separator in SEPARATORS:
        quoted = rf"(?<![^\t\n]){QUOTED}(?![^\t\n])" if separator == "\t" else QUOTED
        text = re.sub(quoted, "q", sample) if separator in sample else ""
        counts = [row.count(separator) for row in text.split("\n") if row.strip()][:HEAD_ROWS]
        commonest = Counter(counts).most_common(1)
        shares[separator] = sum(rows / len(counts) for count, rows in commonest if count)
    return max(shares.items(), key=lambda each: each[1])


def _number_types(
    names: list[str], head: list[list[str]], mark: str | None, verbatim: list[str]
) -> Types:
    plain = re.compile(rf" *(-?\d+([{mark or '.'}]\d+)?([eE][+-]?\d+)?|{'|'.join(NO_NUMBER)}) *")
    words = set(map(fold, verbatim))
    return {
        name: pa.float64() if mark else pa.int64()
        for name, *cells in zip_longest(names, *head, fillvalue="")
        if fold(name) not in words and all(map(plain.fullmatch, cells)) and {*cells} - {*NO_NUMBER}
    }
