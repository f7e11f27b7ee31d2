"""When two spellings of a label or a category mean the same."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penex.data.dataset import Indices
from penex.data.tables.cells import Cells, joined, matches


def levels(strings: Cells) -> pd.Categorical:
    """A category for each spelling, the commonest first."""
    encoded = joined([strings]).dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    by_count = np.argsort(-np.bincount(codes + 1, minlength=1)[1:], kind="stable")
    # An accent may be stored with its letter or after it.
    names = pd.array(pc.utf8_normalize(encoded.dictionary.take(by_count), "NFC"), dtype="str")
    merged, names = pd.factorize(names)
    return pd.Categorical.from_codes(np.append(merged[np.argsort(by_count)], -1)[codes], names)


def merge_slips(column: pd.Categorical, labels: bool = False) -> tuple[pd.Categorical, list[str]]:
    """`levels` in which slips take the commonest spelling, and the spellings concerned.

    Slips are "1.0" for "1" among whole numbers, no-break spaces, full-width letters, and a word
    in lower, upper or title case; in `labels`, also a final full stop and doubled spaces.
    Case is kept where it may carry meaning: in one or two letters ("Aa" and "aa"), and if
    capitals stand in odd places ("hId" and "hid").
    """
    keys = pa.array(column.categories, pa.string())
    wide = pc.match_substring_regex(keys, r"[\xa0\x{ff00}-\x{ffef}]")
    keys = pc.if_else(wide, pc.utf8_normalize(keys, "NFKC"), keys)
    if labels:
        keys = pc.replace_substring_regex(keys, r"[\s\pZ]+", " ")
        keys = pc.replace_substring_regex(keys, r"([^.])\.$", r"\1")
    if not pc.any(matches(keys, r"-?\d+\.(0\d+|[1-9]\d*)")).as_py():
        keys = pc.replace_substring_regex(keys, r"^(-?\d+)\.0$", r"\1")
    lower = pc.utf8_lower(keys)
    if pc.count_distinct(lower).as_py() == len(keys):
        return column, []
    cases = lower, pc.utf8_upper(keys), pc.utf8_title(keys), pc.utf8_capitalize(keys)
    usual = np.any([pc.equal(keys, case) for case in cases], axis=0)
    usual &= np.asarray(matches(lower, r"(?s)(.*\pL){3}.*|no|ok"))
    keys = pc.if_else(pc.is_in(lower, lower.filter(~usual)), keys, lower)
    merged, _ = pd.factorize(pd.array(keys, dtype="str"))
    names = column.categories[np.unique(merged, return_index=True)[1]]
    slips = column.categories[np.bincount(merged)[merged] > 1]
    return (
        pd.Categorical.from_codes(np.append(merged, -1)[column.codes], names),
        sorted(slips, key=str.lower),
    )


def match(strings: Cells, known: Sequence[str]) -> Indices:
    """Each string's position among `known`, or -1.

    Another case or way of writing a number is forgiven, if only one known spelling can be meant.
    """
    spellings = pa.array(known, pa.string())
    exact = pc.index_in(strings, spellings)
    if exact.null_count > strings.null_count:
        keys = loose_keys(spellings)
        keys = pc.if_else(pd.Index(keys).duplicated(keep=False), None, keys)
        exact = pc.coalesce(exact, pc.index_in(loose_keys(strings), keys, skip_nulls=True))
    return np.asarray(exact.fill_null(-1), np.int64)


def loose_keys(strings: Cells) -> Cells:
    """What "Cat" and "cat" share, or "1", "01" and "1.0". A single letter keeps its case."""
    strings = pc.utf8_normalize(strings, "NFKC")
    strings = pc.replace_substring_regex(strings, r"^(-?)0*(\d+)(?:[.,]0+)?$", r"\1\2")
    strings = pc.replace_substring_regex(strings, r"^(-?\d+),(\d+)$", r"\1.\2")
    return pc.if_else(pc.greater(pc.utf8_length(strings), 1), pc.utf8_lower(strings), strings)
