"""Files of checked rows, which come back from a spreadsheet or the review page."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penex.data.dataset import Dataset, Indices, Quotation
from penex.data.grouping import row_hashes
from penex.data.labels import match_classes
from penex.data.names import listing
from penex.data.tables.formats import read_text_table
from penex.errors import InputError
from penex.storage import digest

RESERVED = "row", "file", "part", "label", "checked", "suggestion", "p_wrong", "fingerprint"
_UNCHECKED = -1
_MOST_COLUMNS, _MOST_CHARACTERS = 200, 10_000  # to show
_CANNOT_TELL = r"(?i)\?+|can(\W?t|\s?not) tell|unsure|not sure|don\W?t know"
_GUARD = r"^'(?=\s*[=+\-@])"  # the apostrophe that kept a cell from being run as a formula


@dataclass(frozen=True)
class CheckedFile:
    """One file of checks, with the reserved columns' names in lower case."""

    name: str
    cells: pd.DataFrame

    @classmethod
    def read(cls, source: Any) -> "CheckedFile":
        if isinstance(source, pd.DataFrame):
            name, cells = "`checked`", source.astype("str").reset_index(drop=True)
            cells = cells.apply(lambda column: column.str.strip()).replace("", None)
        elif isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            name, cells = path.name, read_text_table(path)
        else:
            raise InputError("`checked` takes files or DataFrames like to-check.csv.")
        names = (re.sub(_GUARD, "", str(column).strip()) for column in cells.columns)
        cells.columns = [each.lower() if each.lower() in RESERVED else each for each in names]
        cells = cells.loc[:, ~cells.columns.duplicated()].astype("str")
        if "checked" not in cells:
            raise InputError(
                f'{name} has no column "checked" for the true classes, only {listing(cells)}.'
            )
        if cells["checked"].isna().all():
            raise InputError(f'{name} has no answers: put true classes in its column "checked".')
        return cls(name, cells.apply(lambda column: column.str.replace(_GUARD, "", regex=True)))

    @property
    def only_id(self) -> str | None:
        """The column that must identify the rows, since the file has no row numbers."""
        if "row" in self.cells or "file" in self.cells:
            return None
        return next((name for name in self.cells if name not in RESERVED), None)


@dataclass(frozen=True)
class Checks:
    """The answers in some files. Arrays but `unsure` have an entry for every row of the data."""

    classes: Indices  # -1 where there is no answer
    unsure: Indices  # rows that were looked at, without an answer
    labels: Indices  # the data's, as they were before the user copied answers into it
    unverified: dict[str, Indices]  # the answered rows of each file that has no proof of its data
    notes: list[str]


def identifiers(dataset: Dataset, rows: Indices, id: str | None) -> pd.DataFrame:
    """The columns by which the user, and `match_checks`, find these rows."""
    return (
        dataset.origin.rows.iloc[rows]
        .rename(columns={"id": id and _free_name(id)})
        .reset_index(drop=True)
    )


def checking_table(dataset: Dataset, rows: Indices, id: str | None) -> pd.DataFrame:
    """What to-check.csv holds."""
    labels = pd.Series(dataset.schema["labels"]).array.take(dataset.labels[rows])
    front = identifiers(dataset, rows, id).assign(label=labels, checked=None)
    table = pd.concat([front, content(dataset, rows).rename(columns=_free_name)], axis=1)
    return table.assign(fingerprint=_fingerprints(dataset, rows))


def content(dataset: Dataset, rows: Indices) -> pd.DataFrame:
    """What a person reads to tell these rows' classes, as strings."""
    if dataset.kind == "images":
        paths = getattr(dataset.inputs, "paths", None)
        if paths is None or "file" in dataset.origin.rows:
            return pd.DataFrame(index=range(len(rows)))
        return pd.DataFrame({"image": [Path(paths[row]).name for row in rows]}, dtype="str")
    if dataset.kind == "text":
        cells = pd.DataFrame({"text": dataset.inputs[rows]})
    else:
        cells = dataset.inputs.iloc[rows, :_MOST_COLUMNS].reset_index(drop=True)
    return cells.astype(object).map(_written, na_action="ignore").astype("str")


def _written(cell: Any) -> str:
    text = f"{cell:.12g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _free_name(column: str) -> str:
    """A column of the user's data, named so as not to clash with one of ours."""
    return f"{column} (data)" if column.strip().lower() in RESERVED else column


def _fingerprints(dataset: Dataset, rows: Indices) -> list[str]:
    """A hash of the columns, and one of each row. No spreadsheet takes them for numbers."""
    if not len(rows):
        return []
    inputs = dataset.inputs
    is_table = dataset.kind == "table"
    hashes = row_hashes(inputs.iloc[rows]) if is_table else row_hashes(inputs)[rows]
    columns = digest(dataset.kind, dataset.schema["columns"] if is_table else None)[:4]
    return [f"p{columns}x{each >> 32:08x}" for each in hashes.tolist()]


def match_checks(files: Sequence[CheckedFile], dataset: Dataset, id: str | None = None) -> Checks:
    """Find each answer's row and class, or refuse a file that was made for other rows."""
    classes, labels = np.full(len(dataset.labels), _UNCHECKED), dataset.labels.copy()
    seen, disputed = np.zeros((2, len(labels)), bool)
    unverified = {}
    notes: list[str] = []
    for file in files:
        cells, rows = _locate(file, dataset, id)
        answers = _classes(cells["checked"], dataset)
        is_verified = _verify(file.name, cells, rows, answers, dataset)
        _refuse_unknown(file.name, cells, rows, answers, dataset)
        seen[rows[cells["checked"].notna()]] = True
        known = answers != _UNCHECKED
        if "label" in cells:
            before = _classes(cells["label"], dataset)
            copied = known & (dataset.labels[rows] == answers) & (before != _UNCHECKED)
            labels[rows[copied]] = before[copied]
        rows, answers = rows[known], answers[known]
        classes[rows] = np.where(classes[rows] == _UNCHECKED, answers, classes[rows])
        disputed[rows[classes[rows] != answers]] = True
        if not is_verified:
            unverified[file.name] = rows
    classes[disputed] = _UNCHECKED
    if disputed.any():
        count, first = disputed.sum(), dataset.origin.row_name(int(disputed.argmax()))
        note = f"Rows with answers that disagree count as unchecked: {count:,}, such as {first}."
        notes.append(Quotation(note))
    if copies := (labels != dataset.labels).sum():
        notes.append(
            f"Checked labels that were since corrected in the data: {copies:,}. They count as "
            "wrong labels here, since they show how the unchecked ones are wrong."
        )
    return Checks(
        classes, np.flatnonzero(seen & (classes == _UNCHECKED)), labels, unverified, notes
    )


def _locate(file: CheckedFile, dataset: Dataset, id: str | None) -> tuple[pd.DataFrame, Indices]:
    """The lines that name a row, and those rows. Of several ways, the first that finds them all."""
    origin, cells = dataset.origin.rows, file.cells
    named = {name.lower(): name for name in cells}
    columns = {
        "id": id and named.get(_free_name(id).lower(), named.get("id")),
        "file": named.get("file"),
        "row": named.get("row"),
    }
    ways = {way: column for way, column in columns.items() if column and way in origin}
    if not ways:
        wanted = "file" if "file" in origin else "row"
        raise InputError(
            f'{file.name} needs a column "{wanted}", as in to-check.csv, or the one named by `id`.'
        )
    cells = cells[cells[[*ways.values(), "checked"]].notna().any(axis=1)]
    for way, column in ways.items():
        rows = _find(way, cells[column], cells.get("part"), origin)
        if (rows >= 0).all():
            return cells, rows
    if pd.isna(lost := cells[column][rows < 0].iloc[0]):
        raise InputError(f'{file.name} has an answer with nothing in its column "{column}".')
    raise InputError(
        f"{file.name} names {column} {lost}, which is not one labelled row of {dataset.name}; "
        "give the data that it was made from."
    )


def _find(way: str, cells: pd.Series, parts: pd.Series | None, origin: pd.DataFrame) -> Indices:
    """Positions in `origin`, or -1 where there is none or more than one."""
    keys: Any = origin[way]
    if way == "row":  # a spreadsheet may write 1234 as 1234.0 or 1,234
        digits = cells.str.normalize("NFKC").str.replace(
            r"[.,]0{1,2}$|[\s,.'](?=\d{3}(\D|$))", "", regex=True
        )
        cells = pd.to_numeric(digits, errors="coerce")
    elif way == "file":
        keys, cells = (
            each.astype("str").str.normalize("NFC").str.replace("\\", "/") for each in (keys, cells)
        )
    else:  # and an identifier without its leading zeros
        keys = keys.astype("str").str.strip()
        if not cells.isin(keys).all():
            keys, cells = (
                each.str.lower().str.replace(r"^0+\B|\.0$", "", regex=True)
                for each in (keys, cells)
            )
    index, wanted = pd.Index(keys), pd.Index(cells)
    if "part" in origin and (parts is not None or way == "row"):
        own = np.full(len(cells), "train") if parts is None else parts.str.lower()
        index = pd.MultiIndex.from_arrays([origin["part"].astype("str"), keys])
        wanted = pd.MultiIndex.from_arrays([own, cells])
    single = np.flatnonzero(~index.duplicated(keep=False) & keys.notna().to_numpy())
    return np.append(single, -1)[index[single].get_indexer(wanted)]


def _classes(cells: pd.Series, dataset: Dataset) -> Indices:
    codes, spellings = pd.factorize(cells)
    return np.append(match_classes(list(spellings), dataset.classes), _UNCHECKED).astype(int)[codes]


def _verify(
    name: str, cells: pd.DataFrame, rows: Indices, answers: Indices, dataset: Dataset
) -> bool:
    """Whether the file shows that it is about these rows. Raises if it shows that it is not."""
    blank = pd.Series(None, cells.index, "str")
    prints = cells.get("fingerprint", blank).str.lower()
    expected = pd.Series(_fingerprints(dataset, rows), cells.index, "str")
    # If other columns are in use now, only the labels are left to compare.
    comparable = (prints.str.partition("x")[0] == expected.str.partition("x")[0]).to_numpy()
    labels = cells.get("label", blank)
    labelled = labels.notna().to_numpy() & ~comparable
    before, now = _classes(labels, dataset), dataset.labels[rows]
    differs = np.where(
        comparable, prints != expected, labelled & (before != now) & (answers != now)
    )
    if differs.any():
        first = int(differs.argmax())
        raise InputError(
            f"{name} was made from other data, or rows of {dataset.name} have since moved or "
            f"changed: {differs.sum():,} of its {len(rows):,} rows differ, such as "
            f"{dataset.origin.row_name(rows[first])}. Give the data as it was then."
        )
    return bool((comparable | labelled).any())


def _refuse_unknown(
    name: str, cells: pd.DataFrame, rows: Indices, answers: Indices, dataset: Dataset
) -> None:
    written = cells["checked"]
    unknown = (answers == _UNCHECKED) & ~written.fillna("?").str.fullmatch(_CANNOT_TELL).to_numpy()
    if unknown.any():
        first = int(unknown.argmax())
        raise InputError(
            f'{name} says "{written.iloc[first]}" for {dataset.origin.row_name(rows[first])}, '
            f'which is none of the classes {listing(dataset.classes)}; write one of them, or "?".'
        )
