"""Labelled tables as a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.dataset import (
    Candidates,
    Dataset,
    Indices,
    Kind,
    Origin,
    Parts,
    Quotation,
    numbered_rows,
)
from penex.data.grouping import grouped
from penex.data.labels import encode_labels, has_label, parts_of, refuse_continuous
from penex.data.names import listing
from penex.data.tables.cells import Cells, is_opaque, joined, words
from penex.data.tables.pictures import Finder, image_column
from penex.data.tables.roles import UNUSABLE, Roles, input_kinds, resolve
from penex.data.tables.rows import are_empty, total_words
from penex.data.tables.screening import find_leaks, is_identifier
from penex.data.tables.sheets import Sheet, typed_frame
from penex.data.tables.spellings import levels, merge_slips
from penex.errors import InputError

IDENTIFIER = "an identifier (`keep` uses it)"


@dataclass(frozen=True)
class Inputs:
    """What a model is to learn from, and why other columns or files are not used."""

    kind: Kind
    values: Any
    columns: dict[str, str]
    left_out: dict[str, str]
    candidates: Candidates | None = None
    schema: dict[str, Any] = field(default_factory=dict)


def from_sheets(
    sheets: Sequence[Sheet],
    roles: Roles,
    parts: Sequence[str] = ("train", "test"),
    images: Path | None = None,
) -> Dataset:
    """The first sheet decides the columns. Where there are several, each is one of `parts`."""
    target, roles = resolve(roles, sheets[0])
    notes: list[str] = []
    verbatim = target in roles.categories
    sheets = [_labelled(sheet, target, verbatim, notes) for sheet in sheets]
    kinds, left_out = input_kinds(sheets[0], target, roles)
    sheets, inputs = _listed_images(sheets, roles, kinds, images)

    cells = _words(sheets, target)
    numbered = sheets[0].about("layout") == "numbered"
    called = f"The target {target!r}" + f" (a position: {sheets[0].name} has no header)" * numbered
    if not verbatim:
        refuse_continuous(cells, called)
    labels, classes = encode_labels(cells, called, notes, verbatim)
    row_parts = _parts(sheets, roles.split, parts)
    inputs = inputs or _inputs(sheets, roles, kinds, labels, row_parts)
    if not inputs.columns:
        reasons = list((left_out | inputs.left_out).items())[:5]
        told = "".join(f"; {column!r}: {why}" for column, why in reasons)
        raise InputError(f"{sheets[0].name} has no column to learn from{told}.")

    rows = numbered_rows({part: sheet.rows for part, sheet in zip(parts, sheets, strict=False)})
    if roles.id:
        rows["id"] = pd.array(_words(sheets, roles.id).fill_null(""), dtype="str")
    schema = {"target": target, "columns": inputs.columns, **sheets[0].notation.to_schema()}
    if layout := sheets[0].about("layout"):
        schema |= {"layout": layout, "positions": sheets[0].table.column_names}
    if numbered:
        notes.append(f"The target is the column {target!r}; `target` chooses another.")
    notes = [note for sheet in sheets for note in sheet.notes(inputs.columns)] + notes
    dataset = Dataset(
        name=sheets[0].name,
        kind=inputs.kind,
        inputs=inputs.values,
        labels=labels,
        classes=classes,
        groups=np.arange(len(labels)),
        parts=row_parts,
        schema=schema | inputs.schema,
        origin=Origin(rows, left_out | inputs.left_out, list(dict.fromkeys(filter(None, notes)))),
        candidates=inputs.candidates,
    )
    if not roles.groups:
        return grouped(dataset)
    members, _ = merge_slips(levels(_words(sheets, roles.groups)))
    return grouped(dataset, members.codes.astype(np.int64))


def _words(sheets: Sequence[Sheet], column: str) -> Cells:
    return joined([words(sheet.cells(column)) for sheet in sheets])


def _only(sheet: Sheet, keep: NDArray[np.bool_]) -> Sheet:
    if keep.all():
        return sheet
    return replace(sheet, table=sheet.table.filter(keep), rows=sheet.rows[keep])


def _labelled(sheet: Sheet, target: str, verbatim: bool, notes: list[str]) -> Sheet:
    """Without rows that lack a label, and without a last row of totals."""
    if is_opaque(sheet.cells(target)):
        raise InputError(f"{target!r} {UNUSABLE['opaque']}; penex needs one class for each row.")
    labels = words(sheet.cells(target))
    keep = has_label(labels, verbatim)
    unlabelled = ~keep
    # A row that belongs to a class is data, whatever words it holds.
    if total_words(sheet.table) and not (keep[-1] and pc.is_in(labels[-1], labels[:-1]).as_py()):
        keep[-1] = unlabelled[-1] = False
        notes.append(f"The last row of {sheet.name}, a total, is left out.")
    if not keep.any():
        raise InputError(f"{sheet.name} has no labels under {target!r}; choose another `target`.")
    if count := (~are_empty(sheet.table.filter(unlabelled))).sum():
        notes.append(f"Rows of {sheet.name} left out for having no label: {count:,}.")
    return _only(sheet, keep)


def _parts(sheets: Sequence[Sheet], split: str | None, parts: Sequence[str]) -> Parts:
    pieces = [np.full(len(sheet.rows), part) for sheet, part in zip(sheets, parts, strict=False)]
    if split:
        named = parts_of(sheets[0].cells(split))
        sheets[0].refuse(named.is_null(), split, "where `split` needs train, validation or test.")
        pieces[0] = np.asarray(named).astype(str)
    return np.concatenate(pieces)


def _listed_images(
    sheets: Sequence[Sheet], roles: Roles, kinds: dict[str, str], folder: Path | None
) -> tuple[Sequence[Sheet], Inputs | None]:
    """If a column names image files: the rows whose image can be read, and those images."""
    finders = [Finder(sheet.path, folder) for sheet in sheets]
    columns = [c for c in (roles.id, *kinds) if c and c not in (*roles.keep, *roles.categories)]
    column = None if roles.text else image_column(sheets[0], columns, finders[0], bool(folder))
    if not column:
        return sheets, None
    from penex.data.images import ImageFiles

    paths = [finder.paths(sheet, column) for finder, sheet in zip(finders, sheets, strict=True)]
    images, faults = ImageFiles.probe([path for each in paths for path in each])
    names = _words(sheets, column).fill_null("(no name)").to_pylist()
    readable = ~np.isin(np.arange(len(names)), list(faults))
    pieces = np.split(readable, np.cumsum(list(map(len, paths)))[:-1])
    for sheet, piece in zip(sheets, pieces, strict=True):
        if not piece.any():
            raise InputError(f"None of the images that {sheet.name} lists can be found and read.")
    left_out = {c: f"only the images named in {column!r} are used" for c in kinds if c != column}
    left_out |= {names[row]: Quotation(fault) for row, fault in faults.items()}
    inputs = Inputs(
        "images", images.readable(), {column: "image"}, left_out, None, images.to_schema()
    )
    return list(map(_only, sheets, pieces)), inputs


def _inputs(
    sheets: Sequence[Sheet], roles: Roles, kinds: dict[str, str], labels: Indices, parts: Parts
) -> Inputs:
    """A table; but text, if one column of it is named or is all there is to learn from."""
    text, left_out = roles.text, {}
    if not text:
        kinds = {c: "text" if c.lower() == "text" else kind for c, kind in kinds.items()}
        table = _table(sheets, roles, kinds, labels, parts)
        if list(table.columns.values()) == ["text"]:
            (text,), left_out = table.columns, table.left_out
        elif list(kinds.values()) == ["category"] and IDENTIFIER in table.left_out.values():
            (text,) = kinds  # names, say, are text too
        else:
            return table
    left_out = {c: f"only the text in {text!r} is used" for c in kinds if c != text} | left_out
    texts = typed_frame(sheets, {text: "text"})[text].to_numpy(object)
    return Inputs("text", texts, {text: "text"}, left_out)


def _table(
    sheets: Sequence[Sheet], roles: Roles, kinds: dict[str, str], labels: Indices, parts: Parts
) -> Inputs:
    """Without identifiers and leaks. Test rows have no say, and may lack or blank such columns."""
    frame = typed_frame(sheets[:1], kinds)
    keep = {*roles.keep, *(column for column, kind in kinds.items() if kind == "text")}
    suspects = [column for column, kind in kinds.items() if column not in keep and kind != "time"]
    identifiers = {column: None for column in suspects if is_identifier(column, frame[column])}
    frame = _without_slips(frame.drop(columns=list(identifiers)), sheets[0], roles)
    candidates = Candidates(frame, [c for c in frame if c not in keep])
    leaks = find_leaks(candidates, labels, np.flatnonzero(parts[: len(frame)] != "test"))
    left_out = dict.fromkeys(identifiers, IDENTIFIER)
    left_out |= dict.fromkeys(leaks, "gives the target away (`keep` uses it)")
    kinds = {column: kind for column, kind in kinds.items() if column not in left_out}
    if len(sheets) > 1:
        frame = _without_slips(typed_frame(sheets, kinds), sheets[0], roles)
        return Inputs("table", frame, kinds, left_out)
    own_test = (parts == "test").any()
    return Inputs("table", frame[list(kinds)], kinds, left_out, None if own_test else candidates)


def _without_slips(frame: pd.DataFrame, sheet: Sheet, roles: Roles) -> pd.DataFrame:
    for column in frame.select_dtypes("category").columns.difference(roles.categories):
        merged, slips = merge_slips(frame[column].array)
        if slips:
            frame[column] = merged
            sheet.remarks[column] = Quotation(
                f"Under {column!r}, spellings that differ by a slip count as one: "
                f"{listing(slips, 6)}. `categories` keeps them apart."
            )
    return frame
