"""The options of each command, which are also the keywords of its Python function."""

import re
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from penex.errors import InputError

MOST_TRIALS = 12
AIMS = ("accuracy", "balanced_accuracy", "f1", "precision", "recall")
_RANGES = {
    "trials": (1, MOST_TRIALS),
    "seed": (0, 4 * 10**9),  # scikit-learn takes 32 bits
    "seeds": (1, 100),
    "check": (0, 10_000),
    "epochs": (1, 10_000),
    "workers": (1, 1024),
    "time_limit": (1, 10**7),
}


@dataclass(frozen=True, kw_only=True)
class Notation:
    decimal: str | None = None
    """The decimal mark, '.' or ',', of a file that is ambiguous."""
    date_order: str | None = None
    """'dmy' or 'mdy', for a file that is ambiguous."""
    header: bool | None = None
    """Whether a table's first row names its columns, if that is not evident."""
    sheet: str | None = None
    """The sheet of a workbook to read."""
    images: Path | None = None
    """The folder of the images that a table lists, if they are not beside or below it."""


@dataclass(frozen=True, kw_only=True)
class Reading(Notation):
    target: str | None = None
    """The column of labels."""
    text: str | None = None
    """The column of text to classify."""
    split: str | None = None
    """A column that says train, validation or test."""
    test: Path | None = None
    """A second file or folder, of test data."""
    groups: str | None = None
    """A column, such as a patient, whose rows must stay on one side of every split."""
    drop: tuple[str, ...] = ()
    """A column to leave out. Repeat for more."""
    keep: tuple[str, ...] = ()
    """A column to use although it looks like an identifier or a leak. Repeat for more."""
    categories: tuple[str, ...] = ()
    """A column to read as categories, exactly as written. Repeat for more."""

    def reading(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Reading)}


@dataclass(frozen=True, kw_only=True)
class Computing:
    device: str | None = None
    """Such as cpu or cuda:1. By default image and text networks use a GPU if there is one."""
    workers: int | None = None
    """Fits to run at once. By default one for each core, up to 8."""
    scheduler: str | None = None
    """The address of a Dask scheduler to spread the fits over."""

    @property
    def local_device(self) -> str | None:
        """With a scheduler, `device` names the workers', which this machine may lack."""
        return None if self.scheduler and self.device != "cpu" else self.device

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name, None)) is not None and not least <= value <= most:
                raise InputError(f"`{name}` must be from {least} to {most:,}, not {value}.")


@dataclass(frozen=True, kw_only=True)
class Fitting(Computing, Reading):
    model: str | None = None
    """A pretrained network for images or text: a Hugging Face name, timm/NAME, a folder or none."""
    fine_tune: bool = False
    """Train the pretrained network too, instead of only a head on its frozen features."""
    trials: int | None = None
    """Settings to try for each loss."""
    epochs: int | None = None
    """Passes over the training rows. By default this depends on their number."""
    wrong_share: float | None = None
    """The share of labels that are wrong at random, such as 0.1 or 0. By default, estimated."""
    optimise: str | None = None
    """What predictions aim for: accuracy, balanced_accuracy, f1, precision or recall.
    By default accuracy, but without overlooking a rare class."""
    positive: str | None = None
    """Of two classes, the one that precision, recall and F1 are about. By default, the rarer."""
    seed: int = 0
    """Fixes the splits, initial weights and batch order."""
    time_limit: float | None = None
    """Seconds to finish within. Every loss's budget shrinks alike."""

    def __post_init__(self) -> None:
        # A request is saved as JSON, which takes neither NumPy's numbers nor paths.
        for name, value in self.decisive().items():
            if isinstance(value, Path):
                object.__setattr__(self, name, str(value))
            elif hasattr(value, "item"):
                object.__setattr__(self, name, value.item())
        super().__post_init__()
        if self.optimise is not None:
            object.__setattr__(self, "optimise", _aim(self.optimise))

    def decisive(self) -> dict[str, Any]:
        """The options that change the result, given the data as it was read."""
        others = {field.name for field in fields(Reading) + fields(Computing)}
        return {name: value for name, value in vars(self).items() if name not in others}


@dataclass(frozen=True, kw_only=True)
class Correcting(Fitting):
    checked: tuple[Path, ...] = ()
    """A filled-in to-check.csv, or the file that review.html saves. Repeat for more."""
    id: str | None = None
    """A column that identifies the rows, such as a customer number."""

    def __post_init__(self) -> None:
        given: Any = self.checked  # in Python, one or more paths or DataFrames
        several = () if given is None else given if isinstance(given, list | tuple) else [given]
        object.__setattr__(self, "checked", tuple(several))
        super().__post_init__()

    @property
    def files(self) -> list[Path]:
        return [
            Path(each).expanduser() for each in self.checked if isinstance(each, str | PathLike)
        ]

    def decisive(self) -> dict[str, Any]:
        """Without what may change from round to round. A stored fit's key covers its targets."""
        rounds = "checked", "id", "check", "wrong_share", "optimise", "positive"
        return {name: value for name, value in super().decisive().items() if name not in rounds}


@dataclass(frozen=True, kw_only=True)
class Auditing(Correcting):
    check: int | None = None
    """How many rows to put up for checking. By default a twentieth, from 40 to 200."""


@dataclass(frozen=True, kw_only=True)
class Comparing(Fitting):
    train_size: int | None = None
    """Train and validate on only this many rows, for a low-data study."""
    label_noise: float | None = None
    """The share of training and validation labels to change, for a noisy-label study."""
    seeds: int | None = None
    """Repeats of each loss's tuned settings."""


@dataclass(frozen=True, kw_only=True)
class Reproducing(Computing):
    data: Path | None = None
    """A folder that holds the data. By default it is downloaded from its makers."""
    draw: Path | None = None
    """An .npz file with the split and the noisy labels to use. By default they are drawn."""
    preset: Literal["full", "cpu"] | None = None
    """The published protocol, or a smaller one. By default, full if there is a GPU."""
    method: tuple[str, ...] = ()
    """Train only with this loss, such as cross_entropy or penex_authors. Repeat for more."""
    seeds: int | None = None
    """Repeats of each loss."""
    epochs: int | None = None
    """Passes over the training rows, for a quick look."""


def _aim(typed: str) -> str:
    if (aim := re.sub(r"[- ]", "_", str(typed).lower())) not in AIMS:
        raise InputError(
            f"`optimise` must be {', '.join(AIMS[:-1])} or {AIMS[-1]}, not {typed!r}. It chooses "
            "the decision rule, which changes neither the AUC nor the log loss."
        )
    return aim
