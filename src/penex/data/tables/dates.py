"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24 or 31 Jan 2024, with any time."""

import warnings
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.tables.cells import Cells, matches

ORDERS = ("dmy", "mdy")
TIMESTAMP = pa.timestamp("us")
TIME = r"([T ,]+\d\d?:\d\d.*)?"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
YEAR_LAST = r"\d\d?[/-]\d\d?[/-](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|{YEAR_LAST}"
    rf"|(\d\d?[ -]{MONTH}|{MONTH} \d\d?),?[ -](\d\d){{1,2}}){TIME}"
)
LEADING_PAIR = r"^(\d\d?)[-/.](\d\d?)[-/.]"


def parse_dates(strings: Cells, order: str) -> Cells:
    """Timestamps, missing where a string is no date in this order. Zoned times become UTC."""
    with suppress(pa.ArrowInvalid):
        return strings.cast(TIMESTAMP)
    distinct = pc.unique(strings)
    dates = pc.if_else(matches(distinct, DATE), distinct, None)
    if order == "dmy":
        dates = pc.replace_substring_regex(dates, LEADING_PAIR, r"\2/\1/")
    # pandas would quietly read 13/01 day first, whatever it is told.
    dates = pc.if_else(matches(dates, r"(1[3-9]|[23]\d)[-/.]\d.*"), None, dates)
    with warnings.catch_warnings(action="ignore"):  # about unknown names of time zones
        parsed = pd.to_datetime(dates.to_pandas(), format="mixed", errors="coerce", utc=True)
    return pa.array(parsed).cast(TIMESTAMP, safe=False).take(pc.index_in(strings, distinct))


def evident_order(strings: Cells) -> str | None:
    """The order that a day above 12 reveals. Dates with points always begin with the day."""
    for order, pattern in (
        ("dmy", r"(1[3-9]|[23]\d)[-/.]\d.*"),
        ("mdy", r"\d\d?[-/.](1[3-9]|[23]\d)[-/.].*"),
        ("dmy", r"\d\d?\.\d\d?\..*"),
    ):
        if pc.any(matches(strings, pattern)).as_py():
            return order
    return None
