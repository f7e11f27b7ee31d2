"""Telling what a column holds."""

import pyarrow as pa
import pyarrow.compute as pc

from penex.data.tables.cells import Cells, is_numeric, is_opaque, matches, spread, values, words
from penex.data.tables.dates import DATE, TIME
from penex.data.tables.numbers import MARKS, parse_numbers, usual_unit

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
PROSE = rf"\S\s+\S+\s+\S|{UNSPACED}{{5}}"  # three words, or a stretch of a script without spaces


def kind_of(cells: Cells) -> str:
    """Number, date, time, category or text; mixed if only most are numbers; empty or opaque."""
    if is_opaque(cells):
        return "opaque"
    if cells.null_count < len(cells) and (is_numeric(cells) or pa.types.is_duration(cells.type)):
        return "number" if is_numeric(cells) else "time"
    sample = words(cells.take(spread(len(cells)))).drop_null()
    if len(sample) < 20:  # a column that is mostly empty
        sample = words(cells).drop_null()
    if not len(sample):
        return "empty"
    if pa.types.is_dictionary(cells.type):
        return "category"
    known = values(sample).drop_null()
    short = known.filter(matches(known, r"\D{0,12}\pN.{0,60}"))  # spares the slower parsers
    if len(short) > len(known) / 2:
        numbers, unit = 0, usual_unit(short)
        for mark in MARKS:
            numbers = max(numbers, pc.count(parse_numbers(short, mark, unit)).as_py())
            if _nearly_all(numbers, len(known)):
                return "number"
        if numbers > len(known) / 2:
            return "mixed"
        for kind, pattern in ("date", DATE), ("time", TIME):
            if _nearly_all(pc.sum(matches(short, pattern)).as_py(), len(known)):
                return kind
    varied = len(pc.unique(sample)) > min(len(sample) / 2, 200)
    is_text = varied and pc.mean(pc.match_substring_regex(sample, PROSE)).as_py() > 0.5
    return "text" if is_text else "category"


def _nearly_all(count: int, total: int) -> bool:
    """A few other cells are slips, not a sign that the column holds categories."""
    others = total - count
    return count > others and others <= max(2, total / 20)
