"""A text as a set of hashed terms. Saved models depend on every detail here."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

import numpy as np

_CHARACTERS_READ = 10_000
# `\w` would cut Thai and Hindi words at every vowel sign.
_WORD_OR_MARK = re.compile(r"[^\s!-/:-@\[-`{-~]+|\S")


def hashed_terms(text: str) -> bytes:
    """Four bytes for each distinct word, pair of words, and run of characters within a word."""
    words = _WORD_OR_MARK.findall(unicodedata.normalize("NFKC", text[:_CHARACTERS_READ]).casefold())
    pairs = (_hash(f"{first} {second}") for first, second in pairwise(["", *words]))
    return np.array(sorted({*pairs, *chain(*map(_within, set(words)))}), "<u4").tobytes()


@lru_cache(maxsize=20_000)
def _within(word: str) -> list[int]:
    """Outside ASCII there may be no spaces, and one character may be a whole word."""
    marked, lengths = f"<{word}>", (3, 4) if word.isascii() else (1, 2, 3, 4)
    runs = (marked[start : start + n] for n in lengths for start in range(len(marked) - n + 1))
    return [_hash(marked), *map(_hash, runs)]


def _hash(term: str) -> int:
    return crc32(term.encode(errors="replace"))
