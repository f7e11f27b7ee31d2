"""A table as a dataset: which column plays which role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from penex.data.dataset import Dataset, Indices, Origin, numbered_rows
from penex.data.grouping import grouped
from penex.data.labels import encode_labels, parts_of, refuse_continuous
from penex.data.tables.cells import (
    Cells,
    filled,
    is_opaque,
    joined,
    levels,
    spread,
    string_columns,
    words,
)
from penex.data.tables.columns import Sheet, find_column, kind_of, listing, typed_frame
from penex.data.tables.grids import are_empty, ends_in_total
from penex.data.tables.screening import IDENTIFIER, screen
from penex.errors import InputError

TARGET_NAMES = ("label", "target", "class")
DOCUMENT_BYTES = 100  # text this long outweighs a table's other columns
UNUSABLE = {"empty": "empty", "opaque": "holds lists, objects or bytes"}


@dataclass(frozen=True)
class Roles:
    """The columns that the user has named."""

    target: str | None = None
    text: str | None = None
    split: str | None = None
    groups: str | None = None
    id: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()


def from_sheets(
    sheets: Sequence[Sheet], roles: Roles, parts: Sequence[str] = ("train", "test")
) -> Dataset:
    """The first sheet decides the columns. Where there are several, each is one of `parts`."""
    name, notes = sheets[0].name, [note for sheet in sheets if (note := sheet.about("note"))]
    target, roles = _resolve(roles, sheets[0])
    sheets = [_labelled(sheet, target, notes) for sheet in sheets]
    cells = _words(sheets, target)
    if target not in roles.categories:
        refuse_continuous(cells, f"The target {target!r}")
    labels, classes = encode_labels(cells, f"The target {target!r}", notes)

    roles = replace(roles, split=roles.split or _split_column(sheets[0], target, roles))
    row_parts = _parts(sheets, roles.split, parts)
    # Test rows have no say, and may lack or blank the columns that give the target away.
    judged = np.flatnonzero(row_parts[: len(sheets[0].rows)] != "test")
    frame, kinds, left_out = _inputs(sheets, target, roles, labels, judged, notes)
    is_text = "text" in kinds.values()
    rows = numbered_rows({part: sheet.rows for part, sheet in zip(parts, sheets, strict=False)})
    if roles.id:
        rows["id"] = pd.array(_words(sheets, roles.id).fill_null(""), dtype="str")
    dataset = Dataset(
        name=name,
        kind="text" if is_text else "table",
        inputs=frame.iloc[:, 0].to_numpy(object) if is_text else frame,
        labels=labels,
        classes=classes,
        groups=np.arange(len(labels)),
        parts=row_parts,
        schema={"target": target, "columns": kinds, "notation": sheets[0].notation.seen},
        origin=Origin(rows, left_out, notes),
    )
    if not roles.groups:
        return grouped(dataset)
    members = levels(_words(sheets, roles.groups))
    return grouped(dataset, members.codes.astype(np.int64))


def _words(sheets: Sequence[Sheet], column: str) -> Cells:
    return joined([words(sheet.cells(column)) for sheet in sheets])


def _resolve(roles: Roles, sheet: Sheet) -> tuple[str, Roles]:
    """The target, and the roles in the table's own spelling."""
    columns = dict.fromkeys(sheet.table.column_names)

    def find(column: str) -> str:
        return find_column(column, columns, sheet.name)

    found = {
        role: find(named) if isinstance(named, str) else [find(each) for each in named]
        for role, named in vars(roles).items()
        if named
    }
    roles = replace(roles, **found)  # type: ignore[arg-type]
    likely = [roles.target] if roles.target else [c for c in columns if c.lower() in TARGET_NAMES]
    if len(likely) != 1:
        raise InputError(
            f"Name the column to predict with `target`; {sheet.name} has {listing(columns, 30)}."
        )
    if likely[0] in (roles.text, roles.split, roles.groups, *roles.drop):
        raise InputError(f"{likely[0]!r} is the target, and cannot have another role as well.")
    return likely[0], roles


def _labelled(sheet: Sheet, target: str, notes: list[str]) -> Sheet:
    """Without rows that lack a label, and without a last row of totals."""
    table, keep = sheet.table, filled(sheet.cells(target)).copy()
    if is_opaque(sheet.cells(target)):
        raise InputError(f"{target!r} {UNUSABLE['opaque']}; penex needs one class for each row.")
    if not keep.any():
        raise InputError(f"{sheet.name} has no labels under {target!r}; choose another `target`.")
    unlabelled = ~keep
    if ends_in_total(table):
        keep[-1] = unlabelled[-1] = False
        notes.append(f"The last row of {sheet.name}, a total, is left out.")
    if count := (~are_empty(table.filter(unlabelled))).sum():
        notes.append(f"Rows of {sheet.name} left out for having no label: {count:,}.")
    return sheet if keep.all() else replace(sheet, table=table.filter(keep), rows=sheet.rows[keep])


def _split_column(sheet: Sheet, target: str, roles: Roles) -> str | None:
    """The first column without a role that holds just the names of parts, "train" among them."""
    for column, cells in string_columns(sheet.table).items():
        if column in (target, *roles.drop, *roles.keep) or parts_of(cells[:10]).null_count:
            continue
        if not (parts := parts_of(cells)).null_count and "train" in pc.unique(parts).to_pylist():
            return column
    return None


def _parts(sheets: Sequence[Sheet], split: str | None, parts: Sequence[str]) -> NDArray[np.str_]:
    pieces = [np.full(len(sheet.rows), part) for sheet, part in zip(sheets, parts, strict=False)]
    if split:
        named = parts_of(sheets[0].cells(split))
        sheets[0].refuse(named.is_null(), split, "where `split` needs train, validation or test.")
        pieces[0] = np.asarray(named).astype(str)
    return np.concatenate(pieces)


def _inputs(
    sheets: Sequence[Sheet],
    target: str,
    roles: Roles,
    labels: Indices,
    judged: Indices,
    notes: list[str],
) -> tuple[pd.DataFrame, dict[str, str], dict[str, str]]:
    """The typed columns in use, their kinds, and why the others are not used."""
    kinds, left_out = _candidates(sheets[0].table, target, roles, notes)
    lengths = _text_lengths(sheets[0].table, kinds)
    longest = max(lengths, key=lengths.__getitem__, default=None)
    text = roles.text or next((column for column in kinds if column.lower() == "text"), None)
    if not text and longest and lengths[longest] >= DOCUMENT_BYTES:
        text = longest

    if not text:
        wanted = {column: kind for column, kind in kinds.items() if kind != "text"}
        frame = typed_frame(sheets[:1], wanted)
        suspects = screen(frame.drop(columns=[*roles.keep], errors="ignore"), labels, judged)
        left_out |= {column: f"{why} (`keep` uses it)" for column, why in suspects.items()}
        if usable := {column: kinds[column] for column in frame if column not in suspects}:
            left_out |= dict.fromkeys(lengths, "free text (`text` uses it alone)")
            frame = typed_frame(sheets, usable) if sheets[1:] else frame[list(usable)]
            return frame, usable, left_out
        lone_words = list(kinds.values()) == ["category"] and IDENTIFIER in suspects.values()
        text = next(iter(kinds)) if lone_words else longest  # names, say, are text too
    if not text:
        reasons = "".join(f"; {column!r}: {why}" for column, why in list(left_out.items())[:5])
        raise InputError(f"{sheets[0].name} has no column to learn from{reasons}.")
    left_out = dict.fromkeys(kinds, f"only the text in {text!r} is used") | left_out
    left_out.pop(text, None)
    return typed_frame(sheets, {text: "text"}), {text: "text"}, left_out


def _candidates(
    table: pa.Table, target: str, roles: Roles, notes: list[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The kinds of the columns that could be inputs, and why the others cannot."""
    kinds, left_out, keep = {}, dict.fromkeys(roles.drop, "named in `drop`"), set(roles.keep)
    named = {roles.split: "defines the split", roles.groups: "defines the groups"}
    for column, role in (named | {roles.id: "names the rows"}).items():
        if column and column not in keep:
            left_out[column] = role
    for column in table.column_names:
        if column == target or column in left_out:
            continue
        kind = "category" if column in roles.categories else kind_of(table[column])
        if column in keep:
            kind = {"text": "category", "empty": "number"}.get(kind, kind)
        if kind == "mixed":
            notes.append(f"{column!r} mixes numbers with other words, and is read as categories.")
            kind = "category"
        if kind not in UNUSABLE:
            kinds[column] = kind
        elif not column.startswith("unnamed "):  # the work of a trailing separator
            left_out[column] = UNUSABLE[kind]
    return kinds, left_out


def _text_lengths(table: pa.Table, kinds: dict[str, str]) -> dict[str, float]:
    """The mean number of bytes in each column of free text."""
    rows = spread(len(table))
    return {
        column: pc.mean(pc.binary_length(words(table[column].take(rows)).fill_null(""))).as_py()
        for column, kind in kinds.items()
        if kind == "text"
    }
