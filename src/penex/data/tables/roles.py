"""Which of a table's columns plays which role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from penex.data.labels import parts_of
from penex.data.names import find_name, listing
from penex.data.tables.cells import string_columns
from penex.data.tables.kinds import kind_of
from penex.data.tables.layout import FIGURES
from penex.data.tables.sheets import Sheet
from penex.errors import InputError

TARGET_NAMES = ("label", "target", "class")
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


def resolve(roles: Roles, sheet: Sheet) -> tuple[str, Roles]:
    """The target, and the roles in the table's own spelling."""
    columns = dict.fromkeys(sheet.table.column_names)

    def find(column: str) -> str:
        return find_name(str(column), columns, sheet.name)

    found = {
        role: find(named) if isinstance(named, str) else [find(each) for each in named]
        for role, named in vars(roles).items()
        if named
    }
    roles = replace(roles, **found)  # type: ignore[arg-type]
    target = roles.target or _evident_target(sheet)
    if target in (roles.text, roles.split, roles.groups, roles.id, *roles.drop):
        raise InputError(f"{target!r} is the target, and cannot have another role as well.")
    return target, replace(roles, split=roles.split or _split_column(sheet, target, roles))


def _evident_target(sheet: Sheet) -> str:
    columns = sheet.table.column_names
    likely = [column for column in columns if column.lower() in TARGET_NAMES]
    if not likely and (last := sheet.about("target")):
        is_label_and_text = len(columns) == 2 and kind_of(sheet.table[last]) == "text"
        return columns[0] if is_label_and_text else last
    if len(likely) != 1:
        doubt = " If those are data, pass `header=False`." * any(map(FIGURES.fullmatch, columns))
        raise InputError(
            f"Name the column to predict with `target`; {sheet.name} has {listing(columns, 30)}."
            + doubt
        )
    return likely[0]


def _split_column(sheet: Sheet, target: str, roles: Roles) -> str | None:
    """The first column without a role that holds just the names of parts, "train" among them."""
    for column, cells in string_columns(sheet.table).items():
        if column in (target, *roles.drop, *roles.keep) or parts_of(cells[:10]).null_count:
            continue
        if not (parts := parts_of(cells)).null_count and "train" in pc.unique(parts).to_pylist():
            return column
    return None


def input_kinds(sheet: Sheet, target: str, roles: Roles) -> tuple[dict[str, str], dict[str, str]]:
    """The kinds of the columns that could be inputs, and why the others cannot."""
    kinds, left_out, keep = {}, dict.fromkeys(roles.drop, "named in `drop`"), set(roles.keep)
    named = {roles.split: "defines the split", roles.groups: "defines the groups"}
    for column, role in (named | {roles.id: "names the rows"}).items():
        if column and column not in keep:
            left_out[column] = role
    for column in sheet.table.column_names:
        if column == target or column in left_out:
            continue
        kind = "category" if column in roles.categories else kind_of(sheet.table[column])
        if column in keep:
            kind = {"text": "category", "empty": "number"}.get(kind, kind)
        if kind == "mixed":
            kind = "category"
            sheet.remarks[column] = (
                f"{column!r} mixes numbers with other words, and is read as categories."
            )
        if kind not in UNUSABLE:
            kinds[column] = kind
        elif not column.startswith("unnamed "):  # the work of a trailing separator
            left_out[column] = UNUSABLE[kind]
    return kinds, left_out
