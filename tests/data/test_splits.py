from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data import Dataset, load, splits
from penex.errors import InputError


def dataset(sizes, groups=None, parts=None):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
    return Dataset("data", "table", None, labels, [], groups, parts)


def make_splits(data, **options):
    return splits.make_splits(data.labels, data.groups, data.parts, **options)


def make_fit_splits(data, **options):
    return splits.make_fit_splits(data.labels, data.groups, data.parts, **options)


def sizes(split):
    return len(split.train), len(split.validation), len(split.test)


def test_repeats_share_a_stratified_test_set():
    data = dataset([1500, 400, 100])
    first, second = make_splits(data, seeds=2, seed=7)
    assert (first.fold, second.fold, first.seed, second.seed) == (0, 0, 7, 8)
    assert sizes(first) == (1280, 320, 400)
    np.testing.assert_array_equal(first.test, second.test)
    np.testing.assert_allclose(np.bincount(data.labels[first.test]), [300, 80, 20], atol=1)
    assert set(first.validation) != set(second.validation)
    np.testing.assert_array_equal(make_splits(data, seeds=1, seed=7)[0].train, first.train)


def test_few_rows_are_each_tested_once_and_a_lone_member_trains():
    splits = make_splits(dataset([60, 37, 2, 1]), seeds=3)
    assert [(split.fold, split.seed) for split in splits] == [(n, n) for n in range(5)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(99))
    assert all(99 in split.train for split in splits)


def test_few_groups_give_fewer_folds():
    assert len(make_splits(dataset([30, 30], groups=np.arange(60) % 3), seeds=1)) == 3


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    counts=st.lists(st.sampled_from([1, 2, 3, 40, 900]), min_size=1, max_size=5),
    share=st.sampled_from([0.2, 1, 100]),
    train_size=st.sampled_from([None, 20]),
    seed=st.integers(0, 99),
)
def test_no_group_straddles_and_every_class_trains(counts, share, train_size, seed):
    counts = [60, *counts]
    groups = np.random.default_rng(seed).integers(int(share * sum(counts)), size=sum(counts))
    data = dataset(counts, groups)
    splits = make_splits(data, seeds=2, seed=seed, train_size=train_size)
    for split in splits + make_fit_splits(data, members=2, seed=seed):
        for one, other in combinations((split.train, split.validation, split.test), 2):
            assert not set(groups[one]) & set(groups[other])
        assert len(set(data.labels[split.train])) == len(counts)
        assert len(split.validation)


@pytest.mark.parametrize(
    ("rows", "size", "expected", "repeats"),
    [
        (30_000, 500, (400, 100, 10_000), 2),
        (800, 200, (160, 40, 300), 2),
        (250, 100, (80, 20, 50), 5),
    ],
)
def test_train_size(rows, size, expected, repeats):
    splits = make_splits(dataset([rows // 2] * 2), seeds=2, train_size=size)
    assert [sizes(split) for split in splits] == [expected] * repeats
    assert {*splits[0].train, *splits[0].validation} != {*splits[1].train, *splits[1].validation}


def test_noise_is_exact_uniform_and_spares_the_test_rows():
    data = dataset([2500] * 4)
    (split,) = make_splits(data, seeds=1, label_noise=0.3)
    shifts = (split.labels - data.labels) % 4
    changed = [np.mean(shifts[rows] > 0) for rows in (split.train, split.validation, split.test)]
    assert changed == [0.3, 0.3, 0]
    np.testing.assert_allclose(np.bincount(shifts)[1:], 800, rtol=0.1)


def test_the_users_split_is_kept_without_its_leaks():
    x = np.sqrt(np.arange(30))
    x[0], x[1] = x[29], x[20]
    parts = ["train"] * 20 + ["val"] * 5 + ["test"] * 5
    data = load(pd.DataFrame({"x": x, "label": np.arange(30) % 2, "split": parts}))
    assert data.notes[0].endswith("same content or group: 2.")
    for split in make_splits(data, seeds=2) + make_fit_splits(data, members=1):
        assert split.train.tolist() == list(range(2, 20))
        assert split.validation.tolist() == list(range(20, 25))
        assert split.test.tolist() == list(range(25, 30))


@pytest.mark.parametrize(("rows", "held"), [(100, 20), (27_000, 5000)])
def test_members_have_disjoint_validation_rows(rows, held):
    splits = make_fit_splits(dataset([rows // 2] * 2), members=7)
    assert [sizes(split) for split in splits] == [(rows * 4 // 5, held, 0)] * 7
    assert len(set(np.concatenate([split.validation for split in splits[:5]]))) == 5 * held


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (dataset([3, 3]), {}, "only 6 rows"),
        (dataset([20, 20], groups=np.arange(40) // 20), {}, "too few distinct rows or groups"),
        (dataset([500, 500]), {"train_size": 900}, "from 10 to 800"),
        (dataset([500, 500]), {"train_size": 0}, "from 10 to"),
        (dataset([500, 500]), {"label_noise": 10}, "`label_noise`"),
    ],
)
def test_impossible_requests(data, options, message):
    with pytest.raises(InputError, match=message):
        make_splits(data, seeds=1, **options)
