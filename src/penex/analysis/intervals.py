"""Intervals that allow for both the sampling of test rows and the variation between fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from penex.data.dataset import Indices
from penex.metrics import Floats


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float


def estimate(
    values: Sequence[Floats], groups: Sequence[Indices], level: float = 0.95, floor: float = 0.0
) -> Estimate:
    """Student's interval for the mean over splits of each split's mean over its test rows.

    `values[s]` and `groups[s]` have one entry for each test row of split s. The variance is the
    cluster-robust one over groups, plus that between the splits' means, plus `floor`; the degrees
    of freedom are Satterthwaite's. Noise that belongs to one row in one fit enters both terms. That
    offsets how badly a few seeds gauge their own spread, and how folds share their training rows.
    """
    means = np.array([split.mean() for split in values])
    mean, splits = float(means.mean()), len(means)
    weights = np.concatenate([np.full(len(split), 1 / (splits * len(split))) for split in values])
    _, group = np.unique(np.concatenate(groups), return_inverse=True)

    # Kish's effective count: a few large groups say less than as many equal ones.
    group_freedom = max(1 / np.square(np.bincount(group, weights)).sum() - 1, 1)
    residuals = np.bincount(group, weights * (np.concatenate(values) - mean))
    group_variance = np.square(residuals).sum() * (1 + 1 / group_freedom) + floor
    split_freedom = max(splits - 1, 1)
    split_variance = means.var() / split_freedom

    variance = group_variance + split_variance
    if variance == 0:
        return Estimate(mean, mean, mean)
    share = group_variance / variance
    freedom = 1 / (share**2 / group_freedom + (1 - share) ** 2 / split_freedom)
    radius = float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance))
    return Estimate(mean, mean - radius, mean + radius)
