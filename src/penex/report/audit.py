"""An audit's report.html."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from penex.data import Dataset, preview
from penex.data.dataset import Indices
from penex.options import Auditing
from penex.report.page import environment
from penex.report.review import data_url

_ROWS_SHOWN, _THUMBNAIL = 25, 128


def render_audit(
    summary: Mapping[str, Any], dataset: Dataset, doubted: Indices, labels: pd.DataFrame
) -> str:
    """`doubted` are the rows in the order of `labels`. The page loads nothing."""
    rows = [
        line
        | {
            "name": dataset.origin.row_name(row),
            "preview": preview(dataset, row),
            "image": dataset.kind == "images" and data_url(dataset.inputs, row, _THUMBNAIL),
        }
        for row, line in zip(doubted, labels.head(_ROWS_SHOWN).to_dict("records"), strict=False)
    ]
    return environment().get_template("audit.html").render(summary, rows=rows)


def commands(
    data: Any, out: Path, options: Auditing, moved: Mapping[Path, Path], saved_as: str
) -> dict[str, str]:
    """The next round's "audit" and "fit", and "fit_now" for the checks so far."""
    now = {old.resolve(): new for old, new in moved.items()}
    checked = [now.get(file.resolve(), file) for file in options.files]

    def line(command: str, files: list[Path], folder: Path) -> str:
        words: list[Any] = [
            "penex",
            command,
            data if isinstance(data, str | os.PathLike) else "DATA",
        ]
        given = {each.name: getattr(options, each.name) for each in fields(options)}
        given |= {"checked": tuple(files), "out": folder}
        usual = vars(Auditing()) | {"check": options.check}
        for name, value in given.items():
            if isinstance(value, str | int | float | os.PathLike | tuple) and value != usual.get(
                name
            ):
                flag = f"--{name.replace('_', '-')}"
                for each in value if isinstance(value, tuple) else [value]:
                    words += [flag] if each is True else [flag, each]
        return shlex.join(map(str, words))

    more = [*checked, out / saved_as]
    return {
        "audit": line("audit", more, out),
        "fit": line("fit", more, Path("model")),
        "fit_now": line("fit", checked, Path("model")),
    }
