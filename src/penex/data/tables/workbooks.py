"""Excel and OpenDocument workbooks, parsed by calamine."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from penex.data.limits import check_limits
from penex.data.names import find_name, fold, listing
from penex.data.tables.cells import as_cells, chunk_rows
from penex.data.tables.layout import HEAD_ROWS, Layout, find_header
from penex.errors import InputError


def read_workbook(path: Path, layout: Layout) -> Iterator[pa.Table]:
    sheet, note = _choose_sheet(path, layout)
    rows = (row for row in sheet.iter_rows(empty_as_none=True) if row)
    if not (head := list(islice(rows, HEAD_ROWS))):
        return
    names, start, about = find_header(
        [list(map(_as_shown, row)) for row in head], layout, path.name
    )
    check_limits(path.name, columns=len(names))
    about["notes"] = f"{note}\n{about.get('notes', '')}".strip()
    rest = chain(head[start:], rows)
    while piece := list(islice(rest, chunk_rows(len(names)))):
        columns = islice(zip(*piece, strict=True), len(names))
        yield pa.table(list(map(_column, columns)), names=names, metadata=about)


def _choose_sheet(path: Path, layout: Layout) -> tuple[Any, str]:
    """The sheet that is named, or that has the named columns, or the most rows; and a note."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(
                entry.file_size
                for entry in archive.infolist()
                if entry.filename.endswith((".xml", ".bin"))
            )
            check_limits(path.name, **{"bytes of unpacked sheets": size})
    with CalamineWorkbook.from_path(path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if layout.sheet is not None:
            names = [find_name(str(layout.sheet), book.sheet_names, path.name, "sheet")]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height] or sheets
    fitting = [sheet for sheet in sheets if _has_columns(sheet, layout)] or sheets
    others = listing([sheet.name for sheet in fitting])
    if layout.trained and len(fitting) > 1:
        raise InputError(f"{path.name} has the sheets {others}; choose one with `sheet`.")
    sheet = max(fitting, key=lambda each: min(each.height, HEAD_ROWS))
    choice = f", of {others}; `sheet` chooses another" if len(fitting) > 1 else ""
    return sheet, f"Read the sheet {sheet.name!r}{choice}." if len(sheets) > 1 else ""


def _has_columns(sheet: Any, layout: Layout) -> bool:
    wanted = set(map(fold, layout.trained.get("columns", layout.named)))
    rows = (wanted & {fold(_as_shown(c)) for c in row} for row in sheet.to_python(nrows=HEAD_ROWS))
    return any(found == wanted if layout.trained else found for found in rows)


def _as_shown(cell: Any) -> Any:
    """calamine gives whole numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _column(cells: Sequence[Any]) -> pa.Array:
    types = set(map(type, cells)) - {type(None)}
    if types == {date, datetime}:  # calamine gives midnight as a date
        return as_cells([datetime(c.year, c.month, c.day) if type(c) is date else c for c in cells])
    if len(types) > 1:
        return as_cells([None if cell is None else str(_as_shown(cell)) for cell in cells])
    column = as_cells(cells)
    with suppress(pa.ArrowInvalid):  # or a long identifier would be written with an exponent
        return column.cast(pa.int64()) if types == {float} else column
    return column
