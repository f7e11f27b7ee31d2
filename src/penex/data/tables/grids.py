"""Rows of cells as CSV files and spreadsheets hold them: where the header is, and what it says."""

import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.tables.cells import filled, matches, string_columns, words

HEAD_ROWS = 100  # searched for the header
TOTAL = re.compile(r"(?i) *(grand )?(totals?|sum):? *")


def is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def header_position(head: Sequence[Sequence[Any]]) -> int:
    """The first row that is about as full as most, unlike the titles and notes above it."""
    # The first cell does not count: above an index it is empty, and in a title it is not.
    counts = {
        position: sum(not is_blank(cell) for cell in row[1:])
        for position, row in enumerate(head)
        if not all(map(is_blank, row))
    }
    usual = median_high(list(counts.values())[len(counts) // 2 :] or [0])
    return next((position for position, count in counts.items() if count >= 0.75 * usual), 0)


def column_names(header: Iterable[Any]) -> list[str]:
    """Tidy names, all different."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = f"unnamed {number}" if is_blank(cell) else " ".join(str(cell).split())
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def are_empty(table: pa.Table) -> NDArray[np.bool_]:
    """For each row, whether all its cells are."""
    return ~np.any([filled(cells) for cells in table.columns], axis=0)


def ends_in_total(table: pa.Table) -> bool:
    """Whether the last row, and no other, has a word such as "Total" in some column."""
    totals = (cells for cells in string_columns(table).values() if TOTAL.fullmatch(str(cells[-1])))
    return any(pc.sum(matches(words(cells), TOTAL.pattern)).as_py() == 1 for cells in totals)


def without_empty_end(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Empty rows between others keep their place, so that predictions line up with the sheet."""
    held: list[pa.Table] = []
    for table in tables:
        end = len(table)
        if end and all(is_blank(column[-1].as_py()) for column in table.columns):
            end = np.flatnonzero(~are_empty(table)).max(initial=-1) + 1
        if end:
            yield from (*held, table[:end])
            held = []
        if end < len(table):
            held.append(table[end:])
