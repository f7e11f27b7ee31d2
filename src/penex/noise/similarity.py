"""How alike rows are, and what a row's neighbours say about its class."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from penex.errors import InputError
from penex.noise.arrays import Floats, Indices, one_hot

_MOST_DEVIATIONS = 6
_LEAST_WEIGHT = 0.15  # of a feature, where the mean is 1
_LINEAR_SHARE, _RIDGE = 0.3, 1.0  # of the smoother
_BLOCK_CELLS = 2_000_000


class Reference:
    """A sample of rows, with which every other row is compared.

    `features` need only give an array for `features[rows]`, so all of it is never in memory.
    Each feature counts by how much it says of `labels`, which are the sample's.
    """

    def __init__(self, features: Any, rows: Indices, labels: Indices) -> None:
        self.features, self.rows = features, rows
        values = self._read(rows)
        sample = np.ma.masked_invalid(values)
        deviation = sample.std(0).filled(0)
        self._mean = sample.mean(0).filled(0).astype(np.float32)
        self._scale = np.divide(1, deviation, np.zeros_like(self._mean), where=deviation > 1e-12)
        standard = self._standard(values)
        self._weights = np.sqrt(_relevance(standard, labels))
        self._points = standard * self._weights
        self._spread = max(float(np.square(self._points).sum(1).mean()), 1.0)
        self.linear, self.radial = self._compare(self._points)
        kernel = self.radial + _LINEAR_SHARE * self.linear
        kernel[np.diag_indices(len(rows))] += _RIDGE
        self._inverse = scipy.linalg.inv(kernel, overwrite_a=True, assume_a="pos")

    def kernels(self, rows: Indices) -> tuple[Floats, Floats]:
        """The linear and Gaussian kernels between `rows` and the sample."""
        return self._compare(self._standard(self._read(rows)) * self._weights)

    def _compare(self, points: Floats) -> tuple[Floats, Floats]:
        linear = (points / self._spread) @ self._points.T
        exponent = 2 * linear
        exponent -= np.square(points).sum(1, keepdims=True) / self._spread
        exponent -= np.square(self._points).sum(1) / self._spread
        return linear, np.exp(exponent.clip(-30, 0, exponent), exponent)

    def smooth(self, values: Floats) -> tuple[Floats, Floats]:
        """Kernel ridge regression on the sample's `values`.

        Returns the prediction for each of its rows from all the others, and the coefficients.
        """
        coefficients = self._inverse @ values.astype(np.float32)
        return values - coefficients / self._inverse.diagonal()[:, None], coefficients

    def extend(self, coefficients: Floats, linear: Floats, radial: Floats) -> Floats:
        """The predictions of `smooth` for rows outside the sample, given their kernels."""
        return radial @ coefficients + _LINEAR_SHARE * (linear @ coefficients)

    def others(self) -> Iterator[Indices]:
        """The rows outside the sample, in blocks."""
        rows = np.delete(np.arange(len(self.features)), self.rows)
        size = max(1, _BLOCK_CELLS // max(self._points.shape))
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def _standard(self, values: Floats) -> Floats:
        scores = np.nan_to_num((values - self._mean) * self._scale, copy=False)
        return scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, scores)

    def _read(self, rows: Indices) -> Floats:
        try:
            return np.asarray(self.features[rows], np.float32).reshape(len(rows), -1)
        except ValueError as error:
            raise InputError(f"`features` must be numbers: {error}.") from None


def _relevance(standard: Floats, labels: Indices) -> Floats:
    """Each feature's variance between the labels' classes, against that of the mean feature.

    Even labels of which half are wrong tell a useful feature from an idle one.
    """
    members = one_hot(labels, int(labels.max()) + 1)
    between = (1 / members.sum(0).clip(min=1)) @ np.square(members.T @ standard) + 1e-6
    return (_LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * between / between.mean()).astype(np.float32)
