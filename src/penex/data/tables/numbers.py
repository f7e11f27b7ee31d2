"""Numbers as people write them: 1,234.5 or 1.234,5, (12) or 12- for -12, $3, 15% and 4 kg."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from penex.data.tables.cells import Cells, matches, words

MARKS = ".,"


def parse_numbers(strings: Cells, mark: str) -> Cells:
    """Floats, missing where a string is no number with this decimal mark."""
    thousands = MARKS.replace(mark, "")
    if not pc.any(pc.match_substring(strings, thousands)).as_py():
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring(strings, mark, ".").cast(pa.float64())
    bare = _without_unit(pc.utf8_normalize(strings, "NFKC"))
    for pattern, replacement in (
        (r"\s*[\p{Sc}%]\s*", ""),
        (r"^\((.+)\)$|^(.+)-$|^[\x{2212}\x{2013}](.+)$", r"-\1\2\3"),
    ):
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    gap = rf"[{thousands} '\x{{2019}}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?(,\d\d)+{gap}\d{{3}}"
    valid = matches(bare, rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    digits = pc.replace_substring_regex(pc.if_else(valid, bare, None), gap, "")
    values = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(strings, "%"), pc.divide(values, 100), values)


def evident_mark(strings: Cells) -> str | None:
    """The decimal mark under which more of the strings are numbers, if there is one."""
    marked = strings.filter(pc.match_substring_regex(strings, r"[.,]\d"))
    point, comma = (pc.count(parse_numbers(marked, mark)).as_py() for mark in MARKS)
    return None if point == comma else MARKS[comma > point]


def usual_mark(cells: Iterable[str | None], delimiter: str) -> str | None:
    """The decimal mark of a table's first cells. Where commas separate them, it is a point."""
    strings = words(pa.array(cells, pa.string()))
    if delimiter == "," and not pc.any(matches(strings, r"\D?[\d. ]+,\d+\D?")).as_py():
        return "."
    return evident_mark(strings)


def _without_unit(strings: Cells) -> Cells:
    """A unit is dropped only if all share it: 5 g is not 5 kg."""
    first = next(iter(strings.drop_null()), "")
    unit = re.search(r"(?<=\d)( [^\d\s]\S*|[^\W\d]{2,})$", str(first))
    if unit and pc.all(pc.ends_with(strings, unit[0])).as_py():
        return pc.utf8_slice_codeunits(strings, 0, -len(unit[0]))
    return strings
