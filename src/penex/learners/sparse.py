"""An MLP on a SciPy sparse matrix, of which only a batch at a time is made dense."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from penex.learners.base import Encoder
from penex.learners.mlp import MLP
from penex.training.examples import Rows


@dataclass(frozen=True)
class SparseRows:
    """Acts as the dense array would, wherever a learner's features are used."""

    matrix: csr_array

    @classmethod
    def scaled(cls, matrix: Any, scales: NDArray[np.float64]) -> "SparseRows":
        """Missing values count as zeros."""
        matrix = csr_array(matrix, copy=True)
        matrix.data = np.nan_to_num(matrix.data / scales[matrix.indices]).clip(-3, 3)
        return cls(matrix.astype(np.float32))

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        """A slice, as in predicting, stays sparse. Row numbers, as in a batch, give an array."""
        return self.matrix[rows] if isinstance(rows, slice) else self.matrix[rows].toarray()

    def take(self, rows: Rows, axis: int = 0) -> "SparseRows":
        return SparseRows(self.matrix[rows])

    def sketch(self) -> pd.DataFrame:
        """Two random projections, which are equal for equal rows and for no others."""
        return pd.DataFrame(self.matrix @ np.random.default_rng(0).normal(size=(self.shape[1], 2)))


def column_scales(matrix: csr_array) -> NDArray[np.float64]:
    """The largest size in each column. Centring would fill the zeros in."""
    scales = np.zeros(matrix.shape[1])
    np.fmax.at(scales, matrix.indices, np.abs(matrix.data))
    return np.where(scales > 0, scales, np.inf)  # no weight is learned for an empty column


@dataclass(frozen=True, kw_only=True)
class SparseMLP(MLP):
    encoder: ClassVar[type[Encoder] | None] = None
    prediction_rows = 256
