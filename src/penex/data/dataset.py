"""Labelled data as the rest of the package sees it, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["table", "images", "text"]
Indices = NDArray[np.int64]
PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: Kind
    inputs: Any  # a typed DataFrame, an `Images`, or an object array of strings
    labels: Indices  # positions in `classes`
    classes: list[str]
    row_names: Sequence[str]  # how the user finds a row: "row 17", "cats/12.jpg"
    groups: Indices  # rows with one number stay together: duplicates and the user's groups
    parts: NDArray[np.str_] | None = None  # the user's own "train", "validation" or "test"
    target: str | None = None
    columns: dict[str, str] = field(default_factory=dict)  # name: kind, of the columns in use
    left_out: dict[str, str] = field(default_factory=dict)  # column or file: the reason
    notes: list[str] = field(default_factory=list)
    duplicates: int = 0  # rows that repeat the inputs of an earlier row
    conventions: dict[str, Any] = field(default_factory=dict)  # settle ambiguous new data


@dataclass(frozen=True)
class Split:
    """Row numbers of one repeat. Splits of one `fold` share their test rows."""

    fold: int
    seed: int
    train: Indices
    validation: Indices
    test: Indices
    labels: Indices  # of every row; added noise reaches train and validation rows only


@dataclass(frozen=True)
class Batch:
    """A stretch of new data, with one input for each of the user's rows or files."""

    inputs: Any  # of the same type as `Dataset.inputs`
    names: list[str] | None = None  # of a folder's files, or from a table's column of identifiers
    skipped: dict[int, str] = field(default_factory=dict)  # position: why it gets no prediction


class RowNames(Sequence[str]):
    """Names such as "row 17" and "test row 3", spelled out on demand."""

    def __init__(self, numbers: dict[str, Indices]) -> None:
        self._prefixes = list(numbers)
        self._ends = np.cumsum([len(section) for section in numbers.values()])
        self._numbers = np.concatenate(list(numbers.values()))

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, row: Any) -> Any:
        rows = range(len(self))[row]
        if isinstance(rows, range):
            return [self[each] for each in rows]
        return f"{self._prefixes[self._ends.searchsorted(rows, 'right')]} {self._numbers[rows]}"
