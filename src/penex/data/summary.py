"""What a dataset holds, in brief."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from penex.data.dataset import PARTS, Dataset
from penex.data.grouping import row_hashes

PREVIEW_LENGTH = 160


def describe(dataset: Dataset) -> dict[str, Any]:
    """What was understood, as plain JSON."""
    counts = np.bincount(dataset.labels, minlength=len(dataset.classes)).tolist()
    parts = {part: int(np.sum(dataset.parts == part)) for part in PARTS}
    columns = dataset.inputs.items() if dataset.kind == "table" else ()
    missing = ((name, int(np.count_nonzero(column.isna()))) for name, column in columns)
    return {
        "name": dataset.name,
        "kind": dataset.kind,
        "rows": len(dataset.labels),
        "target": dataset.schema.get("target"),
        "classes": dict(zip(dataset.classes, counts, strict=True)),
        "columns": dataset.schema.get("columns", {}),
        "missing": {column: count for column, count in missing if count},
        "image_size": list(dataset.inputs.size) if dataset.kind == "images" else None,
        "left_out": dataset.origin.left_out,
        "duplicates": dataset.origin.duplicates,
        "parts": {part: count for part, count in parts.items() if count},
        "notes": dataset.notes,
    }


def fingerprint(dataset: Dataset) -> str:
    """A hash of all that affects training, whatever the file's name, place and format."""
    digest = hashlib.sha256(
        json.dumps([dataset.kind, dataset.classes, dataset.schema.get("columns", {})]).encode()
    )
    parts = [np.asarray(dataset.parts == part) for part in PARTS]
    for array in (row_hashes(dataset.inputs), dataset.labels, dataset.groups, *parts):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def preview(dataset: Dataset, row: int) -> str:
    """One short line by which to recognise a row."""
    if dataset.kind == "images":
        return dataset.origin.row_name(row)
    if dataset.kind == "text":
        line = " ".join(dataset.inputs[row].split())
    else:
        cells = dataset.inputs.iloc[row, :40].items()
        line = ", ".join(f"{column}={_show(cell)}" for column, cell in cells if pd.notna(cell))
    return line if len(line) <= PREVIEW_LENGTH else line[: PREVIEW_LENGTH - 1] + "…"


def _show(cell: Any) -> str:
    if isinstance(cell, str):
        return " ".join(cell.split())
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
