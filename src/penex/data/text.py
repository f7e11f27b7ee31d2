"""Documents, one in each file."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from penex.data.files import blocks, open_text, printable, reading
from penex.errors import InputError


def read_texts(paths: Sequence[str]) -> tuple[NDArray[np.object_], dict[int, str]]:
    """A text for every path, and the reason for each position that is unreadable."""
    texts, faults = np.full(len(paths), "", object), {}
    for row, path in enumerate(paths):
        try:
            with reading(Path(path)), open_text(Path(path)) as file:
                text = "".join(blocks(file)).strip()
            if "\0" in text[:1000]:
                raise InputError("not text")
            texts[row] = unicodedata.normalize("NFC", text)
        except InputError as error:
            faults[row] = printable(f"unreadable: {error}")
    return texts, faults
