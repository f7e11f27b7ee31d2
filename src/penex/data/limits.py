"""How much labelled data is accepted. New data is streamed, and may have any length."""

from penex.errors import InputError

LIMITS = {
    "rows": 10_000_000,
    "columns": 20_000,
    "cells": 500_000_000,
    "files": 2_000_000,
    "classes": 5_000,
    "bytes": 8_000_000_000,
    "bytes of unpacked sheets": 1_000_000_000,
    "characters in a line": 50_000_000,
}


def check_limits(name: str, **counts: int) -> None:
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise InputError(f"{name} is past the limit of {LIMITS[unit]:,} {unit}; use fewer.")
