"""The rows of a new table, piece by piece."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.dataset import BATCH_FILES, Batch
from penex.data.files import open_text, reading
from penex.data.names import find_name, find_names, fold
from penex.data.tables.cells import words
from penex.data.tables.formats import chunks
from penex.data.tables.kinds import kind_of
from penex.data.tables.layout import Layout
from penex.data.tables.notation import Notation
from penex.data.tables.pictures import Finder, image_column
from penex.data.tables.rows import are_empty, total_words
from penex.data.tables.sheets import Sheet, typed_frame
from penex.errors import InputError

BATCH_ROWS = 50_000  # short rows grow a hundredfold, into features and probabilities


def stream_table(
    source: Path | pd.DataFrame,
    layout: Layout,
    notation: Notation,
    id: str | None,
    images: Path | None,
) -> Iterator[Batch]:
    path = source if isinstance(source, Path) else None
    name, schema = path.name if path else "the new data", layout.trained
    finder, start, sums = Finder(path, images), 1, dict[str, float]()
    for table, following in pairwise(chain(chunks(source, layout), [None])):
        assert table is not None
        sheet = Sheet(name, table, np.arange(start, start + len(table)), notation, path, start > 1)
        if start == 1:
            kinds = _kinds(sheet, layout, finder)
            header = dict.fromkeys(table.column_names)
            needed = find_names([c for c in [*kinds, id] if c], header, name)
        for column in set(needed.values()) - set(table.column_names):  # JSON may omit a field
            table = table.append_column(column, pa.nulls(len(table)))
        start += len(table)

        is_sheet = path and schema["kind"] == "table"
        at_end = is_sheet and following is None and start > 3
        marked = set(total_words(table)) if at_end else set()
        total = any(needed[c] in marked for c, kind in kinds.items() if kind != "category")
        if total:  # its word stands among numbers or dates
            table = table.take([*range(len(table) - 1), None])
        sheet = replace(sheet, table=table, to_predict=True)
        ids = sheet.typed(id, "text").fill_null("").to_pylist() if id else None
        if schema["kind"] == "images":
            yield from _images(sheet, next(iter(kinds)), finder, schema, ids)
            continue
        frame = typed_frame([sheet], kinds)
        skipped = dict.fromkeys(_empty_rows(table, frame) if is_sheet else [], "the empty rows")
        if is_sheet and (following is not None or marked):
            for column in (c for c, kind in kinds.items() if kind == "number"):
                numbers = frame[column].to_numpy()
                sums[column] = sums.get(column, 0) + numbers.sum(where=~np.isnan(numbers))
        if total or (marked and _adds_up(frame.iloc[-1], sums)):
            skipped[len(table) - 1] = "the last row, a total"
        inputs = frame if schema["kind"] == "table" else frame.iloc[:, 0].to_numpy(object)
        for first in range(0, len(inputs), BATCH_ROWS):
            part = slice(first, first + BATCH_ROWS)
            own = {n - first: why for n, why in skipped.items() if first <= n < part.stop}
            yield Batch(inputs[part], ids and ids[part], own, sheet.notes(kinds))


def is_table_of_texts(path: Path, layout: Layout) -> bool:
    """Whether a .txt file has a text on each line, as opposed to being one document."""
    if layout.header is not None or "layout" in layout.trained:
        return True
    with reading(path), open_text(path) as file:
        head = [line for line in file.read(1 << 16).split("\n")[:-1] or [""] if line.strip()]
    first = {fold(cell) for cell in re.split(r"[\t;,|]", "".join(head[:1]).replace('"', ""))}
    names = set(map(fold, layout.trained["columns"] or ["text"]))
    tabs = {line.strip().count("\t") for line in head}
    return bool(first & names) or (len(head) > 1 and len(tabs) == 1 and tabs != {0})


def _kinds(sheet: Sheet, layout: Layout, finder: Finder) -> Mapping[str, str]:
    """The columns to read. That of texts or images may have another name, if it is evident."""
    kind, trained, table = layout.trained["kind"], layout.trained["columns"], sheet.table
    if kind == "table":
        return trained
    with suppress(InputError):
        return {find_name(next(iter(trained), kind), table.column_names, ""): kind}
    if kind == "images":
        if column := image_column(sheet, table.column_names, finder, told=False):
            return {column: kind}
        raise InputError(f"The model was trained on images, and {sheet.name} names none.")
    texts = [c for c in table.column_names if c == "text" or kind_of(table[c]) == "text"]
    evident = len(texts) == 1 and len(texts[0].split()) <= 2  # a sentence is data, not a header
    return {texts[0] if evident else next(iter(trained), kind): kind}


def _empty_rows(table: pa.Table, inputs: pd.DataFrame) -> list[int]:
    """With only one column, an empty row is an input that is missing."""
    first = inputs.iloc[:, 0]
    rows = np.flatnonzero(first == "" if first.dtype == "str" else first.isna())  # few are
    return rows[are_empty(table.take(rows))].tolist() if table.num_columns > 1 else []


def _adds_up(last: pd.Series, sums: dict[str, float]) -> bool:
    """Whether most of the last row's numbers total those above, and so are half the `sums`."""
    given = [column for column in sums if pd.notna(last[column])]
    halves = [last[c] != 0 and np.isclose(2 * last[c], sums[c], rtol=1e-3) for c in given]
    return bool(sums) and 2 * sum(halves) >= len(given)


def _images(
    sheet: Sheet, column: str, finder: Finder, schema: Mapping[str, object], ids: list[str] | None
) -> Iterator[Batch]:
    from penex.data.images import ImageFiles

    paths, names = finder.paths(sheet, column), words(sheet.cells(column)).fill_null("").to_pylist()
    for start in range(0, len(paths), BATCH_FILES):
        part = slice(start, start + BATCH_FILES)
        images, faults = ImageFiles.probe(paths[part], schema)
        skipped = {row: f"{names[start + row]} ({fault})" for row, fault in faults.items()}
        yield Batch(images, (ids or names)[part], skipped, sheet.notes(()))
