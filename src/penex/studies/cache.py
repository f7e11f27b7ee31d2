"""A dataset's features in a file for the workers, which map arrays and read tables whole."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from penex.data.dataset import Dataset, Indices
from penex.storage import new_file

_ROWS_AT_ONCE = {"images": 64, "text": 256}


def write_features(
    folder: Path,
    dataset: Dataset,
    needed: Indices,
    features: Callable[[Indices], Any],
    progress: Callable[[int, int], None],
) -> Path:
    """Write `features` of the needed rows, piece by piece, unless a whole file is there already."""
    folder.mkdir(exist_ok=True)
    if dataset.kind == "table":
        with new_file(path := folder / "features.feather") as file:
            dataset.inputs.to_feather(file, compression="uncompressed")
        return path
    if _is_whole(path := folder / "features.npy"):
        return path
    with new_file(path) as file:
        for start in range(0, len(needed), _ROWS_AT_ONCE[dataset.kind]):
            progress(start, len(needed))
            rows = needed[start : start + _ROWS_AT_ONCE[dataset.kind]]
            values = features(rows)
            if start == 0:
                header = npy.header_data_from_array_1_0(values)
                npy.write_array_header_1_0(
                    file, header | {"shape": (needed[-1].item() + 1, *values.shape[1:])}
                )
                origin = file.tell()
            # Plain writes report a full disk, where writes to a mapping would crash.
            for row, value in zip(rows.tolist(), values, strict=True):
                file.seek(origin + row * value.nbytes)
                file.write(value.tobytes())
    progress(len(needed), len(needed))
    return path


def read_features(path: Path) -> Any:
    return (
        pd.read_feather(path) if path.suffix == ".feather" else np.load(path, "r").view(np.ndarray)
    )


def _is_whole(path: Path) -> bool:
    try:
        read_features(path)
    except (OSError, ValueError, EOFError):
        return False
    return True
