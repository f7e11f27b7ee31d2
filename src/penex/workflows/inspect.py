"""`penex inspect`: what was understood, without training anything."""

from typing import Any

from penex.data import describe, load
from penex.options import Reading


def inspect(data: Any, **options: Any) -> dict[str, Any]:
    """The rows, classes and columns of `data`, and what was left out and why."""
    return describe(load(data, **Reading(**options).reading()))
