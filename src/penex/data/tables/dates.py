"""Dates, periods and times as people write them: 31.01.2024, 1/31/24, Jan 2024, 2024Q1, 2:30 PM."""

import re
import warnings
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.tables.cells import Cells, matches

ORDERS = ("dmy", "mdy")
TIMESTAMP = pa.timestamp("us")
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH = rf"(?i:{MONTHS})[a-zA-Z]*\.?"
YEAR = r"(?:1[89]|2[01])\d\d"
CLOCK = r"([T ,]+\d\d?:\d\d.*)?"
NAMED = rf"(\d\d?[ -]{MONTH}|{MONTH} \d\d?),?[ -]"
SHORT_YEAR = rf"(\d\d?[/-]\d\d?[/-]|\d\d\.\d\d\.|{NAMED})\d\d{CLOCK}|{MONTH}-\d\d"
DAY = rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/.]\d\d?[-/.]|{NAMED})\d{{4}}){CLOCK}"
PERIOD = (
    rf"{YEAR}([-/M](0[1-9]|1[0-2])|[- ]?Q[1-4]|-?W\d\d|[- ]{MONTH})"
    rf"|(0?[1-9][-/]|1[0-2][-/]|Q[1-4][-/ ]?|{MONTH},?[- ]){YEAR}|{MONTH}-\d\d"
)
DATE = f"{DAY}|{SHORT_YEAR}|{PERIOD}"
TIME = (  # of day, or elapsed; but not "45:10", which could be hours or minutes
    r"(?:(?P<days>\d+) days?,? )?(?P<hours>[01]?\d|2[0-4]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
LEADING_PAIR = r"^(\d\d?)[-/.](\d\d?)[-/.]"


def parse_dates(strings: Cells, order: str, last_year: int | None = None) -> Cells:
    """Timestamps, missing where a string is no date in this order. Zoned times become UTC.

    A period becomes its first day. Two-digit years fall in the century up to `last_year`.
    """
    with suppress(pa.ArrowInvalid):
        return strings.cast(TIMESTAMP)
    distinct = pc.unique(strings)
    dates = pc.if_else(matches(distinct, DATE), distinct, None)
    if order == "dmy":
        dates = pc.replace_substring_regex(dates, LEADING_PAIR, r"\2/\1/")
    # pandas would quietly read 13/01 day first, whatever it is told.
    dates = pc.if_else(matches(dates, r"(1[3-9]|[23]\d)[-/.]\d.*"), None, dates)
    periods = _where(distinct, PERIOD)
    first_days = [_first_day(period) for period in distinct.filter(periods).to_pylist()]
    dates = pc.replace_with_mask(dates, periods, pa.array(first_days, dates.type)).to_pandas()
    with warnings.catch_warnings(action="ignore"):  # about unknown names of time zones
        parsed = pd.to_datetime(dates, format="mixed", errors="coerce", utc=True)
    if last_year is not None:
        centuries = ((last_year - parsed.dt.year) // 100).where(_where(distinct, SHORT_YEAR))
        for shift in set(centuries.dropna()) - {0}:
            parsed[centuries == shift] += pd.DateOffset(years=100 * int(shift))
    return pa.array(parsed).cast(TIMESTAMP, safe=False).take(pc.index_in(strings, distinct))


def _where(strings: Cells, pattern: str) -> np.ndarray:
    return np.asarray(matches(strings, pattern).fill_null(False))


def _first_day(period: str) -> str | None:
    year = re.findall(rf"^{YEAR}|{YEAR}$|\d\d$", period)[0]
    rest = period.replace(year, "").strip("-/, ").lower()
    if rest[:3] in MONTHS.split("|"):
        return f"1 {rest[:3]} {year}"
    number = int(rest.lstrip("mqw"))
    with suppress(ValueError):  # a week that the year does not have
        if rest[0] == "w":
            return str(date.fromisocalendar(int(year), number, 1))
        return str(date(int(year), 3 * number - 2 if rest[0] == "q" else number, 1))
    return None


def short_years(strings: Cells, this_year: int) -> tuple[int, int] | None:
    """The first and last year that the two-digit years stand for, if there are any.

    They lie in the past, unless that would tear a run of years apart: 98 to 29 ends in 2029.
    """
    short = pc.unique(strings.filter(matches(strings, SHORT_YEAR)))
    if not len(short):
        return None
    written = pc.replace_substring_regex(short, rf"^.*?[-/. ](\d\d){CLOCK}$", r"\1")
    digits = np.asarray(pc.unique(written).cast(pa.int64()))
    ends = sorted(range(this_year - 20, this_year + 16), key=lambda end: abs(end - this_year))
    years = min((end - (end - digits) % 100 for end in ends), key=np.ptp)
    return int(years.min()), int(years.max())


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


def parse_times(strings: Cells) -> Cells:
    """Seconds, missing where a string is no time."""
    fields = pc.extract_regex(strings, f"^{TIME}$")
    days, hours, minutes, seconds = (
        np.asarray(pc.utf8_lpad(pc.struct_field(fields, name), 1, "0").cast(pa.float64()))
        for name in ("days", "hours", "minutes", "seconds")
    )
    half = pc.utf8_lower(pc.struct_field(fields, "half")).to_numpy(False)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    return pa.array(((24 * days + hours) * 60 + minutes) * 60 + seconds, from_pandas=True)
