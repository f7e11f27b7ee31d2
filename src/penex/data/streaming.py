"""New, unlabelled data: read piece by piece, and typed as the training data was."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from penex.data.arrays import Array, as_array, as_frame, read_npz
from penex.data.dataset import BATCH_FILES, Batch
from penex.data.files import existing, printable, visible_files
from penex.data.folders import may_be, read_files
from penex.data.names import listing
from penex.data.tables.layout import Layout, array_columns
from penex.data.tables.notation import Notation
from penex.data.tables.parquet import is_parquet_folder
from penex.data.tables.streaming import is_table_of_texts, stream_table
from penex.errors import InputError

SOURCES = {
    "table": "a table",
    "images": "an image, a folder of images, a table of their names or an array",
    "text": "a table with a column of text, text files or a list of texts",
}
# A file that is missing, and not a text to classify.
PATH = re.compile(r"(?i)(?!\w+://)(\S*/\S*|.*\.([ct]sv|txt|xlsx?|ods|parquet|jsonl?|npz|gz))")


def stream(
    source: Any,
    schema: Mapping[str, Any],
    *,
    id: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    images: str | os.PathLike[str] | None = None,
) -> Iterator[Batch]:
    """One input for each row or file of `source`, in its order and in bounded memory."""
    kind, columns = schema["kind"], schema["columns"]
    verbatim = [c for c, each in columns.items() if each in ("category", "text", "image")]
    verbatim += [id] if id else []  # or 007 would become 7
    layout = Layout(header, sheet, decimal, columns, verbatim, schema)
    notation = Notation.from_schema(schema, decimal, date_order)
    notes: list[str] = []

    if kind == "text" and isinstance(source, str) and not _is_path(source):
        source = [source]
    if isinstance(source, str | os.PathLike):
        source = existing(source)
        if _is_files(source, layout):
            _refuse_id(id)
            return _files(source, schema)
        if source.suffix.lower() == ".npz":
            name, pairs = source.name, read_npz(source, notes)
            part, (source, _) = pairs.popitem()
            notes += [f"Of the parts of {name}, only the {part} part is read."] * bool(pairs)
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        source = pd.DataFrame(source, dtype=object)
    elif isinstance(source, Mapping) or (kind == "table" and isinstance(source, pd.Series)):
        raise InputError("Give the rows as a DataFrame or a list of dicts, even if there is one.")
    if not isinstance(source, Path | pd.DataFrame):
        array = as_array(source)
        if kind == "images" and array.ndim > 2:
            _refuse_id(id)
            return _with_notes(_images(array, schema), notes)
        source = pd.DataFrame(array) if array.ndim == 2 else as_frame(array)
    if isinstance(source, pd.DataFrame) and kind == "table":
        source = _named(source, schema)
    batches = stream_table(source, layout, notation, id, existing(images) if images else None)
    return _with_notes(batches, notes)


def _is_path(source: str) -> bool:
    return os.path.exists(source) or bool(PATH.fullmatch(source))  # noqa: PTH110 - never raises


def _is_files(source: Path, layout: Layout) -> bool:
    """Whether it is an image, a document or a folder of those, rather than a table."""
    if source.is_dir():
        return not is_parquet_folder(source)
    kind = layout.trained["kind"]
    if kind == "text" and source.suffix.lower() == ".txt":
        return not is_table_of_texts(source, layout)
    return may_be(source.name, kind)


def _refuse_id(id: str | None) -> None:
    if id:
        raise InputError("`id` names a column, and this data is not a table; leave it out.")


def _with_notes(batches: Iterator[Batch], notes: list[str]) -> Iterator[Batch]:
    return (replace(batch, notes=notes + batch.notes) for batch in batches)


def _named(frame: pd.DataFrame, schema: Mapping[str, Any]) -> pd.DataFrame:
    """Columns without names of their own are matched by position."""
    if list(frame.columns) != list(range(frame.shape[1])):
        return frame
    return frame.set_axis(array_columns(frame.shape[1], schema), axis=1)


def _images(array: Array, schema: Mapping[str, Any]) -> Iterator[Batch]:
    from penex.data.images import ImageArray, from_array

    if array.ndim == 3 and array.shape[2] in (1, 3, 4):
        raise InputError(f"An array of shape {array.shape} is one image; put it in a list.")
    images, _ = from_array(array, tuple(schema.get("pixel_range", (0.0, 255.0))))
    starts = range(0, len(images), BATCH_FILES)
    return (Batch(ImageArray(images.pixels[start : start + BATCH_FILES])) for start in starts)


def _files(source: Path, schema: Mapping[str, Any]) -> Iterator[Batch]:
    kind = schema["kind"]
    folder = source if source.is_dir() else source.parent
    found = list(visible_files(source)) if source.is_dir() else [source.name]
    names = [name for name in found if may_be(name, kind)]
    if not names:
        raise InputError(f"{source} has nothing that this model reads; give it {SOURCES[kind]}.")
    notes = []
    if others := [printable(name) for name in found if not may_be(name, kind)]:
        notes.append(f"Files skipped for not being {kind}: {len(others):,} ({listing(others, 5)}).")
    if kind == "text" and schema.get("target") and not source.is_dir():
        column = next(iter(schema["columns"]))
        notes.append(
            f"{source.name} is read as one document; for a prediction on each line, "
            f"put the line {column!r} above them."
        )
    for start in range(0, len(names), BATCH_FILES):
        batch = names[start : start + BATCH_FILES]
        inputs, faults = read_files([str(folder / name) for name in batch], kind, schema)
        batch = list(map(printable, batch))
        skipped = {row: f"{batch[row]} ({fault})" for row, fault in faults.items()}
        yield Batch(inputs, batch, skipped, notes)
