"""From inputs to features that no split can change, and that are therefore computed only once."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from penex.errors import InputError
from penex.training.devices import choose_device
from penex.training.examples import Rows

if TYPE_CHECKING:
    from penex.learners.backbones import Backbone


@dataclass(frozen=True)
class Frontend:
    """Leaves a table as it is."""

    name: ClassVar[str] = "table"

    @property
    def rows_at_once(self) -> int:
        return 16_384

    @property
    def revision(self) -> str | None:
        """Changes if the same settings would now give other features."""
        return None

    def features(self, inputs: Any, rows: Rows, device: str | None) -> Any:
        """A DataFrame or an array, for some rows of what `Dataset.inputs` holds."""
        return inputs if len(rows) == len(inputs) else inputs.iloc[rows]

    def save(self, folder: Path) -> None:
        """Write what `to_json` cannot hold."""

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


@dataclass(frozen=True)
class Pixels(Frontend):
    """Images as bytes of shape (rows, side, side, 3)."""

    side: int = 32

    name = "pixels"
    rows_at_once = 256

    def features(self, inputs: Any, rows: Rows, device: str | None) -> Any:
        return inputs.read(rows, self.side)


@dataclass(frozen=True)
class Pretrained(Frontend):
    """A pretrained network's features if it is `frozen`, and otherwise its pixels or tokens."""

    model: str  # a Hugging Face name or a folder
    frozen: bool = True
    tokens: int = 256  # the most that are read of a text
    copy: Path | None = None  # in a saved model, which reads nothing else

    name = "pretrained"

    @cached_property
    def backbone(self) -> "Backbone":
        from penex.learners import backbones  # needs torch and transformers

        if self.copy:
            return backbones.load_copy(self.copy, self.tokens)
        return backbones.load(self.model, self.tokens)

    @property
    def rows_at_once(self) -> int:
        return self.backbone.rows_at_once

    @cached_property
    def revision(self) -> str | None:
        from penex.learners import backbones

        _ = self.backbone  # which downloads it
        return backbones.revision(str(self.copy or self.model))

    def check_reads(self, kind: str) -> None:
        if self.backbone.kind != kind:
            raise InputError(
                f"{self.model} is a model for {self.backbone.kind}, and the data is {kind}."
            )

    def features(self, inputs: Any, rows: Rows, device: str | None) -> Any:
        raw = self.backbone.prepare(inputs, np.asarray(rows))
        return self.backbone.embed(raw, choose_device(device)) if self.frozen else raw

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_json().items() if name != "copy"}

    def __getstate__(self) -> dict[str, Any]:
        """Workers load the network themselves, if they need it."""
        return {name: value for name, value in vars(self).items() if name != "backbone"}
