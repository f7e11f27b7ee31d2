"""How a table writes its numbers and dates: what the user said, and what its columns showed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from penex.data.tables.dates import ORDERS
from penex.data.tables.numbers import MARKS
from penex.errors import InputError

SCHEMA_VERSION = 2  # 1 recorded neither units nor centuries


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None
    date_order: str | None = None
    seen: dict[str, str] = field(default_factory=dict)  # column: its decimal mark or date order
    units: dict[str, str] = field(default_factory=dict)  # column: "kg", "%", "$" or ""
    last_years: dict[str, int] = field(default_factory=dict)  # column: the latest two-digit year
    version: int = SCHEMA_VERSION

    def __post_init__(self) -> None:
        if self.decimal not in (None, *MARKS):
            raise InputError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"`date_order` must be dmy or mdy, not {self.date_order!r}.")

    def to_schema(self) -> dict[str, Any]:
        return {"notation": self.seen, "units": self.units, "last_years": self.last_years}

    @classmethod
    def from_schema(
        cls, schema: Mapping[str, Any], decimal: str | None = None, date_order: str | None = None
    ) -> Self:
        seen, units, years = (
            dict(schema.get(key, {})) for key in ("notation", "units", "last_years")
        )
        return cls(decimal, date_order, seen, units, years, schema.get("version", 1))
