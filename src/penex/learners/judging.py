"""A first, quick ensemble, whose out-of-fold predictions serve to judge the labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex import noise
from penex.data.dataset import Indices, Parts
from penex.data.splits import Split, make_fit_splits
from penex.learners.base import Encoder
from penex.learners.ensemble import EnsembleFit
from penex.learners.tasks import Features

TRIALS = 2  # of a learner whose trials train at once
_FOLDS = 5
_MOST_TRAINING_ROWS = 200_000


def judging_splits(
    labels: Indices, groups: Indices, parts: Parts | None = None, seed: int = 0
) -> list[Split]:
    """Five folds of all but the test rows in `parts`. Of very many rows, each trains on some."""
    parts = None if parts is None else np.where(parts == "test", "test", "train")
    splits = make_fit_splits(labels, groups, parts, members=_FOLDS, seed=seed)

    def thinned(split: Split) -> Split:
        luck = np.random.default_rng(split.seed).random(groups.max() + 1)[groups[split.train]]
        kept = luck < _MOST_TRAINING_ROWS / len(split.train)
        # A group may be most of the data.
        return replace(split, train=split.train[kept]) if kept.sum() > 1000 else split

    return [thinned(split) for split in splits]


def judge(
    fitted: EnsembleFit, rows: Indices, checked: Indices, share: float | None = None
) -> noise.Correction:
    """`noise.correct` for some `rows`. `checked` has an entry for every row."""
    encoder = fitted.ensemble.members[0].encoder
    return noise.correct(
        fitted.fits[0].split.labels[rows],
        logits=fitted.logits[rows],
        checked=checked[rows],
        features=encoder and _Encoded(encoder, fitted.features, rows),
        share=share,
    )


@dataclass(frozen=True)
class _Encoded:
    """Encodes rows as they are asked for, since all of them may not fit in memory."""

    encoder: Encoder
    features: Features
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self[np.arange(1)].shape[1]

    def __getitem__(self, places: Indices) -> NDArray[Any]:
        return self.encoder.transform(pd.DataFrame(self.features.take(self.rows[places], 0)))
