"""A column's cells as an Arrow array, and as words: trimmed, with their spellings reconciled."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells = Any  # an Arrow array, chunked or not
SAMPLE_ROWS = 2_000


def as_cells(values: Any) -> Cells:
    """Python or NumPy values in their own type, or as strings if they have several."""
    if getattr(values, "dtype", None) == "category":
        values = values.cat.rename_categories(str)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(pd.Series(values, dtype=object).astype("str"), pa.string())


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """One table below another. A column whose types cannot be reconciled becomes strings."""
    with suppress(pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.concat_tables(tables, promote_options="permissive")
    types = defaultdict(set)
    for field in chain.from_iterable(table.schema for table in tables):
        types[field.name].add(field.type)
    mark = (tables[0].schema.metadata or {}).get(b"decimal") or b"."

    def spelled(table: pa.Table) -> pa.Table:
        for position, field in enumerate(table.schema):
            if len(types[field.name]) > 1:
                cells = words(table[position])
                if pa.types.is_floating(field.type):
                    cells = pc.replace_substring(cells, ".", mark)
                table = table.set_column(position, field.name, cells)
        return table

    return pa.concat_tables(map(spelled, tables), promote_options="permissive")


def joined(pieces: Sequence[Cells]) -> Cells:
    return pa.chunked_array(
        [chunk for piece in pieces for chunk in getattr(piece, "chunks", [piece])], pieces[0].type
    )


def spread(rows: int, most: int = SAMPLE_ROWS) -> NDArray[np.int64]:
    """A fixed sample of row numbers in order: a file's first rows are often not typical."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def is_opaque(cells: Cells) -> bool:
    """Lists, objects and bytes."""
    extension = isinstance(cells.type, pa.BaseExtensionType)
    return extension or pa.types.is_nested(cells.type) or "binary" in str(cells.type)


def string_columns(table: pa.Table) -> dict[str, Cells]:
    columns = zip(table.column_names, table.columns, strict=True)
    return {
        name: cells
        for name, cells in columns
        if "string" in str(cells.type) and not is_opaque(cells)
    }


def words(cells: Cells) -> Cells:
    """Trimmed strings, of which the empty ones are missing."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    elif is_opaque(cells):
        cells = pa.array([str(cell or "") for cell in cells.to_pylist()])
    trimmed = pc.utf8_trim(cells.cast(pa.string()), " \t\r\n\0\xa0\u200b\u3000\ufeff")
    empty = pc.equal(trimmed, "")
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def filled(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(words(cells).is_valid())


def matches(strings: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(strings, f"^(?:{pattern})$")


def keys(strings: Cells) -> Cells:
    """What the spellings of one level share: "Cat" and "cat"; "1", "01" and "1.0".

    A single letter keeps its case, since "a" and "A" are often different things.
    """
    strings = pc.utf8_normalize(strings, "NFKC")
    strings = pc.replace_substring_regex(strings, r"^(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2")
    strings = pc.replace_substring_regex(strings, r"^(-?\d+),(\d+)$", r"\1.\2")
    return pc.if_else(pc.greater(pc.utf8_length(strings), 1), pc.utf8_lower(strings), strings)


def levels(strings: Cells) -> pd.Categorical:
    """Categories, each named by its commonest spelling."""
    encoded = joined([strings]).dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    by_count = np.argsort(-np.bincount(codes + 1, minlength=1)[1:], kind="stable")
    spellings = encoded.dictionary.take(by_count)
    merged, _ = pd.factorize(pd.array(keys(spellings), dtype="str"))
    names = pc.utf8_normalize(spellings.take(np.unique(merged, return_index=True)[1]), "NFC")
    names = pc.replace_substring_regex(names, r"^(-?\d+)[.,]0+$", r"\1")
    recode = np.append(merged[np.argsort(by_count)], -1)
    return pd.Categorical.from_codes(recode[codes], pd.array(names, dtype="str"))
