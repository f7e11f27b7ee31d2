"""Labelled data as the rest of the package sees it, whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Kind = Literal["table", "images", "text"]
Indices = NDArray[np.int64]
Parts = NDArray[np.str_]
PARTS = ("train", "validation", "test")
BATCH_FILES = 256


class Quotation(str):
    """A note that quotes cells, or a reason that goes with a file's name. No model saves one."""


@dataclass(frozen=True)
class Origin:
    """How a dataset relates to the user's files. Nothing here affects training."""

    # How the user finds each row: "row" (from 1, below the header) or a folder's "file"; "id",
    # if a column was named for it; and "part", if several files or arrays each count from 1.
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    left_out: dict[str, str] = field(default_factory=dict)  # column or file: the reason
    notes: list[str] = field(default_factory=list)
    duplicates: int = 0  # rows that repeat the inputs of an earlier row

    def row_name(self, position: int) -> str:
        """Such as "row 17", "test row 3" or "cats/12.jpg"."""
        row = self.rows.iloc[position]
        if "file" in row:
            return row["file"]
        return f"{row.get('part', 'train')} row {row['row']}".removeprefix("train ")


class Candidates(NamedTuple):
    """A table's columns before those that give the target away are left out."""

    frame: pd.DataFrame
    screened: list[str]  # the others are used in any case


@dataclass(frozen=True)
class Dataset:
    """Inputs with their labels, and which rows may be separated."""

    name: str
    kind: Kind
    inputs: Any  # a typed DataFrame, an `Images`, or an object array of strings
    labels: Indices  # positions in `classes`
    classes: list[str]
    groups: Indices  # rows with one number stay together: duplicates and the user's groups
    parts: Parts | None = None  # the user's own "train", "validation" or "test"
    schema: dict[str, Any] = field(default_factory=dict)  # JSON; tells `stream` how it was read
    origin: Origin = field(default_factory=Origin)
    candidates: Candidates | None = None  # if `inputs` was screened by the labels of all rows

    @property
    def notes(self) -> list[str]:
        return self.origin.notes


@dataclass(frozen=True)
class Batch:
    """A stretch of new data, with one input for each of the user's rows or files."""

    inputs: Any  # of the same type as `Dataset.inputs`
    names: list[str] | None = None  # of image or text files, or from a column of identifiers
    skipped: dict[int, str] = field(default_factory=dict)  # position: why it gets no prediction
    notes: list[str] = field(default_factory=list)  # later batches may repeat them


def without_quotations(about: Mapping[str, Any]) -> dict[str, Any]:
    """A model's `about`, less the notes and names of files that could identify someone."""
    notes = [note for note in about.get("notes", []) if not isinstance(note, Quotation)]
    reasons = about.get("left_out", {}).items()
    left_out = {name: why for name, why in reasons if not isinstance(why, Quotation)}
    return {**about, "notes": notes, "left_out": left_out}


def numbered_rows(numbers: Mapping[str, Indices]) -> pd.DataFrame:
    """`Origin.rows`, given the row numbers in each part's file or array."""
    rows = pd.DataFrame({"row": np.concatenate(list(numbers.values()))})
    if len(numbers) > 1:
        codes = np.repeat(np.arange(len(numbers)), [len(each) for each in numbers.values()])
        rows["part"] = pd.Categorical.from_codes(codes, list(numbers))
    return rows
