"""review.html: one offline page on which a colleague checks rows."""

import base64
import io
import string
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from penex.data import Dataset
from penex.data.checked import content
from penex.data.dataset import Indices
from penex.data.images import Images
from penex.data.spreadsheets import guarded
from penex.noise import Correction
from penex.report.page import environment
from penex.storage import digest

_KEYED_CLASSES, _LIKELY = 10, 6
_SIDE, _LOSSLESS_SIDE = 640, 128


def render_review(
    dataset: Dataset, rows: Indices, to_check: pd.DataFrame, correction: Correction, saved_as: str
) -> str:
    """It shows neither the given label nor the model's choice, which would sway the answer."""
    table = guarded(to_check)
    lines = [
        ["" if cell is None else str(cell) for cell in line.values()] for line in table.to_pylist()
    ]
    classes = dataset.classes
    shown = content(dataset, rows)
    page = {
        "id": digest(classes, lines),
        "classes": classes,
        "answers": guarded(pd.DataFrame({"class": classes}))["class"].to_pylist(),
        "keys": _keys(classes),
        "header": table.column_names,
        "fields": list(shown),
        "saveAs": saved_as,
        "items": [
            {
                "name": _name(dataset, row),
                "line": line,
                "cells": cells,
                "image": dataset.kind == "images" and data_url(dataset.inputs, row, _SIDE),
                "likely": _likely(correction.probabilities[row], dataset.labels[row]),
            }
            for row, line, cells in zip(
                rows, lines, shown.fillna("").to_numpy().tolist(), strict=True
            )
        ],
    }
    return (
        environment()
        .get_template("review.html")
        .render(name=dataset.name, kind=dataset.kind, target=dataset.schema["target"], page=page)
    )


def data_url(images: Images, row: int, side: int) -> str:
    picture = images.open(row, side)
    picture.thumbnail((side, side))
    kind = "png" if max(picture.size) <= _LOSSLESS_SIDE else "jpeg"
    picture.info.clear()  # such as where a photograph was taken
    picture.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _name(dataset: Dataset, row: int) -> str:
    """Without a file's folder, which is its label."""
    name, id = dataset.origin.row_name(row), dataset.origin.rows.iloc[row].get("id")
    return PurePosixPath(name).name if pd.isna(id) else f"{id} ({name})"


def _likely(probabilities: Any, label: int) -> list[int]:
    """The classes that get a key, in their usual order."""
    if len(probabilities) <= _KEYED_CLASSES:
        return list(range(len(probabilities)))
    chances = np.where(np.arange(len(probabilities)) == label, np.inf, probabilities)
    return sorted(np.argsort(-chances)[:_LIKELY].tolist())


def _keys(classes: list[str]) -> str:
    """A class of one character is its own key. Otherwise no key begins a name, if that can be."""
    own = "".join(classes).lower()
    if (
        len(classes) <= _KEYED_CLASSES
        and own.isalnum()
        and len(own) == len(set(own)) == len(classes)
    ):
        return own
    initials, digits = {name[0].lower() for name in classes}, "1234567890"
    free = "".join(key for key in digits + string.ascii_lowercase if key not in initials)
    if initials & set(digits):  # "2" for the class 10 would invite slips
        free = free.lstrip(digits)
    return free[:_KEYED_CLASSES] if len(free) >= _KEYED_CLASSES else digits
