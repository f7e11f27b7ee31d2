"""Which rows must stay on one side of a split: copies, and the user's groups."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.dataset import PARTS, Dataset, Indices
from penex.data.names import listing
from penex.data.threads import in_threads
from penex.errors import InputError

HASHED_ROWS = 1 << 16
ODD_MIXER = np.uint64(0x9E3779B97F4A7C15)
MOST_UNTRAINED = 0.1  # the share of held-out rows whose class may lack training rows
COPIES_BY_NATURE = 10  # rows to a distinct input, above which equal rows are coincidences


def row_hashes(inputs: Any) -> NDArray[np.uint64]:
    if not isinstance(inputs, pd.DataFrame):
        return pd.util.hash_array(inputs) if isinstance(inputs, np.ndarray) else inputs.hashes
    columns = [
        pd.util.hash_array(each.array) if each.dtype.kind == "O" else each.to_numpy()
        for _, each in inputs.items()
    ]

    def mixed(start: int) -> NDArray[np.uint64]:
        """In place and in the cache, this is several times faster than pandas."""
        hashes = np.zeros(min(HASHED_ROWS, len(inputs) - start), np.uint64)
        for column in columns:
            hashes ^= column[start : start + HASHED_ROWS].view(np.uint64)
            for _ in range(2):
                hashes ^= hashes >> 32
                hashes *= ODD_MIXER
        return hashes

    return np.concatenate(list(in_threads(mixed, range(0, len(inputs), HASHED_ROWS))))


def grouped(dataset: Dataset, user_groups: Indices | None = None) -> Dataset:
    """The dataset with its duplicates found, its groups set and its own split checked."""
    groups, distinct = pd.factorize(row_hashes(dataset.inputs))
    duplicates, notes = len(groups) - len(distinct), list(dataset.notes)
    if dataset.kind == "table" and len(groups) > COPIES_BY_NATURE * len(distinct):
        groups = np.arange(len(groups))
        notes.append(
            f"The columns take only {len(distinct):,} combinations of values, so equal rows "
            "count as separate cases and may fall on both sides of a split."
        )
    if user_groups is not None:
        groups = _connect(groups, user_groups)
    parts = dataset.parts
    if parts is not None and (parts == "train").all():
        parts = None
    if parts is not None:
        straddling = outranked(groups, parts)
        if not (parts[~straddling] == "train").any():
            raise InputError(
                f"{dataset.name} has no training rows that are apart from its held-out rows; "
                "check the split, the test data and the groups."
            )
        trained = np.bincount(
            dataset.labels[~straddling & (parts == "train")], minlength=len(dataset.classes)
        )
        if untrained := [dataset.classes[label] for label in np.flatnonzero(trained == 0)]:
            lost = trained[dataset.labels[parts != "train"]] == 0
            if lost.mean() > MOST_UNTRAINED:
                known = [dataset.classes[label] for label in np.flatnonzero(trained)]
                raise InputError(
                    f"{lost.mean():.0%} of the held-out rows of {dataset.name} have a label that "
                    f"no training row has: {listing(untrained)}. Write them as the training "
                    f"labels, {listing(known)}, or leave them out."
                )
            notes.append(f"Classes without training rows: {listing(untrained)}.")
        if straddling.any():
            notes.append(
                "Rows not trained on, because a held-out row has the same content or group: "
                f"{straddling.sum():,}."
            )
    origin = replace(dataset.origin, duplicates=duplicates, notes=notes)
    return replace(dataset, groups=groups, parts=parts, origin=origin)


def outranked(groups: Indices, parts: NDArray[np.str_]) -> NDArray[np.bool_]:
    """Rows whose group also appears in a later part, and belongs to that part."""
    ranks = np.select([parts == part for part in PARTS], range(len(PARTS)))
    highest = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(highest, groups, ranks)
    return ranks < highest[groups]


def _connect(copies: Indices, groups: Indices) -> Indices:
    """Join the groups that share a copy. Group -1 is no group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, known = len(copies), groups >= 0
    edges = np.ones(known.sum(), bool), (copies[known], rows + groups[known])
    _, components = connected_components(coo_array(edges, (2 * rows, 2 * rows)), directed=False)
    return pd.factorize(components[copies])[0]
