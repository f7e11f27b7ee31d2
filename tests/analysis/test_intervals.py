import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from penex.analysis.intervals import estimate


def ends(interval):
    return interval.low, interval.high


def student(values, level=0.95):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval(level)))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 50), st.integers(1, 4), st.integers(1, 4), st.floats(0.5, 0.999))
def test_copies_of_rows_and_fits_leave_students_interval(rows, copies, fits, level):
    values = np.random.default_rng(rows).normal(size=rows)
    groups = np.arange(rows).repeat(copies)
    assert ends(estimate([values[groups]] * fits, [groups] * fits, level)) == student(values, level)


def test_when_only_seeds_vary_it_is_students_interval_over_seeds():
    means = [0.3, 0.5, 1.1]
    values = [np.full(20, mean) for mean in means]
    assert ends(estimate(values, [np.arange(20)] * 3)) == student(means)


def test_no_spread_gives_no_width():
    assert ends(estimate([np.ones(1)], [np.zeros(1, int)])) == (1, 1)


def coverage(splits, folds, row, fit, both, repeats=1000):
    """How often the interval holds the true mean, 0, given each source's standard deviation."""
    random, hits = np.random.default_rng(0), 0
    for _ in range(repeats):
        test = random.integers(60, size=150)  # groups of unequal size
        groups = [test + 60 * split * folds for split in range(splits)]
        effects = row * random.normal(size=60 * splits)
        values = [
            effects[group] + fit * random.normal() + both * random.normal(size=150)
            for group in groups
        ]
        low, high = ends(estimate(values, groups))
        hits += low <= 0 <= high
    return hits / repeats


@pytest.mark.parametrize(("splits", "folds"), [(3, False), (5, False), (5, True)])
@pytest.mark.parametrize(
    ("row", "fit", "both"), [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0.25, 1), (1, 0.6, 1)]
)
def test_coverage(splits, folds, row, fit, both):
    assert coverage(splits, folds, row, fit, both) >= 0.9
