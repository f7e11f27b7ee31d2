"""Reading a table's cells as numbers, dates, times, categories or text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.dataset import Indices, Quotation
from penex.data.names import find_name, listing
from penex.data.tables import dates, numbers
from penex.data.tables.cells import Cells, is_numeric, joined, string_columns, values, words
from penex.data.tables.notation import Notation
from penex.data.tables.spellings import levels
from penex.data.threads import in_threads
from penex.errors import InputError

THREADED_ROWS = 100_000


@dataclass(frozen=True)
class Sheet:
    """Rows of one of the user's tables, with what is needed to read them and to point at one."""

    name: str
    table: pa.Table
    rows: Indices  # counted from 1, below the header
    notation: Notation
    path: Path | None = None
    continued: bool = False  # earlier rows have been read, and their notation must hold
    to_predict: bool = False
    remarks: dict[str, str] = field(default_factory=dict)  # column: a note on how it was read

    def about(self, key: str) -> str:
        """What the reader found out: "separator", "decimal", "notes", "target" or "layout"."""
        return (self.table.schema.metadata or {}).get(key.encode(), b"").decode()

    def notes(self, columns: Collection[str]) -> list[str]:
        remarks = (self.remarks[column] for column in columns if column in self.remarks)
        return [*self.about("notes").splitlines(), *remarks]

    def cells(self, column: str) -> Cells:
        return self.table[find_name(column, self._columns, self.name)]

    @cached_property
    def _columns(self) -> Collection[str]:
        return dict.fromkeys(self.table.column_names)

    def typed(self, column: str, kind: str) -> Cells:
        read = {"number": self._numbers, "date": self._dates, "time": self._times}.get(kind)
        return read(column, self.cells(column)) if read else words(self.cells(column))

    def _numbers(self, column: str, cells: Cells) -> Cells:
        notation, typed = self.notation, is_numeric(cells) or pa.types.is_boolean(cells.type)
        if notation.units.get(column) != "%" and (typed or self._usual_mark(column) == "."):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                floats = cells.cast(pa.float64(), safe=False)
                notation.units.setdefault(column, "")
                return floats
        strings = values(cells)
        mark = notation.decimal or numbers.evident_mark(strings[:200]) or self._usual_mark(column)
        mark = mark or numbers.evident_mark(strings)
        unit = self._unit(column, strings) if notation.version > 1 else numbers.any_unit(strings)
        parse = partial(numbers.parse_numbers, unit=unit)
        floats = self._settled(column, strings, parse, mark, numbers.MARKS, "decimal")
        what = f"a number in {unit!r}" if unit else "a plain number"
        return self._checked(column, strings, floats, what)

    def _unit(self, column: str, strings: Cells) -> str:
        """The unit of training. Only a currency sign may appear where there was none."""
        found = numbers.usual_unit(strings)
        unit = self.notation.units.setdefault(column, found)
        return found if not unit and numbers.is_currency(found) else unit

    def _dates(self, column: str, cells: Cells) -> Cells:
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return cells.cast(dates.TIMESTAMP, safe=False)
        with suppress(pa.ArrowInvalid):
            return words(cells).cast(dates.TIMESTAMP)
        strings, notation = values(cells), self.notation
        if notation.version > 1 and column not in notation.last_years:
            self._find_century(column, pc.unique(strings))
        order = notation.date_order or dates.evident_order(pc.unique(strings))
        parse = partial(dates.parse_dates, last_year=notation.last_years.get(column))
        days = self._settled(column, strings, parse, order, dates.ORDERS, "date_order")
        return self._checked(column, strings, days, "a date")

    def _find_century(self, column: str, strings: Cells) -> None:
        if years := dates.short_years(strings, date.today().year):
            self.notation.last_years[column] = sum(years) // 2 + 50  # room on both sides
            span = " to ".join(map(str, dict.fromkeys(years)))
            self.remarks[column] = f"The two-digit years under {column!r} are read as {span}."

    def _times(self, column: str, cells: Cells) -> Cells:
        if pa.types.is_duration(cells.type):
            return pa.array(cells.to_pandas().dt.total_seconds())
        strings = values(cells)
        return self._checked(column, strings, dates.parse_times(strings), "a time")

    def _usual_mark(self, column: str) -> str | None:
        """The decimal mark of the file at large. Strings in memory follow the training data."""
        if self.notation.decimal or self.about("separator"):
            return self.notation.decimal or self.about("decimal") or None
        return self.notation.seen.get(column) or self._mark_of_strings

    @cached_property
    def _mark_of_strings(self) -> str | None:
        head = [cells[:100].to_pylist() for cells in string_columns(self.table).values()]
        return numbers.usual_mark(chain(*head), ",")

    def _settled(
        self,
        column: str,
        strings: Cells,
        parse: Callable[[Cells, str], Cells],
        choice: str | None,
        choices: Sequence[str],
        option: str,
    ) -> Cells:
        """Parsed by one of two `choices`. Without a choice, both must give the same."""
        seen = self.notation.seen.get(column)
        if choice := (seen or choice) if self.continued else (choice or seen):
            self.notation.seen[column] = choice
        one, other = choices if choice != choices[1] else choices[::-1]
        parsed = parse(strings, one)
        if not choice:
            advice = f"which can be read in two ways; pass `{option}` {one!r} or {other!r}."
            self.refuse(pc.not_equal(parsed, parse(strings, other)), column, advice)
        if parsed.null_count > strings.null_count:
            unlike = parse(pc.if_else(parsed.is_null(), strings, None), other).is_valid()
            if not self._forgives(pc.sum(unlike).as_py()):
                advice = f"unlike the others; write all alike, or check `{option}`."
                self.refuse(unlike, column, advice)
        return parsed

    def _checked(self, column: str, strings: Cells, parsed: Cells, what: str) -> Cells:
        """A few cells that could not be read are missing, and are named. Many are refused."""
        count, read = parsed.null_count - strings.null_count, len(parsed) - parsed.null_count
        if count:
            unread = pc.and_(strings.is_valid(), parsed.is_null())
            if (count >= read or count > max(2, read / 10)) and not self._forgives(count):
                remedy = "write it so, or train with the column in `categories` or `drop`"
                self.refuse(unread, column, f"which is not {what}; {remedy}.")
            self.remarks[column] = Quotation(
                f"Cells of {self.name} under {column!r} that are not {what} count as missing: "
                f"{count:,} ({listing(pc.unique(strings.filter(unread))[:3].to_pylist())}), "
                f"the first in row {self.rows[pc.index(unread, True).as_py()]}."
            )
        return parsed

    def _forgives(self, bad_cells: int) -> bool:
        """One bad cell in a column does not cost the other rows their predictions."""
        return self.to_predict and bad_cells == 1 < len(self.rows)

    def refuse(self, faulty: Cells, column: str, complaint: str) -> None:
        if (first := pc.index(faulty, True).as_py()) >= 0:
            cell = str(self.cells(column)[first])[:40]
            raise InputError(
                f"Row {self.rows[first]} of {self.name} has {cell!r} under {column!r}, {complaint}"
            )


def typed_frame(sheets: Sequence[Sheet], kinds: Mapping[str, str]) -> pd.DataFrame:
    """The sheets' rows as floats (times in seconds), timestamps, categoricals and strings."""

    def column(name: str) -> Any:
        cells = joined([sheet.typed(name, kinds[name]) for sheet in sheets])
        match kinds[name]:
            case "category":
                return levels(cells)
            case "text":
                return pd.array(pc.utf8_normalize(cells.fill_null(""), "NFC"), dtype="str")
            case "date":
                return cells.to_numpy()
        floats = np.concatenate([np.empty(0), *cells.chunks])
        floats[np.isinf(floats)] = np.nan
        floats += 0.0  # -0.0 becomes 0.0, so that equal rows have equal bytes
        return floats

    rows = sum(len(sheet.rows) for sheet in sheets)
    columns = in_threads(column, kinds) if rows > THREADED_ROWS else map(column, kinds)
    return pd.DataFrame(dict(zip(kinds, columns, strict=True)), index=range(rows), copy=False)
