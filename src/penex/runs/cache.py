"""A dataset's features in a file for the workers, which map arrays and read tables whole."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.typing import NDArray

from penex.data.dataset import Indices
from penex.learners.tasks import pieces
from penex.storage import new_file


def write_table(path: Path, frame: pd.DataFrame) -> None:
    with new_file(path) as file:
        frame.to_feather(file, compression="uncompressed")


def write_array(
    path: Path, rows: Indices, size: int, features: Callable[[Indices], NDArray[Any]]
) -> None:
    """Write the `features` of some rows, in ascending order and `size` at a time.

    The other rows read as zeros, so the file's name must say which rows it holds.
    """
    with new_file(path) as file:
        for place, part in enumerate(pieces(rows, size)):
            values = features(part)
            if place == 0:
                header = npy.header_data_from_array_1_0(values)
                shape = rows[-1].item() + 1, *values.shape[1:]
                npy.write_array_header_1_0(file, header | {"shape": shape})
                origin = file.tell()
            # Plain writes report a full disk, where writes to a mapping would crash.
            for row, value in zip(part.tolist(), values, strict=True):
                file.seek(origin + row * value.nbytes)
                file.write(value.tobytes())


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
