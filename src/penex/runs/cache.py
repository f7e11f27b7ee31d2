"""A dataset's features in a file for the workers, which map arrays and read tables whole."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.learners.tasks import pieces
from penex.storage import naming, new_file, sync


def write_table(path: Path, frame: pd.DataFrame) -> None:
    with new_file(path) as file:
        frame.to_feather(file, compression="uncompressed")


def write_array(
    path: Path, rows: Indices, size: int, features: Callable[[Indices], NDArray[Any]]
) -> None:
    """Write the `features` of some rows, in ascending order and `size` at a time.

    The other rows read as zeros, so the file's name must say which rows it holds. A file that was
    cut short is carried on, since a network may have spent an hour on it.
    """
    done = _rows_in(path)
    for part in (part for part in pieces(rows, size) if part[-1] >= done):
        values = features(part)
        header = npy.header_data_from_array_1_0(values)
        header["shape"] = rows[-1].item() + 1, *values.shape[1:]
        with naming(path), path.open("r+b" if path.exists() else "wb") as file:
            npy.write_array_header_1_0(file, header)
            origin = file.tell()
            # Plain writes report a full disk, where writes to a mapping would crash.
            for row, value in zip(part.tolist(), values, strict=True):
                file.seek(origin + row * value.nbytes)
                file.write(value.tobytes())
            sync(file)


def _rows_in(path: Path) -> int:
    with suppress(OSError, ValueError), path.open("rb") as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        return (path.stat().st_size - file.tell()) // (math.prod(shape[1:]) * dtype.itemsize)
    return 0


def read_features(path: Path) -> Any:
    if path.suffix == ".feather":
        return pd.read_feather(path)
    return np.load(path, "r").view(np.ndarray)


def is_whole(path: Path) -> bool:
    try:
        read_features(path)
    except (OSError, ValueError, EOFError):
        return False
    return True
