"""What is known about how a table writes its numbers and dates."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

from penex.data.tables.dates import ORDERS
from penex.data.tables.numbers import MARKS
from penex.errors import InputError


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None
    date_order: str | None = None
    words: Collection[str] = ()  # columns that are not numbers, however much they look it
    seen: dict[str, str] = field(default_factory=dict)  # column: its decimal mark or date order

    def __post_init__(self) -> None:
        if self.decimal not in (None, *MARKS):
            raise InputError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"`date_order` must be dmy or mdy, not {self.date_order!r}.")


def fold(name: str) -> str:
    """A column's name, whatever its letter case and spacing."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()
