"""Folders of images or of text files, one folder for each class."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.dataset import Dataset, Kind, Origin
from penex.data.files import printable, visible_files
from penex.data.grouping import grouped
from penex.data.labels import PART_WORDS, encode_labels
from penex.data.limits import LIMITS, check_limits
from penex.data.tables.columns import listing
from penex.data.text import read_texts
from penex.errors import InputError

ENDINGS: dict[Kind, str] = {
    "images": ".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .avif .ppm .pgm .pbm .heic",
    "text": ".txt .text .md .eml",
}
KINDS = {ending: kind for kind, endings in ENDINGS.items() for ending in endings.split()}


class File(NamedTuple):
    name: str
    path: str
    part: str
    label: str | None


def kind_of_file(name: str) -> Kind | None:
    """Files without an ending are text, as in archives of mail and news."""
    ending = Path(name).suffix.lower()
    return KINDS.get(ending) if ending else "text"


def read_files(paths: Sequence[str], kind: Kind) -> tuple[Any, dict[int, str]]:
    """An input for every path, and the reason for each position that is unreadable."""
    if kind == "images":
        from penex.data.images import ImageFiles

        return ImageFiles.probe(paths)
    return read_texts(paths)


def from_folder(folder: Path, test: Path | None) -> Dataset:
    files = _list(folder, "train", "") + (_list(test, "test", f"{test.name}/") if test else [])
    kinds = [kind_of_file(file.name) if file.label else None for file in files]
    kind = max(ENDINGS, key=kinds.count)
    if kind not in kinds:
        raise InputError(
            f"{folder} has no images or text files in class folders; "
            "give each class a folder, as in pets/cat/1.jpg, or name a table file."
        )
    wrong_kind = "not an image" if kind == "images" else "not a text file"
    left_out = {
        file.name: wrong_kind if file.label else "not in a class folder"
        for file, found in zip(files, kinds, strict=True)
        if found != kind
    }
    files = [file for file in files if file.name not in left_out]
    inputs, faults = read_files([file.path for file in files], kind)
    left_out |= {files[row].name: fault for row, fault in faults.items()}
    if len(faults) == len(files):
        raise InputError(f"No file in {folder} can be read; {files[0].name} is {faults[0]}.")
    files = [file for row, file in enumerate(files) if row not in faults]
    name, notes = printable(folder.resolve().name), list[str]()
    labels, classes = encode_labels(pa.array([file.label for file in files]), name, notes)
    if _are_parts(classes):
        raise InputError(
            f"{listing(classes)} in {name} look like parts of a split, not classes; "
            "lay the files out as train/CLASS/FILE and test/CLASS/FILE."
        )
    dataset = Dataset(
        name=name,
        kind=kind,
        inputs=inputs.readable() if kind == "images" else np.delete(inputs, list(faults)),
        labels=labels,
        classes=classes,
        groups=np.arange(len(files)),
        parts=np.array([file.part for file in files]),
        origin=Origin(pd.DataFrame({"file": [file.name for file in files]}), left_out, notes),
    )
    return grouped(dataset)


def _are_parts(names: list[str]) -> bool:
    """True of "training_set" and "test_set", but not of "steam train" and "toy train"."""
    found = (set(map(PART_WORDS.get, re.split(r"[\W_]", name.lower()))) - {None} for name in names)
    parts = list(map(frozenset, found))
    return all(parts) and len(set(parts)) > 1


def _list(folder: Path, part: str, prefix: str) -> list[File]:
    """Files as class/name, or as part/class/name if there are classes in a training folder."""
    names = list(islice(visible_files(folder), LIMITS["files"] + 1))
    check_limits(folder.name, files=len(names))
    steps = [printable(name).split("/")[:-1] for name in names]
    has_parts = any(len(each) > 1 and PART_WORDS.get(each[0].lower()) == part for each in steps)
    files, root = [], folder.resolve()
    for name, folders in zip(names, steps, strict=True):
        own_part = PART_WORDS.get(folders.pop(0).lower()) if has_parts and folders else part
        label = folders[0] if own_part and folders else None
        files.append(File(printable(prefix + name), f"{root}/{name}", own_part or part, label))
    return files
