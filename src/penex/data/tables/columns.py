"""Finding a table's columns, telling their kinds, and reading their cells as those kinds."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.dataset import Indices
from penex.data.tables.cells import (
    Cells,
    is_opaque,
    joined,
    levels,
    matches,
    spread,
    string_columns,
    words,
)
from penex.data.tables.dates import DATE, ORDERS, TIMESTAMP, evident_order, parse_dates
from penex.data.tables.notation import Notation, fold
from penex.data.tables.numbers import MARKS, evident_mark, parse_numbers, usual_mark
from penex.data.threads import in_threads
from penex.errors import InputError

THREADED_ROWS = 100_000
NO_VALUE = (
    r"(?i)n[./]?a\.?|nan|nat|null|none|nil|missing|unknown|<na>|\\n|[?.]|\p{Pd}+|[+-]?inf(inity)?"
    r"|#(n/?a|div/0!|value!|ref!|name\?|num!|null!)"
)


def find_column(name: str, columns: Collection[str], table: str) -> str:
    """The column of this name, whatever its letter case and spacing."""
    if name in columns:
        return name
    folded = {fold(column): column for column in columns}
    if fold(name) in folded:
        return folded[fold(name)]
    nearest = difflib.get_close_matches(fold(name), folded, 1)
    hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"it has {listing(columns)}."
    raise InputError(f"{table} has no column {name!r}; {hint}")


def listing(names: Collection[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names]
    if len(shown) > most:
        shown[most - 2 : -2] = ["..."]
    return ", ".join(shown)


def kind_of(cells: Cells) -> str:
    """Number, date, category or text; mixed if only most cells are numbers; empty or opaque."""
    if is_opaque(cells):
        return "opaque"
    if _is_numeric(cells) and cells.null_count < len(cells):
        return "number"
    sample = words(cells.take(spread(len(cells)))).drop_null()
    if len(sample) < 20:  # a column that is mostly empty
        sample = words(cells).drop_null()
    if not len(sample):
        return "empty"
    if pa.types.is_dictionary(cells.type):
        return "category"
    values, numbers = _values(sample).drop_null(), 0
    for mark in MARKS:
        numbers = max(numbers, pc.count(parse_numbers(values, mark)).as_py())
        if _nearly_all(numbers, values):
            return "number"
    if numbers > len(values) / 2:
        return "mixed"
    if _nearly_all(len(values.filter(matches(values, DATE))), values):
        return "date"
    # Three words, or a stretch of a script that is written without spaces.
    prose = pc.match_substring_regex(sample, r"\S\s+\S+\s+\S|[\p{Han}\p{Hiragana}\p{Thai}]{5}")
    varied = len(pc.unique(sample)) > min(len(sample) / 2, 200)
    return "text" if varied and pc.mean(prose).as_py() > 0.5 else "category"


def _nearly_all(count: int, values: Cells) -> bool:
    """A few other cells are slips to point out, not a sign that the column holds categories."""
    others = len(values) - count
    return count > others and others <= max(2, len(values) / 20)


def _is_numeric(cells: Cells) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(test(cells.type) for test in tests)


def _values(cells: Cells) -> Cells:
    """Strings, without the words that stand for a missing number or date."""
    strings = words(cells)
    return pc.if_else(matches(strings, NO_VALUE), None, strings)


@dataclass(frozen=True)
class Sheet:
    """Rows of one of the user's tables, with what is needed to read them and to point at one."""

    name: str
    table: pa.Table
    rows: Indices  # counted from 1, below the header
    notation: Notation
    continued: bool = False  # earlier rows have been read, and their notation must hold

    def about(self, key: str) -> str:
        """What the file's reader found out: the "delimiter", the "decimal" mark or a "note"."""
        return (self.table.schema.metadata or {}).get(key.encode(), b"").decode()

    def cells(self, column: str) -> Cells:
        return self.table[find_column(column, self._columns, self.name)]

    @cached_property
    def _columns(self) -> Collection[str]:
        return dict.fromkeys(self.table.column_names)

    def typed(self, column: str, kind: str) -> Cells:
        cells = self.cells(column)
        if kind == "number":
            return self._numbers(column, cells)
        return self._dates(column, cells) if kind == "date" else words(cells)

    def _numbers(self, column: str, cells: Cells) -> Cells:
        if _is_numeric(cells) or pa.types.is_boolean(cells.type) or self._usual_mark == ".":
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return cells.cast(pa.float64(), safe=False)
        strings = _values(cells)
        mark = self.notation.decimal or evident_mark(strings[:200]) or self._usual_mark
        mark = mark or evident_mark(strings)
        return self._parse(column, strings, "number", parse_numbers, mark, MARKS, "`decimal`")

    def _dates(self, column: str, cells: Cells) -> Cells:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return cells.cast(TIMESTAMP, safe=False)
        with suppress(pa.ArrowInvalid):
            return words(cells).cast(TIMESTAMP)
        strings = _values(cells)
        order = self.notation.date_order or evident_order(pc.unique(strings))
        return self._parse(column, strings, "date", parse_dates, order, ORDERS, "`date_order`")

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark of the table at large, if it has one."""
        if self.about("delimiter") or self.notation.decimal:
            return self.notation.decimal or self.about("decimal") or None
        head = [cells[:100].to_pylist() for cells in string_columns(self.table).values()]
        return usual_mark(chain(*head), ",")

    def _parse(
        self,
        column: str,
        strings: Cells,
        kind: str,
        parse: Callable[[Cells, str], Cells],
        choice: str | None,
        choices: Sequence[str],
        flag: str,
    ) -> Cells:
        """Without a choice, the cells must mean the same under both. None may be left unread."""
        seen = self.notation.seen.get(column)
        if choice := (seen or choice) if self.continued else (choice or seen):
            self.notation.seen[column] = choice
        values = parse(strings, choice or choices[0])
        if not choice:
            self.refuse(
                pc.not_equal(values, parse(strings, choices[1])),
                column,
                f"which can be read in two ways; pass {flag} {choices[0]!r} or {choices[1]!r}.",
            )
        unread = pc.and_(strings.is_valid(), values.is_null())
        remedy = "correct or empty the cell, or train with the column in `categories` or `drop`"
        if pc.any(unread).as_py() and any(
            pc.count(parse(strings.filter(unread), each)).as_py() for each in choices
        ):
            remedy = f"write them all alike, or check {flag}"
        self.refuse(unread, column, f"which is not a {kind} like the others; {remedy}.")
        return values

    def refuse(self, faulty: Cells, column: str, complaint: str) -> None:
        if (first := pc.index(faulty, True).as_py()) >= 0:
            cell = str(self.cells(column)[first])[:40]
            raise InputError(
                f"Row {self.rows[first]} of {self.name} has {cell!r} under {column!r}, {complaint}"
            )


def typed_frame(sheets: Sequence[Sheet], kinds: Mapping[str, str]) -> pd.DataFrame:
    """The sheets' rows as floats, timestamps, categoricals and strings."""

    def column(name: str) -> Any:
        cells = joined([sheet.typed(name, kinds[name]) for sheet in sheets])
        match kinds[name]:
            case "category":
                return levels(cells)
            case "text":
                return pd.array(pc.utf8_normalize(cells.fill_null(""), "NFC"), dtype="str")
            case "date":
                return cells.to_numpy()
        values = np.concatenate(cells.chunks)
        values[np.isinf(values)] = np.nan
        values += 0.0  # -0.0 becomes 0.0, so that equal rows have equal bytes
        return values

    rows = sum(len(sheet.rows) for sheet in sheets)
    columns = in_threads(column, kinds) if rows > THREADED_ROWS else map(column, kinds)
    return pd.DataFrame(dict(zip(kinds, columns, strict=True)), index=range(rows), copy=False)
