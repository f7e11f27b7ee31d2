"""Gradient-boosted trees, grown by LightGBM and saved in its text format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penex.data.tables.encoded import Ordinal
from penex.data.tables.encoding import TableEncoder
from penex.learners.base import Context, Learner, Predictor
from penex.learners.booster import Booster, Matrix
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import Trained, Validator

MOST_CLASSES = 100  # a round has a tree for each class: hours for thousands
_MOST_TREES = 1000  # in a member, which bounds its size and the time to predict
_FEWEST_ROUNDS = 40
_CHECK_EVERY, _PATIENCE = 10, 30  # in rounds
_SETTINGS = {
    "feature_fraction": 0.5,
    "lambda_l2": 2,
    # LightGBM's defaults pass over levels with under 10 rows, and move only 32 in a split.
    "cat_smooth": 5,
    "min_data_per_group": 10,
    "max_cat_threshold": 256,
    "force_col_wise": True,  # or it times both layouts, and results depend on the clock
}


@dataclass(frozen=True, kw_only=True)
class Trees(Learner):
    """The gradients are computed here, since LightGBM's own objectives take no soft targets."""

    rounds: int = 500  # at most
    leaves: int = 16
    leaf_rows: int = 8  # at least
    bins: int = 63

    name, title = "trees", "boosted trees"
    encoder = TableEncoder

    def sized(self, rows: int, effort: int = 1) -> Self:
        if rows < 3000:
            return replace(self, leaf_rows=min(8, 1 + rows // 20))
        leaves, rounds = (31, 500) if rows < 30_000 else (63, 300) if rows < 300_000 else (127, 100)
        return replace(self, rounds=rounds, leaves=leaves, leaf_rows=20, bins=255)

    def encode(self, encoder: TableEncoder, features: Any) -> Ordinal:
        return encoder.compact(features).ordinal()

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        random, trained = np.random.default_rng(seed), Trained()
        validator, rows = Validator(examples, random), examples.targets.draw(examples.train, random)
        wanted, history = np.ascontiguousarray(examples.probabilities(rows).T), trained.history
        prior = np.log(wanted.mean(1, keepdims=True) + 1 / len(rows))
        outputs = len(prior) if len(prior) > 2 else 1
        rounds = min(self.rounds, max(_MOST_TREES // outputs, _FEWEST_ROUNDS))
        settings = _SETTINGS | {
            "num_class": outputs,
            "learning_rate": np.clip(20 / rounds, 0.1, 0.3),
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.leaf_rows,
            "max_bin": self.bins,
            "categorical_feature": ",".join(map(str, examples.features.categories)),
            "seed": seed % 2**31,
        }
        values = examples.features.values
        booster = Booster.start(values[rows], values[validator.rows], settings)
        for done in range(1, rounds + 1):
            gradients, hessians = self._derivatives(_scores(booster.sums(), prior), wanted)
            booster.grow(gradients[-outputs:], hessians[-outputs:])
            if done % _CHECK_EVERY == 0 or done == rounds:
                logits = self._logits(_scores(booster.sums(True), prior))
                validator.record([history], done, logits.T[None])
                if history.diverged_at or done - history.best_epoch >= _PATIENCE:
                    break
        text = _without_extremes(booster.to_text(history.best_epoch))
        trained.best = {"text": np.frombuffer(text, np.uint8), "prior": prior}
        return [trained]

    def predictor(self, weights: Weights) -> Predictor:
        booster, prior = Booster.from_text(weights["text"].tobytes()), weights["prior"]
        return lambda rows, device: self._logits(_scores(booster.predict(rows.values).T, prior)).T

    def _derivatives(self, scores: Matrix, wanted: Matrix) -> tuple[Matrix, Matrix]:
        """The loss's first and second, in `scores` of shape (classes, rows)."""
        p = np.exp(scores - scores.max(0))
        p /= p.sum(0)
        return p - wanted, p * (1 - p)

    def _logits(self, scores: Matrix) -> Matrix:
        return scores


def _scores(sums: NDArray[Any], prior: NDArray[np.float32]) -> NDArray[Any]:
    """Of shape (classes, rows). With two classes, the trees give only the second's."""
    return prior + (sums if len(sums) > 1 else np.concatenate([0 * sums, sums]))


def _without_extremes(text: bytes) -> bytes:
    """LightGBM notes each column's least and greatest value, which are single rows' own."""

    def blank(line: re.Match[bytes]) -> bytes:
        return re.sub(rb"\[.*?]", b"none", line[0])

    return re.sub(rb"\nfeature_infos=.*", blank, text, count=1)
