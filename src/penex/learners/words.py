"""A linear model on a bag of words, for the languages and terms that an encoder does not know.

Terms are hashed, so a saved model holds no text, and only those in three texts or more are kept.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from penex.learners.base import Context, Predictor
from penex.learners.frontends import Terms, encoded_texts
from penex.learners.linear import Linear
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import Trained

LEAST_TEXTS = 3
_MOST_TERMS = 50_000
_MOST_WEIGHTS = 500_000  # terms times classes
_FITTED_TEXTS = 50_000


@dataclass(frozen=True)
class Vocabulary:
    """TF-IDF, with each term counted once in a text."""

    terms: NDArray[np.uint32]  # their hashes, the commonest first
    rarity: NDArray[np.float32]  # the inverse document frequency

    @classmethod
    def fit(cls, frame: pd.DataFrame, weights: Any = None) -> Self:
        # A text that was pasted many times is still one text.
        texts = pd.unique(encoded_texts(frame).to_numpy().ravel())
        texts = texts[:: 1 + len(texts) // _FITTED_TEXTS]
        terms, counts = np.unique(np.frombuffer(b"".join(texts), "<u4"), return_counts=True)
        kept = np.argsort(-counts, kind="stable")[: min((counts >= LEAST_TEXTS).sum(), _MOST_TERMS)]
        return cls(terms[kept], 1 + np.log(len(texts) / counts[kept], dtype=np.float32))

    def transform(self, frame: pd.DataFrame) -> Any:
        texts = [b"".join(row) for row in encoded_texts(frame).to_numpy()]
        places = pd.Index(self.terms).get_indexer(np.frombuffer(b"".join(texts), "<u4"))
        rows = np.repeat(np.arange(len(texts)), [len(text) // 4 for text in texts])[places >= 0]
        places = places[places >= 0]
        values = self.rarity[places]
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return sparse.csr_array((values, (rows, places)), (len(texts), len(self.terms)))

    def to_json(self) -> dict[str, Any]:
        arrays = {"terms": self.terms.astype("<u4"), "rarity": self.rarity.astype("<f4")}
        return {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        terms, rarity = b64decode(saved["terms"]), b64decode(saved["rarity"])
        return cls(np.frombuffer(terms, "<u4"), np.frombuffer(rarity, "<f4"))


@dataclass(frozen=True, kw_only=True)
class Words(Linear):
    frontend: Terms = field(default_factory=Terms)
    penalties: tuple[float, ...] = (5, 1, 0.2, 0.04, 0.008)  # rows have unit length

    name = "words"
    encoder = Vocabulary

    @property
    def title(self) -> str:
        return "a bag of words"

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        commonest = examples.features[:, : _MOST_WEIGHTS // examples.targets.classes]
        return super().train(replace(examples, features=commonest), trials, seed, context)

    def predictor(self, weights: Weights) -> Predictor:
        predict, width = super().predictor(weights), len(weights["slopes"])
        return lambda features, device: predict(features[:, :width], device)
