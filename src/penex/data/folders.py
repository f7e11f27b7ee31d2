"""Folders of images or of text files, one folder for each class."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from penex.data.dataset import Dataset, Kind, Origin, Quotation
from penex.data.files import kind_of_file, printable, visible_files
from penex.data.grouping import grouped
from penex.data.labels import PART_WORDS, encode_labels, part_named
from penex.data.limits import LIMITS, check_limits
from penex.data.names import listing
from penex.data.text import read_texts
from penex.errors import InputError


class File(NamedTuple):
    name: str
    path: str
    part: str
    label: str | None


def read_files(
    paths: Sequence[str], kind: Kind, trained: Mapping[str, Any] | None = None
) -> tuple[Any, dict[int, str]]:
    """An input for every path, and the reason for each position that is unreadable."""
    if kind == "text":
        return read_texts(paths)
    from penex.data.images import ImageFiles

    return ImageFiles.probe(paths, trained)


def may_be(name: str, kind: str) -> bool:
    """A file without an ending may be an image or a text."""
    return kind_of_file(name) == kind or (kind == "images" and not Path(name).suffix)


def from_folder(folder: Path, test: Path | None) -> Dataset:
    found = _list(folder, "train", "") + (_list(test, "test", f"{test.name}/") if test else [])
    kinds = [kind_of_file(file.name) for file in found if file.label]
    kind: Kind = "text" if kinds.count("text") > kinds.count("images") else "images"
    if kind not in kinds:
        raise InputError(
            f"{folder} has no images or text files in class folders; "
            "give each class a folder, as in pets/cat/1.jpg, or name a table file."
        )
    wrong_kind = "not an image" if kind == "images" else "not a text file"
    left_out = {
        file.name: wrong_kind if file.label else "not in a class folder"
        for file in found
        if not (file.label and may_be(file.name, kind))
    }
    files = [file for file in found if file.name not in left_out]
    inputs, faults = read_files([file.path for file in files], kind)
    left_out |= {files[row].name: fault for row, fault in faults.items()}
    files = [file for row, file in enumerate(files) if row not in faults]
    given = {file.part for file in found if file.label} | ({"test"} if test else set())
    for part in sorted(given - {file.part for file in files}):
        why = [f"; {f.name} is {left_out[f.name]}" for f in found if f.part == part][:1]
        raise InputError(f"No {part} file of {folder} can be used{''.join(why)}.")

    left_out = {file: Quotation(why) for file, why in left_out.items()}
    name, notes = printable(folder.resolve().name), list[str]()
    labels, classes = encode_labels(pa.array([file.label for file in files]), name, notes)
    if len(parts := set(map(part_named, classes))) > 1 and None not in parts:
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
        schema=inputs.to_schema() if kind == "images" else {},
        origin=Origin(pd.DataFrame({"file": [file.name for file in files]}), left_out, notes),
    )
    return grouped(dataset)


def _list(folder: Path, part: str, prefix: str) -> list[File]:
    """Files as class/name, or as part/class/name if there are classes in a training folder."""
    names = list(islice(visible_files(folder), LIMITS["files"] + 1))
    check_limits(folder.name, files=len(names))
    root = folder.resolve()
    steps = [_folders(printable(name), root.name) for name in names]
    parts = {top: part_named(top) for top in {each[0] for each in steps if each}}
    nested = {each[0] for each in steps if len(each) > 1 and parts[each[0]] == part}
    # "seg_train" is a part beside "seg_test", but "steam train" is a class beside "toy train".
    has_parts = nested and (
        len(set(parts.values()) - {None}) > 1 or any(top.lower() in PART_WORDS for top in nested)
    )
    files = []
    for name, folders in zip(names, steps, strict=True):
        own_part = parts[folders.pop(0)] if has_parts and folders else part
        label = folders[0].strip() if own_part and folders else None
        files.append(File(printable(prefix + name), f"{root}/{name}", own_part or part, label))
    return files


def _folders(name: str, root: str) -> list[str]:
    """The folders on a file's path. Unzipping often doubles a part's, as in train/train/cat."""
    steps = [root, *name.split("/")[:-1]]
    for place in 2, 1:
        if steps[place + 1 :] and steps[place] == steps[place - 1] and part_named(steps[place]):
            del steps[place]
    return steps[1:]
