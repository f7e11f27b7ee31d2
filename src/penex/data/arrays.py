"""Arrays and lists, in memory or in .npz files."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.dataset import PARTS, Dataset, Origin, numbered_rows
from penex.data.files import reading
from penex.data.grouping import grouped
from penex.data.labels import PART_WORDS, encode_labels, has_label, refuse_continuous
from penex.data.limits import check_limits
from penex.data.names import listing
from penex.data.tables.cells import as_cells, joined, words
from penex.errors import InputError

Array = NDArray[Any]
Pair = tuple[Array, Array | None]  # inputs and their labels
LAYOUTS = [  # the names of the inputs and of the labels, and their part
    *((f"x_{word}", f"y_{word}", part) for word, part in PART_WORDS.items()),
    *((f"{word}_images", f"{word}_labels", part) for word, part in PART_WORDS.items()),
    ("x", "y", "train"),
    ("images", "labels", "train"),
]


def read_npz(path: Path, notes: list[str]) -> dict[str, Pair]:
    """The arrays of each part. Labels are class names if the file lists its `classes`."""
    with reading(path), path.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path.name} is not an .npz archive; save it with numpy.savez.")
        file.seek(0)
        archive = np.load(file, allow_pickle=False)
        check_limits(path.name, bytes=sum(entry.file_size for entry in archive.zip.infolist()))
        try:
            arrays = {key.lower(): archive[key] for key in archive}
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise InputError(
                f"{path.name} holds pickled objects, which are unsafe to load; "
                "save arrays of numbers or strings."
            ) from None
    if not all(isinstance(each, np.ndarray) for each in arrays.values()):
        raise InputError(f"{path.name} holds other files than arrays; save it with numpy.savez.")
    if len(arrays) == 1:
        return {"train": (*arrays.values(), None)}  # type: ignore[dict-item]
    names = {part: (x, y) for x, y, part in reversed(LAYOUTS) if x in arrays}
    found = {part: (arrays[x], arrays.get(y)) for part, (x, y) in names.items()}
    if not found:
        raise InputError(
            f"{path.name} holds {listing(arrays)}; name the arrays x and y, x_train and y_train, "
            "or train_images and train_labels."
        )
    if unused := sorted(arrays.keys() - {"classes", *chain(*names.values())}):
        notes.append(f"Arrays of {path.name} that are not used: {listing(unused)}.")
    return {
        part: (found[part][0], _named(found[part][1], arrays.get("classes"), path))
        for part in PARTS
        if part in found
    }


def _named(labels: Array | None, classes: Array | None, path: Path) -> Array | None:
    if labels is None or classes is None or (labels := as_labels(labels)).dtype.kind not in "iuf":
        return labels
    if classes.ndim != 1:
        raise InputError(f"In {path.name}, classes must list the classes' names; or leave it out.")
    if not np.isin(labels, np.arange(len(classes))).all():
        raise InputError(
            f"{path.name} lists {len(classes)} classes but has other labels; number them from 0."
        )
    return classes[labels.astype(int)]


def as_array(values: Any) -> Array:
    """Strings stay objects: NumPy would pad each to the length of the longest."""
    if isinstance(values, list | tuple) and any(isinstance(each, str) for each in values):
        return np.array(values, object)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("The rows or images differ in shape; give them all the same.") from None
    if not array.ndim or not array.size:
        raise InputError("There is no data; pass a path, a DataFrame, an array or a list of texts.")
    return array


def as_labels(values: Any) -> Array:
    """One label a row, from a vector, a column or one-hot rows."""
    labels = as_array(values)
    labels = (
        np.char.decode(labels, errors="backslashreplace") if labels.dtype.kind == "S" else labels
    )
    if labels.shape[1:] in ((), (1,)):
        return labels.ravel()
    if (
        labels.ndim == 2
        and np.isin(labels, (0, 1)).all()
        and ((labels == 1).sum(axis=1) == 1).all()
    ):
        return labels.argmax(axis=1)
    raise InputError(f"The labels have shape {labels.shape}; penex needs one class for each row.")


def as_frame(array: Array) -> pd.DataFrame:
    """Texts as a column "text", or a matrix as columns "x1", "x2" and so on."""
    if array.ndim == 2:
        return pd.DataFrame(array, columns=[f"x{n + 1}" for n in range(array.shape[1])], copy=False)
    if array.ndim != 1 or not any(isinstance(each, str) for each in array):
        raise InputError(
            f"An array of shape {array.shape} is neither texts nor a table; "
            "a table has shape (rows, columns)."
        )
    return pd.DataFrame({"text": array}, dtype=object)


def checked_labels(inputs: Any, labels: Any, name: str) -> Array:
    if labels is None or isinstance(labels, str):
        raise InputError(f"{name} has no labels; give one for each row, as `y` or `target`.")
    if len(labels := as_labels(labels)) != len(inputs):
        raise InputError(
            f"{name} has {len(inputs):,} rows and {len(labels):,} labels; give one label a row."
        )
    return labels


def check_parts(pairs: Mapping[str, Pair], name: str) -> None:
    """Refuse parts that cannot have been prepared in the same way."""
    parts = {part: as_array(inputs) for part, (inputs, _) in pairs.items()}
    shapes = {part: inputs.shape[1:] for part, inputs in parts.items()}
    if len(set(shapes.values())) > 1:
        found = ", ".join(f"{shape} for {part}" for part, shape in shapes.items())
        raise InputError(f"The parts of {name} differ in shape: {found}; make them alike.")
    if len(parts) > 1 and all(x.ndim > 2 and x.dtype.kind in "buif" for x in parts.values()):
        peaks = {part: float(inputs.max()) for part, inputs in parts.items()}
        if max(peaks.values()) > 10 * min(peaks.values()) > 0:
            found = ", ".join(f"{peak:g} for {part}" for part, peak in peaks.items())
            raise InputError(f"The brightest pixels of {name} are {found}; scale the parts alike.")


def from_image_arrays(pairs: Mapping[str, Pair], name: str) -> Dataset:
    from penex.data.images import from_array
    from penex.data.images.pixels import USUAL_RANGES

    cells = joined([words(as_cells(checked_labels(*pair, name))) for pair in pairs.values()])
    keep = has_label(cells)
    if not keep.any():
        raise InputError(f"{name} has no labels; give one for each image.")
    notes = [] if keep.all() else [f"Images left out for having no label: {(~keep).sum():,}."]
    pixels = np.concatenate([inputs for inputs, _ in pairs.values()])
    images, pixel_range = from_array(pixels if keep.all() else pixels[keep])
    refuse_continuous(cells.filter(keep), f"The target of {name}")
    labels, classes = encode_labels(cells.filter(keep), name, notes)
    deep = pixel_range not in USUAL_RANGES  # then it also suits files with more than 8 bits
    sizes = [len(inputs) for inputs, _ in pairs.values()]
    kept = map(np.flatnonzero, np.split(keep, np.cumsum(sizes)[:-1]))
    rows = numbered_rows({part: each + 1 for part, each in zip(pairs, kept, strict=True)})
    dataset = Dataset(
        name=name,
        kind="images",
        inputs=images,
        labels=labels,
        classes=classes,
        groups=np.arange(len(labels)),
        parts=np.repeat(list(pairs), sizes)[keep],
        schema={key: list(pixel_range) for key in ["pixel_range", *["deep_range"] * deep]},
        origin=Origin(rows, notes=notes),
    )
    return grouped(dataset)
