"""New, unlabelled data: read piece by piece, and typed as the training data was."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.arrays import Array, as_array, as_frame, read_npz
from penex.data.files import existing, printable, visible_files
from penex.data.folders import kind_of_file, read_files
from penex.data.tables.columns import Sheet, find_column, kind_of, listing, typed_frame
from penex.data.tables.formats import chunks
from penex.data.tables.grids import are_empty, ends_in_total
from penex.data.tables.notation import Notation
from penex.errors import InputError

BATCH_FILES = 256
BATCH_ROWS = 50_000  # short rows grow a hundredfold, into features and probabilities
SOURCES = {
    "table": "a table",
    "images": "an image, a folder of images or an array of them",
    "text": "a table with a column of text, text files or a list of texts",
}
_NO_COLUMNS = "`id` names a column, and this data is not a table; leave it out."


@dataclass(frozen=True)
class Batch:
    """A stretch of new data, with one input for each of the user's rows or files."""

    inputs: Any  # of the same type as `Dataset.inputs`
    names: list[str] | None = None  # of a folder's files, or from a table's column of identifiers
    skipped: dict[int, str] = field(default_factory=dict)  # position: why it gets no prediction


def stream(
    source: Any,
    schema: Mapping[str, Any],
    *,
    id: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Iterator[Batch]:
    """One input for each row or file of `source`, in its order and in bounded memory."""
    verbatim = [column for column, kind in schema["columns"].items() if kind != "number"]
    verbatim += [id] if id else []  # or 007 would become 7
    notation = Notation(decimal, date_order, verbatim, dict(schema.get("notation", {})))
    kind = schema["kind"]
    if id and kind == "images":
        raise InputError(_NO_COLUMNS)
    if isinstance(source, str | os.PathLike):
        source = existing(source)
        if source.is_dir() or kind_of_file(source.name) == kind:
            if id:
                raise InputError(_NO_COLUMNS)
            return _files(source, schema)
        if source.suffix.lower() == ".npz":
            source, _ = [*read_npz(source).values()][-1]
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        source = pd.DataFrame(source)
    elif isinstance(source, Mapping) or (kind == "table" and isinstance(source, pd.Series)):
        raise InputError("Give the rows as a DataFrame or a list of dicts, even if there is one.")
    if not isinstance(source, Path | pd.DataFrame):
        array = as_array(source)
        if kind == "images" and array.ndim == 3 and array.shape[2] in (1, 3, 4):
            raise InputError(f"An array of shape {array.shape} is one image; put it in a list.")
        if kind == "images" and array.ndim > 2:
            return _images(array, schema)
        source = pd.DataFrame(array) if array.ndim == 2 else as_frame(array)
    if kind == "images":
        raise InputError(f"The model was trained on images; give it {SOURCES[kind]}.")
    if kind == "table" and isinstance(source, pd.DataFrame):
        source = _named(source, list(schema["columns"]))
    return _rows(source, schema, notation, id)


def _named(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Columns without names of their own are matched by position."""
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    if not numbered or set(columns) <= set(map(str, frame.columns)):
        return frame
    if frame.shape[1] != len(columns):
        raise InputError(
            f"The new data has {frame.shape[1]} columns and the model takes {len(columns)}; "
            f"give it {listing(columns)}."
        )
    return frame.set_axis(columns, axis=1)


def _rows(
    source: Path | pd.DataFrame, schema: Mapping[str, Any], notation: Notation, id: str | None
) -> Iterator[Batch]:
    name = source.name if isinstance(source, Path) else "the new data"
    kinds, start = schema["columns"], 1
    is_sheet = isinstance(source, Path) and schema["kind"] == "table"
    for table, following in pairwise(chain(chunks(source, notation), [None])):
        assert table is not None
        if start == 1:
            if schema["kind"] == "text":
                kinds = {_text_column(table, next(iter(kinds), "text"), name): "text"}
            header = dict.fromkeys(table.column_names)
            needed = {find_column(column, header, name) for column in [*kinds, id] if column}
        for column in needed - set(table.column_names):  # JSON records may omit a field
            table = table.append_column(column, pa.nulls(len(table)))
        total = is_sheet and following is None and len(table) > 2 and ends_in_total(table)
        if total:  # its word may stand in a column of numbers
            table = table.take([*range(len(table) - 1), None])
        sheet = Sheet(name, table, np.arange(start, start + len(table)), notation, start > 1)
        frame = typed_frame([sheet], kinds)
        inputs = frame if schema["kind"] == "table" else frame.iloc[:, 0].to_numpy(object)
        skipped = dict.fromkeys(_empty_rows(table, frame) if is_sheet else [], "the empty rows")
        if total:
            skipped[len(table) - 1] = "the last row, a total"
        ids = sheet.typed(id, "text").fill_null("").to_pylist() if id else None
        for first in range(0, len(inputs), BATCH_ROWS):
            part = slice(first, first + BATCH_ROWS)
            own = {
                row - first: why for row, why in skipped.items() if 0 <= row - first < BATCH_ROWS
            }
            yield Batch(inputs[part], ids and ids[part], own)
        start += len(table)


def _empty_rows(table: pa.Table, inputs: pd.DataFrame) -> list[int]:
    """With only one column, an empty row is an input that is missing."""
    rows = np.flatnonzero(inputs.iloc[:, 0].isna())  # few, which spares a look at every cell
    return rows[are_empty(table.take(rows))].tolist() if table.num_columns > 1 else []


def _text_column(table: pa.Table, trained: str, name: str) -> str:
    """The column of the same name, or else the only one that can be meant."""
    try:
        return find_column(trained, table.column_names, name)
    except InputError:
        texts = [c for c in table.column_names if c == "text" or kind_of(table[c]) == "text"]
        if len(texts) != 1 or len(texts[0].split()) > 2:  # a sentence is data, not a header
            raise
        return texts[0]


def _images(array: Array, schema: Mapping[str, Any]) -> Iterator[Batch]:
    from penex.data.images import ImageArray, from_array

    images, _ = from_array(array, tuple(schema.get("pixel_range", ())))
    for start in range(0, len(images), BATCH_FILES):
        yield Batch(ImageArray(images.pixels[start : start + BATCH_FILES]))


def _files(source: Path, schema: Mapping[str, Any]) -> Iterator[Batch]:
    kind = schema["kind"]
    folder = source if source.is_dir() else source.parent
    found = visible_files(source) if source.is_dir() else [source.name]
    names = [name for name in found if kind_of_file(name) == kind]
    if not names:
        raise InputError(f"{source} has nothing that this model reads; give it {SOURCES[kind]}.")
    for start in range(0, len(names), BATCH_FILES):
        batch = names[start : start + BATCH_FILES]
        inputs, faults = read_files([str(folder / name) for name in batch], kind)
        batch = list(map(printable, batch))
        yield Batch(
            inputs, batch, {row: f"{batch[row]} ({fault})" for row, fault in faults.items()}
        )
