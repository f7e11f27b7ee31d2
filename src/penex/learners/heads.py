"""Learners on a pretrained network's frozen features, alone or beside a table's other columns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.tables.encoding import TableEncoder
from penex.learners.frontends import Pretrained, encoded_texts
from penex.learners.linear import Linear
from penex.learners.mlp import MLP
from penex.learners.network import epochs_for

Floats = NDArray[np.float32]
_COMPONENTS = 24
_FITTED_ROWS = 10_000


@dataclass(frozen=True)
class Standardised:
    """The pretrained features alone, centred. One scale for all keeps their distances."""

    mean: Floats
    scale: float

    @classmethod
    def fit(cls, frame: pd.DataFrame, weights: Any = None) -> Self:
        vectors = _vectors(frame)
        return cls(vectors.mean(0), float(vectors.var(0).mean()) ** 0.5 or 1.0)

    def transform(self, frame: pd.DataFrame) -> Floats:
        return (_vectors(frame) - self.mean) / self.scale

    def to_json(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "scale": self.scale}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(np.array(saved["mean"], np.float32), saved["scale"])


@dataclass(frozen=True)
class ColumnsAndComponents:
    """A table's columns, and the main principal components of its texts' features.

    All the hundreds of features would drown a few columns, whether or not the text matters.
    """

    table: TableEncoder
    mean: Floats
    axes: Floats  # of shape (features, components), scaled to give the first unit variance

    @classmethod
    def fit(cls, frame: pd.DataFrame, weights: Any = None) -> Self:
        vectors = _vectors(frame.iloc[:: 1 + len(frame) // _FITTED_ROWS])
        variances, axes = np.linalg.eigh(np.cov(vectors.T, bias=True))
        axes = axes[:, -_COMPONENTS:] / max(variances[-1], 1e-12) ** 0.5
        table = TableEncoder.fit(frame.drop(columns=encoded_texts(frame).columns), weights)
        return cls(table, vectors.mean(0), axes.astype(np.float32))

    def transform(self, frame: pd.DataFrame) -> Floats:
        return np.hstack([self.table.transform(frame), (_vectors(frame) - self.mean) @ self.axes])

    def to_json(self) -> dict[str, Any]:
        arrays = {"mean": self.mean.tolist(), "axes": self.axes.tolist()}
        return {"table": self.table.to_json(), **arrays}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        mean, axes = (np.array(saved[name], np.float32) for name in ("mean", "axes"))
        return cls(TableEncoder.from_json(saved["table"]), mean, axes)


@dataclass(frozen=True, kw_only=True)
class Head(MLP):
    """Good features need little depth and few epochs, and are soon overfitted."""

    frontend: Pretrained
    widths: tuple[int, ...] = (256,)
    dropout: float = 0.4
    learning_rate: float = 3e-3

    name = "head"
    encoder = Standardised
    fit_trials = 2

    @property
    def title(self) -> str:
        return f"an MLP on frozen features of {self.frontend.model}"

    def sized(self, rows: int, effort: int = 1) -> Self:
        return replace(super().sized(rows), epochs=epochs_for(rows, 40_000, 8, 20))

    def encode(self, encoder: Any, features: Any) -> Any:
        return encoder.transform(features)


@dataclass(frozen=True, kw_only=True)
class Probe(Linear):
    frontend: Pretrained
    penalties: tuple[float, ...] = (10_000, 3000, 1000, 300, 100, 30, 10, 3, 1)

    name = "probe"
    encoder = Standardised

    @property
    def title(self) -> str:
        return f"a linear model on frozen features of {self.frontend.model}"


@dataclass(frozen=True, kw_only=True)
class JointMLP(MLP):
    frontend: Pretrained

    name = "joint_mlp"
    encoder = ColumnsAndComponents

    @property
    def title(self) -> str:
        return f"an MLP on the columns and on frozen features of {self.frontend.model}"

    def encode(self, encoder: Any, features: Any) -> Any:
        return encoder.transform(features)


def _vectors(frame: pd.DataFrame) -> Floats:
    texts = encoded_texts(frame)
    if not texts.shape[1]:
        return frame.to_numpy(np.float32)
    return np.frombuffer(b"".join(texts.to_numpy().flat), np.float32).reshape(len(frame), -1)
