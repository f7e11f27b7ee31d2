"""JSON records, one on each line or all in an array, parsed by Arrow."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from penex.data.files import blocks, open_text
from penex.data.names import fold
from penex.data.tables.layout import Layout, column_names
from penex.errors import InputError

VALUE = r'"((?:[^"\\]|\\.)*)"|(-?\d[\d.eE+-]*|true|false)|NaN|-?Infinity'
TAG = "'"  # in front of a string, it stops Arrow from taking the string for a date


def read_json(path: Path, layout: Layout) -> Iterator[pa.Table]:
    with open_text(path) as file:
        is_array = file.read(100).lstrip().startswith("[")
        file.seek(0)
        if is_array or ".json" in map(str.lower, path.suffixes[-2:]):
            text = file.read()
            yield _table(f'{{"rows": {text}}}' if is_array else text, layout, whole=True)
            return
        line = 1
        for block in filterfalse(str.isspace, blocks(file)):
            try:
                yield _table(block, layout)
            except pa.ArrowInvalid:
                _blame_a_line(block, line, path)
                raise
            line += block.count("\n")


def _table(text: str, layout: Layout, whole: bool = False) -> pa.Table:
    """With Arrow's own types where they lose nothing, and otherwise as strings."""
    verbatim = set(map(fold, layout.verbatim or ()))
    with suppress(pa.ArrowInvalid):  # as for a field with both numbers and strings
        table = _parse(text, whole)
        if not any(_is_altered(table[n], fold(n) in verbatim) for n in table.column_names):
            return table
    table = _parse(pc.replace_substring_regex(text, VALUE, rf'"{TAG}\1\2"').as_py(), whole)
    columns = [pc.utf8_slice_codeunits(c, 1) if c.type == "string" else c for c in table.columns]
    return pa.table(columns, names=column_names(name[1:] for name in table.column_names))


def _is_altered(cells: pa.ChunkedArray, verbatim: bool) -> bool:
    """Floats round long identifiers, and timestamps forget how they were written."""
    if pa.types.is_floating(cells.type):
        return bool(pc.greater_equal(pc.max(pc.abs(cells)), 2.0**53).as_py())
    return verbatim and pa.types.is_timestamp(cells.type)


def _parse(text: str, whole: bool) -> pa.Table:
    from pyarrow import json

    encoded = text.encode()
    one_block = json.ReadOptions(use_threads=False, block_size=len(encoded) + 1)
    table = json.read_json(pa.py_buffer(encoded), one_block)
    # One object that holds the list of records, as in {"data": [...]}.
    lists = [pc.list_flatten(c) for c in table.columns if pa.types.is_list(c.type)]
    records = [each for each in lists if pa.types.is_struct(each.type)]
    if whole and len(table) == len(records) == 1:
        table = pa.Table.from_struct_array(records[0])
    return table.rename_columns(column_names(table.column_names))


def _blame_a_line(block: str, first: int, path: Path) -> None:
    for number, line in enumerate(block.split("\n"), first):
        try:
            _table(line.strip() or "{}", Layout())
        except pa.ArrowInvalid:
            raise InputError(
                f"Line {number} of {path.name} is not a JSON object; write one whole object a line."
            ) from None
