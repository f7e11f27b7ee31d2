"""An experiment's split and label noise: drawn from a seed, or read from someone else's draw."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from penex.data import Dataset, Split
from penex.data.files import reading
from penex.data.splits import own_parts
from penex.errors import InputError
from penex.reproduction.published import Experiment, Protocol

_ARRAYS = ("train_rows", "validation_rows", "noisy_label")


def draw_split(dataset: Dataset, experiment: Experiment, protocol: Protocol, seed: int) -> Split:
    """As the paper's, except that of several copies only one is used."""
    pool, _, test = own_parts(dataset.groups, dataset.parts)
    pool = pool[: experiment.pool]
    pool = np.sort(pool[np.unique(dataset.groups[pool], return_index=True)[1]])
    drawn = 0 if len(test) else protocol.test
    if drawn is None:
        raise InputError(f"{dataset.name} has no test set, which this experiment needs.")
    if len(pool) < (needed := protocol.train + protocol.validation + drawn):
        raise InputError(
            f"{dataset.name} has {len(pool):,} distinct rows to draw from, and this preset needs "
            f"{needed:,}; give the whole data set."
        )
    if drawn:  # the same for every seed
        test, pool = np.split(np.random.default_rng(0).permutation(pool), [drawn])
    random, labels = np.random.default_rng([seed, 1]), dataset.labels.copy()
    redrawn = random.choice(pool, round(experiment.noise * len(pool)), replace=False)
    labels[redrawn] = random.integers(len(dataset.classes), size=len(redrawn))
    chosen = random.permutation(pool)[: protocol.train + protocol.validation]
    return Split(0, seed, chosen[: protocol.train], chosen[protocol.train :], test, labels)


def with_draw(split: Split, dataset: Dataset, path: Path) -> Split:
    """`split` with the rows and training labels that the .npz file at `path` lists."""
    with reading(path), np.load(path, allow_pickle=False) as archive:
        if missing := [name for name in _ARRAYS if name not in archive]:
            raise InputError(f"{path.name} has no array named {missing[0]}.")
        train, validation, noisy = (archive[name].astype(np.int64) for name in _ARRAYS)
    pool = own_parts(dataset.groups, dataset.parts)[0]
    rows = np.concatenate([train, validation])
    if (
        len(train) < len(split.train)
        or len(validation) < len(split.validation)
        or len(noisy) != len(pool)
        or len(np.intersect1d(rows, np.arange(len(pool)))) != len(rows)
        or not np.isin(noisy, np.arange(len(dataset.classes))).all()
    ):
        raise InputError(
            f"{path.name} does not suit {dataset.name}. It needs a class for each of the "
            f"{len(pool):,} training rows, and {len(split.train):,} and {len(split.validation):,} "
            "distinct row numbers."
        )
    labels = dataset.labels.copy()
    labels[pool] = noisy
    if (agreement := np.mean(noisy == dataset.labels[pool])) < 0.5:
        raise InputError(
            f"{path.name} is for another order of rows than {dataset.name}'s: only "
            f"{agreement:.0%} of their labels agree."
        )
    train, validation = pool[train[: len(split.train)]], pool[validation[: len(split.validation)]]
    return replace(split, train=train, validation=validation, labels=labels)
