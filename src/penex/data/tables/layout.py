"""Rows of cells as text files and spreadsheets hold them: is there a header, and where?"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, zip_longest
from statistics import median_high, mode
from typing import Any, NamedTuple

from penex.data.names import fold
from penex.errors import InputError

HEAD_ROWS = 100  # searched for the header
FIGURES = re.compile(r"\W*\d[\d\Wet]*")  # a number, an amount or a date
MISSING = re.compile(r"(?i)|n/?a|nan|null|-?inf|#.*|\W")
Row = Sequence[Any]


@dataclass(frozen=True)
class Layout:
    """What is known about a table before it is read."""

    header: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    named: Collection[str] = ()  # columns that a header would probably have
    verbatim: Collection[str] | None = ()  # columns to keep as written; None for all
    trained: Mapping[str, Any] = field(default_factory=dict)  # the schema, if this is new data


class Header(NamedTuple):
    names: list[str]
    start: int  # the position of the first row of data
    about: dict[str, str]  # for `Sheet.about`


def find_header(head: Sequence[Row], layout: Layout, name: str) -> Header:
    """From a table's first rows. Without a header, the columns are numbered from 1."""
    place = _first_full_row(head)
    if layout.header is not False:
        for position in place, place - 1:  # a header that lacks a name may be too short to be full
            row, below = head[position], head[position + 1 :]
            short = position >= 0 and _has_row_names(row, below)
            row = [None, *row] if short else row
            if (short or position == place) and _is_header(row, below, layout, name):
                return Header(column_names(row), position + 1, {})
    width = mode(map(len, head[place:]))
    start = next((n for n in range(place) if len(head[n]) == width and _filled(head[n]) > 1), place)
    width = max(n for row in head[start:] for n, c in enumerate([0, *row]) if not is_blank(c))
    names = numbered_columns(width or 1, layout.trained, name)
    note = (
        f"{name} has no header, so its columns are called 1 to {width}; if it has, pass `header`."
    )
    about = {"layout": "numbered", "target": names[-1], "notes": note}
    return Header(names, start, {} if layout.trained else about)


def numbered_columns(width: int, trained: Mapping[str, Any], name: str) -> list[str]:
    """New data has the columns that the training data had, with or without the target."""
    if not trained:
        return [str(number + 1) for number in range(width)]
    every = trained.get("positions", [])
    inputs = [column for column in every if column != trained["target"]]
    for names in every, inputs, list(trained["columns"]):
        if len(names) == width:
            return names
    raise InputError(
        f"{name} has {width} columns and the model takes {len(inputs or names)}; "
        "give it those of the training data, in their order."
    )


def array_columns(width: int, trained: Mapping[str, Any]) -> list[str]:
    """For a new array. A model that was trained on one names its columns from 0."""
    numbers = [str(number) for number in range(width)]
    if "positions" not in trained and set(trained["columns"]) <= set(numbers):
        return numbers
    return numbered_columns(width, trained, "The new data")


def column_names(header: Iterable[Any]) -> list[str]:
    """Tidy names, all different."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = f"unnamed {number}" if is_blank(cell) else " ".join(str(cell).split())
        while name in names:
            name += f" ({number})"
        names[name] = None
    return list(names)


def is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip()


def _filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _first_full_row(head: Sequence[Row]) -> int:
    """The first row that is about as full as most, unlike the titles and notes above it."""
    # The first cell does not count: above an index it is empty, and in a title it is not.
    counts = {
        place: _filled(row[1:]) for place, row in enumerate(head) if not all(map(is_blank, row))
    }
    usual = median_high(list(counts.values())[len(counts) // 2 :] or [0])
    return next((place for place, count in counts.items() if count >= 0.75 * usual), 0)


def _has_row_names(header: Row, below: Sequence[Row]) -> bool:
    """As R writes tables: each row begins with its name, and the header has no cell for it."""
    longer = [row for row in below if len(row) == len(header) + 1 and not is_blank(row[-1])]
    return len(longer) > len(below) / 2 and len({row[0] for row in below}) == len(below)


def _is_header(row: Row, below: Sequence[Row], layout: Layout, name: str) -> bool:
    """A header has words above numbers, and does not repeat the categories below it."""
    if layout.header or (layout.trained and "positions" not in layout.trained):
        return True
    cells = ["" if is_blank(cell) else fold(cell) for cell in row]
    positions = [str(number) for number in range(len(row) + 1)]
    counting = positions[:-2], positions[:-1], positions[1:]  # as pandas names an array's columns
    if len(row) > 2 and list(filter(None, cells)) in counting:
        return True
    named = set(map(fold, layout.named))
    has_named = bool(named & set(cells) - set(positions))
    if has_named and not any(map(FIGURES.fullmatch, cells)):
        return True
    figures, repeats = _likeness(cells, below)
    if layout.trained:  # the training data had no header
        return bool(figures) and not any(figures)
    if not figures:
        return has_named or sum(repeats) <= len(repeats) / 2
    if all(figures) and (all(repeats) if has_named else any(repeats) or not repeats):
        return has_named and not repeats
    if any(figures) and named & set(positions) and not has_named:
        raise InputError(
            f"The first row of {name} may be names or data; pass `header` or `header=False`."
        )
    return True


def _likeness(cells: list[str], below: Sequence[Row]) -> tuple[list[bool], list[bool]]:
    """Whether each cell above numbers is a number, and each above categories is one of them."""
    figures, repeats = [], []
    for cell, column in zip(cells, zip_longest(*below, fillvalue=""), strict=False):
        known = [str(each).strip().lower() for each in column if each is not None]
        known = list(filterfalse(MISSING.fullmatch, known))
        if MISSING.fullmatch(cell) or not known:
            continue
        if len(list(filter(FIGURES.fullmatch, known))) > 0.9 * len(known):
            figures.append(bool(FIGURES.fullmatch(cell)))
        elif len(set(known)) <= len(known) / 2:
            repeats.append(cell in map(fold, set(known)))
    return figures, repeats
