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
from penex.learners.tasks import Features, pieces
from penex.learners.words import Vocabulary
from penex.noise.arrays import at_most

TRIALS = 2  # of a learner whose trials train at once
_FOLDS = 5
_MOST_TRAINING_ROWS = 200_000
_COMPONENTS, _FITTED_ROWS = 128, 2000
_TEXTS_AT_ONCE = 512  # a long one has thousands of terms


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
    fitted: EnsembleFit,
    rows: Indices,
    checked: Indices,
    share: float | None = None,
    terms: Features | None = None,
) -> noise.Correction:
    """`noise.correct` for some `rows`. `checked` has an entry for every row.

    `terms` are what `Terms` makes of the texts. They show keyword rules, and languages that the
    network does not know.
    """
    encoder = fitted.ensemble.members[0].encoder
    views = [_View(encoder, fitted.features)] if encoder else []
    if terms is not None:
        sample = at_most(rows, _FITTED_ROWS)
        views.append(_View(Vocabulary.fit(terms.take(sample)), terms))
        views = [view.reduced(sample) for view in views]  # so that neither outweighs the other
    return noise.correct(
        fitted.fits[0].split.labels[rows],
        logits=fitted.logits[rows],
        checked=checked[rows],
        features=_SideBySide(views, rows) if views else None,
        share=share,
    )


@dataclass(frozen=True)
class _View:
    """One encoding of the rows, projected on `axes` if there are any."""

    encoder: Encoder
    features: Features
    axes: NDArray[Any] | None = None

    def __getitem__(self, rows: Indices) -> Any:
        if self.axes is None:
            return self._encoded(rows)
        return np.vstack([self._encoded(part) @ self.axes for part in pieces(rows, _TEXTS_AT_ONCE)])

    def _encoded(self, rows: Indices) -> Any:
        return self.encoder.transform(pd.DataFrame(self.features.take(rows, 0)))

    def reduced(self, sample: Indices) -> "_View":
        """Dense, and no wider than the sample's main singular vectors."""
        encoded = self._encoded(sample)
        if encoded.shape[1] <= _COMPONENTS:
            return replace(self, axes=np.eye(encoded.shape[1], dtype=np.float32))
        from sklearn.utils.extmath import randomized_svd  # a second that tables need not spend

        return replace(
            self, axes=randomized_svd(encoded, _COMPONENTS, n_iter=2, random_state=0)[2].T
        )


@dataclass(frozen=True)
class _SideBySide:
    """Encodes rows as they are asked for, since all of them may not fit in memory."""

    views: list[_View]
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self[np.arange(1)].shape[1]

    def __getitem__(self, places: Indices) -> NDArray[Any]:
        return np.hstack([view[self.rows[places]] for view in self.views])
