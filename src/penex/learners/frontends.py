"""From inputs to features that no split can change, and that are therefore computed only once."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from penex.errors import InputError
from penex.learners.terms import hashed_terms
from penex.training.devices import choose_device
from penex.training.examples import Rows

if TYPE_CHECKING:
    from penex.learners.backbones import Backbone


@dataclass(frozen=True)
class Frontend:
    """Leaves a table as it is, but for its columns of free text."""

    name: ClassVar[str] = "table"
    reads_text: ClassVar[bool] = False

    @property
    def rows_at_once(self) -> int:
        return 16_384

    @property
    def revision(self) -> str | None:
        """Changes if the same settings would now give other features."""
        return None

    def features(self, inputs: Any, rows: Rows, device: str | None) -> Any:
        """A DataFrame or an array, for some rows of what `Dataset.inputs` holds."""
        frame = as_frame(inputs if len(rows) == len(inputs) else inputs.take(rows))
        if not (names := text_columns(frame)):
            return frame
        encoded = frame.drop(columns=names)
        for name in names if self.reads_text else ():
            texts = frame[name].fillna("").to_numpy(object)
            encoded[name] = np.array(self.encode(texts, device), object)
        return encoded

    def encode(self, texts: Any, device: str | None) -> list[bytes]:
        """What stands for each text in a DataFrame, if the frontend `reads_text`."""
        raise NotImplementedError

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
class Terms(Frontend):
    """A DataFrame in which each text is the hashes of its terms."""

    name, reads_text = "terms", True
    rows_at_once = 2048

    def encode(self, texts: Any, device: str | None) -> list[bytes]:
        return [hashed_terms(text) for text in texts]


@dataclass(frozen=True)
class Pretrained(Frontend):
    """A pretrained network's features if it is `frozen`, and otherwise its pixels or tokens.

    A table stays a table, in which each text is the bytes of its features.
    """

    model: str  # a Hugging Face name or a folder
    frozen: bool = True
    tokens: int = 256  # the most that are read of a text
    side: int | None = None  # in pixels, in place of the network's own resolution
    copy: Path | None = None  # in a saved model, which reads nothing else

    name, reads_text = "pretrained", True

    @cached_property
    def backbone(self) -> "Backbone":
        from penex.learners import backbones  # needs torch and transformers

        if self.copy:
            return backbones.load_copy(self.copy, self.tokens, self.side)
        return backbones.load(self.model, self.tokens, self.side)

    @property
    def rows_at_once(self) -> int:
        return self.backbone.rows_at_once

    @cached_property
    def revision(self) -> str | None:
        return self.backbone.contract.get("revision")

    def check_reads(self, kind: str) -> None:
        if self.backbone.kind != kind:
            raise InputError(
                f"{self.model} is a model for {self.backbone.kind}, and the data is {kind}."
            )

    def features(self, inputs: Any, rows: Rows, device: str | None) -> Any:
        if isinstance(inputs, pd.DataFrame):
            return super().features(inputs, rows, device)
        raw = self.backbone.prepare(inputs, np.asarray(rows))
        if self.frozen:
            return self.backbone.embed(raw, choose_device(device))
        # Pixels are cached for every epoch, and half precision is finer than their 8 bits.
        return raw.astype(np.float16) if raw.dtype == np.float32 else raw

    def encode(self, texts: Any, device: str | None) -> list[bytes]:
        return [row.tobytes() for row in self.features(texts, np.arange(len(texts)), device)]

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_json().items() if name != "copy"}

    def __getstate__(self) -> dict[str, Any]:
        """Too large to go with every task. A worker that needs it loads it, or is sent it."""
        return {name: value for name, value in vars(self).items() if name != "backbone"}


def as_frame(inputs: Any) -> pd.DataFrame:
    """A table's inputs as they are, and texts as a table of one column."""
    is_table = isinstance(inputs, pd.DataFrame)
    return inputs if is_table else pd.DataFrame({"text": pd.array(inputs, "str")})


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype)]


def encoded_texts(frame: pd.DataFrame) -> pd.DataFrame:
    """The columns that `Frontend.encode` filled."""
    return frame[[name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]]
