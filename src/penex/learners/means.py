"""Linear discriminant analysis on pretrained features, refined by EM over the true classes.

A class's mean hardly moves for a few wrong labels, so this cannot learn their pattern, as a more
flexible model would.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from penex.learners.base import Context, Learner, Predictor
from penex.learners.frontends import Pretrained
from penex.learners.heads import Standardised
from penex.learners.linear import linear_logits
from penex.noise.arrays import Floats, at_most, softmax
from penex.training.examples import Examples, Weights
from penex.training.objectives import Trial
from penex.training.validation import Trained, Validator

_MOST_ROWS = 50_000


@dataclass(frozen=True, kw_only=True)
class Means(Learner):
    frontend: Pretrained
    shrinkage: float = 0.5  # of the covariance, towards a sphere
    steps: int = 3  # of EM; more would drift to clusters that are not the classes

    name = "means"
    encoder = Standardised
    resists_noise = True

    @property
    def title(self) -> str:
        return f"the classes' means in frozen features of {self.frontend.model}"

    def train(
        self, examples: Examples, trials: Sequence[Trial], seed: int, context: Context
    ) -> list[Trained]:
        random, trained = np.random.default_rng(seed), Trained()
        rows = at_most(examples.targets.draw(examples.train, random), _MOST_ROWS, seed)
        features, given = examples.features[rows], examples.probabilities(rows)
        gram = features.T @ features
        weights = self._discriminant(features, gram, given)
        for _ in range(self.steps):
            prior = softmax(linear_logits(features, weights))
            confusions = prior.T @ given + 1 / given.shape[1]
            joint = prior * (given @ (confusions / confusions.sum(1, keepdims=True)).T)
            weights = self._discriminant(features, gram, joint / joint.sum(1, keepdims=True))
        # Its logits are far too sure, and would pass for those of a run that has diverged.
        spread = 1 + linear_logits(features, weights).std(1).mean()
        trained.best = {name: each / spread for name, each in weights.items()}
        validator = Validator(examples, random)
        logits = linear_logits(examples.features[validator.rows], trained.best)
        validator.record([trained.history], 1, logits[None])
        return [trained]

    def predictor(self, weights: Weights) -> Predictor:
        return lambda features, device: linear_logits(features, weights)

    def _discriminant(self, features: Floats, gram: Floats, memberships: Floats) -> Weights:
        sizes = memberships.sum(0) + 1e-3
        means = memberships.T @ features / sizes[:, None]
        within = (gram - means.T * sizes @ means) / len(features)
        sphere = (within.diagonal().mean() + 1e-3) * np.eye(len(within))
        slopes = np.linalg.solve(within + self.shrinkage * (sphere - within), means.T)
        intercepts = np.log(sizes) - (means.T * slopes).sum(0) / 2
        return {"slopes": slopes.astype(np.float32), "intercepts": intercepts.astype(np.float32)}
