"""Labelled data from any source."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penex.data.arrays import Pair, as_array, as_frame, checked_labels, from_image_arrays, read_npz
from penex.data.dataset import Dataset
from penex.data.files import existing
from penex.data.folders import from_folder
from penex.data.labels import label_values
from penex.data.limits import check_limits
from penex.data.tables.cells import as_cells
from penex.data.tables.columns import Sheet
from penex.data.tables.formats import read_table
from penex.data.tables.notation import Notation
from penex.data.tables.roles import TARGET_NAMES, Roles, from_sheets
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
) -> Dataset:
    """Read labelled data, or raise an `InputError` that says what to change.

    `source` is a table file, an .npz file, a folder of class folders, a DataFrame, an array or
    a list of texts; without one, it is scikit-learn's digits. `target` names the column of
    labels, or holds the labels of data in memory. `test` is a second file, folder or DataFrame.
    `text`, `split`, `groups` and `id` name a column, and `drop`, `keep` and `categories` several.
    `decimal` ("." or ",") and `date_order` ("dmy" or "mdy") settle an ambiguous file.
    """
    for role, named in {"text": text, "split": split, "groups": groups, "id": id}.items():
        if not isinstance(named, str | None):
            raise InputError(f"`{role}` is the name of a column; put the values in the table.")
    labels = None if isinstance(target, str | int) else target
    column = None if target is None or labels is not None else str(target)
    lists = ([each] if isinstance(each, str) else tuple(each) for each in (drop, keep, categories))
    roles = Roles(column, text, split, groups, id, *lists)
    words = [column, text, groups, id, *roles.categories, *TARGET_NAMES]
    notation = Notation(decimal, date_order, [each for each in words if each])
    source, test = (
        existing(each) if isinstance(each, str | os.PathLike) else each for each in (source, test)
    )
    if test is not None and not _form(test) == _form(source) != "array":
        raise InputError(
            "The data and `test` must both be tables, both folders or both .npz files."
        )
    dataset = _read(source, labels, test, roles, notation)
    if labels is None and isinstance(source, pd.DataFrame):
        labels = source.get(dataset.schema["target"])
    schema: dict[str, Any] = {"kind": dataset.kind, "target": None, "columns": {}} | dataset.schema
    return replace(dataset, schema=schema | {"labels": label_values(dataset.classes, labels)})


def _read(source: Any, labels: Any, test: Any, roles: Roles, notation: Notation) -> Dataset:
    if source is None:
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        return _from_arrays({"train": (pixels, labels)}, "digits", roles, notation)
    match _form(source):
        case "folder":
            _refuse_roles(roles, "a folder")
            return from_folder(source, test)
        case "npz":
            pairs = read_npz(source) | ({"test": [*read_npz(test).values()][-1]} if test else {})
            return _from_arrays(pairs, source.name, roles, notation)
        case "array":
            return _from_arrays({"train": (as_array(source), labels)}, "data", roles, notation)
    sheets = [_sheet(source, "data", notation)]
    if labels is not None:
        sheets[0] = _with_labels(sheets[0], labels)
        roles = replace(roles, target=sheets[0].table.column_names[-1])
    if test is not None:
        sheets.append(_sheet(test, "test data", notation))
    return from_sheets(sheets, roles)


def _form(source: Any) -> str:
    if not isinstance(source, Path):
        return "table" if isinstance(source, pd.DataFrame) else "array"
    if source.is_dir():
        return "folder"
    return "npz" if source.suffix.lower() == ".npz" else "table"


def _sheet(source: Path | pd.DataFrame, name: str, notation: Notation) -> Sheet:
    if isinstance(source, Path):
        name = source.name
        check_limits(name, bytes=source.stat().st_size)
    table = read_table(source, name, notation)
    return Sheet(name, table, np.arange(1, len(table) + 1), notation)


def _with_labels(sheet: Sheet, labels: Any) -> Sheet:
    column = "label"
    while column in sheet.table.column_names:
        column += "_"
    cells = as_cells(checked_labels(sheet.table, labels, sheet.name))
    return replace(sheet, table=sheet.table.append_column(column, cells))


def _from_arrays(pairs: Mapping[str, Pair], name: str, roles: Roles, notation: Notation) -> Dataset:
    first, _ = next(iter(pairs.values()))
    _refuse_roles(replace(roles, categories=()) if first.ndim == 2 else roles, "arrays")
    if len(pairs) == 1:
        pairs = {"train": next(iter(pairs.values()))}
    if first.ndim > 2:
        return from_image_arrays(pairs, name)
    sheets = [_with_labels(_sheet(as_frame(x), name, notation), y) for x, y in pairs.values()]
    # Arrays are matched by position, so none of their columns can be left out.
    columns = sheets[0].table.column_names[:-1]
    roles = replace(roles, keep=columns) if first.ndim == 2 else replace(roles, text="text")
    return from_sheets(sheets, roles, list(pairs))


def _refuse_roles(roles: Roles, form: str) -> None:
    for role, named in vars(roles).items():
        if named:
            raise InputError(f"`{role}` names a column of a table; leave it out for {form}.")
