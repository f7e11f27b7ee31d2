"""Rows that are not data: empty ones, and totals."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.tables.cells import filled, matches, string_columns, words
from penex.data.tables.layout import is_blank

TOTAL = r"(?i)(grand )?(totals?|sum):?"


def are_empty(table: pa.Table) -> NDArray[np.bool_]:
    """For each row, whether all its cells are."""
    return ~np.any([filled(cells) for cells in table.columns], axis=0)


def total_words(table: pa.Table) -> list[str]:
    """The columns in which the last row, and no other, has a word such as "Total"."""
    return [
        name
        for name, cells in string_columns(table).items()
        if re.fullmatch(TOTAL, str(cells[-1]).strip())
        and pc.sum(matches(words(cells), TOTAL)).as_py() == 1
    ]


def without_empty_end(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Empty rows between others keep their place, so that predictions line up with the sheet."""
    held: list[pa.Table] = []
    for table in tables:
        end = len(table)
        if end and all(is_blank(column[-1].as_py()) for column in table.columns):
            end = int(np.flatnonzero(~are_empty(table)).max(initial=-1)) + 1
        if end:
            yield from (*held, table[:end])
            held = []
        if end < len(table):
            held.append(table[end:])
