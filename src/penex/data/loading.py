"""Labelled data from any source."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penex.data import arrays
from penex.data.dataset import Dataset
from penex.data.files import existing, printable
from penex.data.folders import from_folder
from penex.data.labels import label_values
from penex.data.tables.cells import as_cells
from penex.data.tables.formats import read_table
from penex.data.tables.layout import Layout
from penex.data.tables.loading import from_sheets
from penex.data.tables.notation import SCHEMA_VERSION, Notation
from penex.data.tables.parquet import is_parquet_folder
from penex.data.tables.roles import TARGET_NAMES, Roles
from penex.data.tables.sheets import Sheet
from penex.errors import InputError


def load(
    source: Any = None,
    *,
    target: Any = None,
    text: str | None = None,
    split: str | None = None,
    test: Any = None,
    groups: str | None = None,
    id: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    categories: Sequence[str] = (),
    decimal: str | None = None,
    date_order: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    images: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read labelled data, or raise an `InputError` that says what to change.

    `source` is a table file, an .npz file, a folder of class folders, a DataFrame, an array or
    a list of texts; without one, it is scikit-learn's digits. `target` names the column of
    labels, or holds the labels of data in memory. `test` is a second file, folder or DataFrame.
    `text`, `split`, `groups` and `id` name a column, and `drop`, `keep` and `categories` several.
    `decimal` ("." or ",") and `date_order` ("dmy" or "mdy") settle an ambiguous file, as do
    `header` (whether the first row is one), `sheet` (of a workbook) and `images` (the folder of
    the images that a table lists).
    """
    for role, named in {"text": text, "split": split, "groups": groups, "id": id}.items():
        if not isinstance(named, str | None):
            raise InputError(f"`{role}` is the name of a column; put the values in the table.")
    labels = None if isinstance(target, str | int) else target
    column = None if target is None or labels is not None else str(target)
    lists = ([each] if isinstance(each, str) else tuple(each) for each in (drop, keep, categories))
    roles = Roles(column, text, split, groups, id, *lists)
    notation = Notation(decimal, date_order)
    verbatim = [str(each) for each in (column, text, groups, id, *roles.categories) if each]
    verbatim += [] if column else TARGET_NAMES
    layout = Layout(header, sheet, decimal, verbatim, None if images else verbatim)
    source, test, folder = (
        existing(each) if isinstance(each, str | os.PathLike) else each
        for each in (source, test, images)
    )
    form = _form(source)
    if test is not None and not _form(test) == form != "array":
        raise InputError(
            "The data and `test` must both be tables, both folders or both .npz files."
        )

    if form == "table":
        sheets = [_sheet(source, "data", layout, notation)]
        if labels is not None:
            sheets[0] = _with_labels(sheets[0], labels)
            roles = replace(roles, target=sheets[0].table.column_names[-1])
        if test is not None:
            if sheets[0].about("layout") == "numbered":
                layout = replace(layout, header=False)
            sheets.append(_sheet(test, "test data", layout, notation))
            if sheets[0].about("layout") and len({s.table.num_columns for s in sheets}) > 1:
                raise InputError("Without a header, the data and `test` need the same columns.")
        dataset = from_sheets(sheets, roles, images=folder)
        if labels is None and isinstance(source, pd.DataFrame):
            labels = source.get(dataset.schema["target"])
    elif form == "folder":
        _refuse_roles(roles, "a folder")
        dataset = from_folder(source, test)
    else:
        dataset = _from_arrays(source, labels, test, roles, notation)
    schema: dict[str, Any] = {"version": SCHEMA_VERSION, "kind": dataset.kind, "target": None}
    schema |= {"columns": {}, **dataset.schema, "labels": label_values(dataset.classes, labels)}
    return replace(dataset, schema=schema)


def _form(source: Any) -> str:
    if not isinstance(source, Path):
        return "table" if isinstance(source, pd.DataFrame) else "array"
    if source.is_dir():
        return "table" if is_parquet_folder(source) else "folder"
    return "npz" if source.suffix.lower() == ".npz" else "table"


def _sheet(source: Path | pd.DataFrame, name: str, layout: Layout, notation: Notation) -> Sheet:
    path = source if isinstance(source, Path) else None
    table = read_table(source, name := printable(path.name) if path else name, layout)
    return Sheet(name, table, np.arange(1, len(table) + 1), notation, path)


def _with_labels(sheet: Sheet, labels: Any) -> Sheet:
    column = "label"
    while column in sheet.table.column_names:
        column += "_"
    cells = as_cells(arrays.checked_labels(sheet.table, labels, sheet.name))
    return replace(sheet, table=sheet.table.append_column(column, cells))


def _from_arrays(source: Any, labels: Any, test: Any, roles: Roles, notation: Notation) -> Dataset:
    notes: list[str] = []
    name, pairs = _pairs(source, labels, test, notes)
    arrays.check_parts(pairs, name)
    first, _ = next(iter(pairs.values()))
    _refuse_roles(replace(roles, categories=()) if first.ndim == 2 else roles, "arrays")
    if first.ndim > 2:
        dataset = arrays.from_image_arrays(pairs, name)
    else:
        frames = ((arrays.as_frame(x), y) for x, y in pairs.values())
        sheets = [_with_labels(_sheet(x, name, Layout(), notation), y) for x, y in frames]
        # Arrays are matched by position, so none of their columns can be left out.
        columns = sheets[0].table.column_names[:-1]
        roles = replace(roles, keep=columns) if first.ndim == 2 else replace(roles, text="text")
        dataset = from_sheets(sheets, roles, list(pairs))
    return replace(dataset, origin=replace(dataset.origin, notes=notes + dataset.notes))


def _pairs(
    source: Any, labels: Any, test: Path | None, notes: list[str]
) -> tuple[str, dict[str, arrays.Pair]]:
    """A name for the data, and the inputs and labels of each of its parts."""
    if source is None:
        from sklearn.datasets import load_digits

        return "digits", {"train": load_digits(return_X_y=True)}
    if not isinstance(source, Path):
        return "data", {"train": (arrays.as_array(source), labels)}
    pairs = arrays.read_npz(source, notes)
    if len(pairs) == 1:
        pairs = {"train": pairs.popitem()[1]}
    if test:
        if "test" in pairs:
            notes.append(f"The test part of {source.name} is not used; {test.name} replaces it.")
        pairs["test"] = arrays.read_npz(test, notes).popitem()[1]
    return printable(source.name), pairs


def _refuse_roles(roles: Roles, form: str) -> None:
    for role, named in vars(roles).items():
        if named:
            raise InputError(f"`{role}` names a column of a table; leave it out for {form}.")
