"""Numbers as people write them: 1,234.5 or 1.234,5, (12) or 12- for -12, $3, 15% and 4 kg."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from unicodedata import category

import pyarrow as pa
import pyarrow.compute as pc

from penex.data.tables.cells import SAMPLE_ROWS, Cells, matches, words

MARKS = ".,"
SYMBOL = r"[\p{Sc}%]"
UNIT = rf"\d\)?(?P<word> [^\d\s]\S*[^\s)]| \pL|\pL{{2,}}|°\pL?)$|(?P<symbol>{SYMBOL})"


def parse_numbers(strings: Cells, mark: str, unit: str | None = "") -> Cells:
    """Floats, missing where a string is no number with this decimal mark and unit.

    A number may leave its unit out, unless that is "%". None allows any currency sign, and "%".
    """
    thousands = MARKS.replace(mark, "")
    if unit != "%" and not pc.any(pc.match_substring(strings, thousands)).as_py():
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring(strings, mark, ".").cast(pa.float64())
    bare = strings = pc.utf8_normalize(strings, "NFKC")
    if unit != "":
        written = SYMBOL if unit is None else re.escape(unit)
        bare = pc.replace_substring_regex(bare, rf"\s*{written}\s*", "")
    bare = pc.replace_substring_regex(
        bare, r"^\((.+)\)$|^(.+)-$|^[\x{2212}\x{2013}](.+)$", r"-\1\2\3"
    )
    gap = rf"[{thousands} '\x{{2019}}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?(,\d\d)+{gap}\d{{3}}"
    whole = whole if mark == "." else whole.rpartition("|")[0]  # Indian groups go with a point
    valid = matches(bare, rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    digits = pc.replace_substring_regex(pc.if_else(valid, bare, None), gap, "")
    values = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    others = pc.if_else(pc.equal(values, 0), values, None) if unit == "%" else values
    return pc.if_else(pc.match_substring(strings, "%"), pc.divide(values, 100), others)


def usual_unit(strings: Cells) -> str:
    """The unit of at least half the strings, or else their commonest currency sign, or ""."""
    sample = pc.utf8_normalize(strings.drop_null()[:SAMPLE_ROWS], "NFKC")
    found = pc.extract_regex(sample, UNIT).drop_null().to_pylist()
    units = Counter(each["word"].strip() or each["symbol"] for each in found).most_common(1)
    return next((unit for unit, n in units if 2 * n >= len(sample) or is_currency(unit)), "")


def any_unit(strings: Cells) -> str | None:
    """The `unit` under which the most strings are numbers."""
    unit = usual_unit(strings)
    return None if unit in ("", "%") or is_currency(unit) else unit


def is_currency(unit: str) -> bool:
    return len(unit) == 1 and category(unit) == "Sc"


def evident_mark(strings: Cells) -> str | None:
    """The decimal mark under which more of the strings are numbers, if there is one."""
    marked = strings.filter(pc.match_substring_regex(strings, r"[.,]\d"))
    unit = any_unit(marked)
    point, comma = (pc.count(parse_numbers(marked, mark, unit)).as_py() for mark in MARKS)
    return None if point == comma else MARKS[comma > point]


def usual_mark(cells: Iterable[str | None], separator: str) -> str | None:
    """The decimal mark of a table's first cells. Where commas separate them, it is a point."""
    strings = words(pa.array(cells, pa.string()))
    if separator == "," and not pc.any(matches(strings, r"\D?[\d. ]+,\d+\D?")).as_py():
        return "."
    return evident_mark(strings)
