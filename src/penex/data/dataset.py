"""Labelled data as the rest of the package sees it, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["table", "images", "text"]
Indices = NDArray[np.int64]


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


@dataclass(frozen=True)
class Split:
    """Row numbers of one repeat. Splits of one `fold` share their test rows."""

    fold: int
    seed: int
    train: Indices
    validation: Indices
    test: Indices
    labels: Indices  # of every row; added noise reaches train and validation rows only
