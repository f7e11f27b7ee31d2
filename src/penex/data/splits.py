"""Stratified divisions into training, validation and test rows, which no group straddles."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator

from penex.data.dataset import PARTS, Indices, Parts
from penex.data.grouping import outranked
from penex.errors import InputError

FOLDS = 5  # so a held-out part is a fifth
FEWEST_ROWS = 10
ENOUGH_TEST_ROWS = 200
MOST_SPARE_TEST_ROWS = 10_000
MOST_VALIDATION_ROWS = 5_000


@dataclass(frozen=True)
class Split:
    """Row numbers of one repeat. Splits of one `fold` share their test rows."""

    fold: int
    seed: int
    train: Indices
    validation: Indices
    test: Indices
    labels: Indices  # of every row; added noise reaches train and validation rows only


def make_splits(
    labels: Indices,
    groups: Indices,
    parts: Parts | None = None,
    *,
    seeds: int,
    seed: int = 0,
    train_size: int | None = None,
    label_noise: float = 0.0,
) -> list[Split]:
    """`seeds` repeats that share one test set, or one repeat for each fold of a small dataset.

    `train_size` counts training and validation rows, and `label_noise` is the share of their
    labels that is changed to another class.
    """
    if seeds < 1 or seed < 0:
        raise InputError("`seeds` must be at least 1, and `seed` at least 0.")
    if not 0 <= label_noise < 1:
        raise InputError(f"`label_noise` is a share from 0 to below 1, not {label_noise}; try 0.1.")
    pool, given_validation, test = own_parts(groups, parts)
    rng = np.random.default_rng(seed)
    test_size = _test_size(len(pool), train_size)
    if len(test):
        repeats = [(0, pool, test)] * seeds
    elif test_size >= ENOUGH_TEST_ROWS:
        repeats = [(0, *next(_folds(labels, groups, pool, test_size, rng)))] * seeds
    else:
        folds = _folds(labels, groups, pool, len(pool) / FOLDS, rng)
        repeats = [(fold, rest, held) for fold, (rest, held) in enumerate(folds)]

    splits = []
    for number, (fold, train, test) in enumerate(repeats, seed):
        rng, validation = np.random.default_rng([seed, number, 1]), given_validation
        if not len(validation):
            train, validation = next(_folds(labels, groups, train, len(train) / FOLDS, rng))
        if train_size is not None:
            train, validation = _subsample(labels, train, validation, train_size, rng)
        noisy = _with_noise(labels, (train, validation), label_noise, rng)
        splits.append(Split(fold, number, train, validation, test, noisy))
    return splits


def make_fit_splits(
    labels: Indices,
    groups: Indices,
    parts: Parts | None = None,
    *,
    members: int,
    seed: int = 0,
) -> list[Split]:
    """A division for each member of a final model. Only the user's own test rows are held out.

    Each of several members leaves out another fifth of the training rows, so five give
    out-of-fold predictions for all. It validates on the user's rows, or on part of its fifth.
    """
    if members < 1 or seed < 0:
        raise InputError("A model needs at least one member, and `seed` must be at least 0.")
    pool, validation, test = own_parts(groups, parts)
    rng, size = np.random.default_rng(seed), len(pool) / FOLDS
    divisions = [(pool, validation)] if members == 1 and len(validation) else []
    if members == 1:  # its rows are worth more in training
        size = min(size, MOST_VALIDATION_ROWS)
    while len(divisions) < members:  # more members than folds start a new round
        divisions += islice(_folds(labels, groups, pool, size, rng), min(members, FOLDS))

    def validating(held: Indices) -> Indices:
        if len(validation) or len(held) <= MOST_VALIDATION_ROWS:
            return validation if len(validation) else held
        return np.sort(held[np.argsort(_places(labels[held], rng))[:MOST_VALIDATION_ROWS]])

    return [
        Split(0, number, train, validating(held), test, labels)
        for number, (train, held) in enumerate(divisions[:members], seed)
    ]


def validation_rows(splits: Iterable[Split]) -> Indices:
    """Those that any of the splits validates on, in order."""
    return np.unique(np.concatenate([split.validation for split in splits]))


def own_parts(groups: Indices, parts: Parts | None) -> list[Indices]:
    """The user's training, validation and test rows, with each group in only one of them."""
    parts = np.full(len(groups), "train") if parts is None else parts
    apart = ~outranked(groups, parts)
    rows = [np.flatnonzero(apart & (parts == part)) for part in PARTS]
    if len(rows[0]) < FEWEST_ROWS:
        raise InputError(
            f"The data has only {len(rows[0])} rows to train on; it needs {FEWEST_ROWS}."
        )
    return rows


def _test_size(rows: int, train_size: int | None) -> float:
    """A fifth, or about half the spare rows: the others let each repeat draw a new sample."""
    spare = 0 if train_size is None else rows - train_size
    return max(rows / FOLDS, min(max(spare // 2, ENOUGH_TEST_ROWS), spare, MOST_SPARE_TEST_ROWS))


def _places(labels: Indices, rng: Generator) -> np.ndarray:
    """A random place from 0 to 1 for each label, with every class spread evenly."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    sizes = np.bincount(labels)
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return (ranks + rng.random(len(sizes))[labels]) / sizes[labels]


def _folds(
    labels: Indices, groups: Indices, rows: Indices, size: float, rng: Generator
) -> Iterator[tuple[Indices, Indices]]:
    """The remaining and the held-out rows, for successive folds of about `size` rows."""
    labels = labels[rows]
    _, first, groups, sizes = np.unique(
        groups[rows], return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(_places(labels[first], rng) + (sizes > size))  # oversized groups go last
    folds = np.empty(len(sizes), np.int64)
    folds[order] = (sizes[order].cumsum() - sizes[order] / 2) // size
    found = False
    for fold in np.unique(folds):
        held = folds[groups] == fold
        # No class may vanish from training: one of its groups stays behind.
        while len(lost := np.flatnonzero(held & ~np.isin(labels, labels[~held]))):
            held &= groups != groups[lost[0]]
        if held.any():
            found = True
            yield rows[~held], rows[held]
    if not found:
        raise InputError(
            "The data has too few distinct rows or groups to hold some out; "
            "each class needs several."
        )


def _subsample(
    labels: Indices, train: Indices, validation: Indices, size: int, rng: Generator
) -> tuple[Indices, Indices]:
    fewest = max(FEWEST_ROWS, int(np.ceil(len(np.unique(labels[train])) * FOLDS / (FOLDS - 1))))
    most = len(train) + len(validation)
    if not fewest <= size <= most:
        raise InputError(
            f"`train_size` must be from {fewest:,} to {most:,} for this data, not {size:,}."
        )

    def draw(rows: Indices, count: int) -> Indices:
        rows = rows[np.argsort(_places(labels[rows], rng))]
        firsts = np.unique(labels[rows], return_index=True)[1]  # one of each class before the rest
        return np.sort(np.concatenate([rows[np.sort(firsts)], np.delete(rows, firsts)])[:count])

    held = min(max(size // FOLDS, size - len(train)), len(validation))
    return draw(train, size - held), draw(validation, held)


def _with_noise(
    labels: Indices, parts: tuple[Indices, ...], share: float, rng: Generator
) -> Indices:
    if not share:
        return labels
    labels, classes = labels.copy(), labels.max() + 1
    for rows in parts:
        changed = rng.choice(rows, round(share * len(rows)), replace=False)
        labels[changed] = (labels[changed] + rng.integers(1, classes, len(changed))) % classes
    return labels
