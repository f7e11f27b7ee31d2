"""Training the chosen blend again, to score it on the latest rows or by nested validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data import Dataset, Split
from penex.data.dataset import Indices
from penex.data.splits import make_fit_splits, own_parts
from penex.errors import InputError
from penex.learners.blend import Blend
from penex.learners.ensemble import assemble, member_tasks
from penex.runs.run import Run
from penex.training.examples import Targets

_SHARES = 0.2, 0.3, 0.4, 0.5, 0.6, 0.7  # of the rows: the first that holds a mix of classes
_MOST_LATEST, _FEWEST_ROWS, _FEWEST_OTHERS = 25_000, 20, 5


@dataclass(frozen=True)
class Retest:
    split: Split
    scored: Indices  # in neither of its parts


@dataclass(frozen=True)
class TimeSplit(Retest):
    column: str
    since: pd.Timestamp


def nested_splits(dataset: Dataset, splits: Sequence[Split]) -> list[Retest]:
    """Each member's validation rows are only scored; part of its training rows take their job."""
    distinct = {split.validation.tobytes(): split for split in splits}.values()
    inner = [(_within(each.train, dataset, each.seed), each.validation) for each in distinct]
    return [Retest(split, scored) for split, scored in inner if split]


def split_by_time(dataset: Dataset, seed: int) -> TimeSplit | None:
    """By the most recent column of dates: that of the event, not that of a birth.

    None if no column divides the rows. The user's test rows take no part.
    """
    names = [name for name, kind in dataset.schema.get("columns", {}).items() if kind == "date"]
    rows = np.union1d(*own_parts(dataset.groups, dataset.parts)[:2])
    dated = [dataset.inputs[name].set_axis(range(len(dataset.labels)))[rows] for name in names]
    dated = [dates.dropna() for dates in dated if dates.count() > len(rows) / 2]
    for dates in sorted(dated, key=pd.Series.median, reverse=True):
        if division := _divide(dates, dataset, seed):
            return division
    return None


def _divide(dates: pd.Series, dataset: Dataset, seed: int) -> TimeSplit | None:
    # A group is as old as its first row. Its later rows may neither train nor be scored.
    began = dates.groupby(dataset.groups[dates.index]).transform("min")
    if not len(later := began[began > began.min()]):
        return None
    scale, labels = min(1, _MOST_LATEST / (_SHARES[0] * len(dates))), dataset.labels[dates.index]
    starts = began.quantile([1 - scale * share for share in _SHARES], interpolation="higher")
    starts = starts.clip(lower=later.min())

    def is_mixed(since: pd.Timestamp) -> bool:
        """Rows of one class cannot show whether the model would notice another."""
        sizes = np.bincount(labels[began >= since])
        return bool(sizes.sum() - sizes.max() >= _FEWEST_OTHERS)

    since = next(filter(is_mixed, starts), starts.iloc[0])
    earlier, latest = (dates.index[each].to_numpy() for each in (dates < since, began >= since))
    if min(len(earlier), len(latest)) < _FEWEST_ROWS:
        return None
    split = _within(earlier, dataset, seed)
    return TimeSplit(split, latest, str(dates.name), since) if split else None


def _within(rows: Indices, dataset: Dataset, seed: int) -> Split | None:
    try:
        (inner,) = make_fit_splits(dataset.labels[rows], dataset.groups[rows], members=1, seed=seed)
    except InputError:  # too few rows or groups to hold some out
        return None
    return Split(0, seed, rows[inner.train], rows[inner.validation], rows[:0], dataset.labels)


def retest(
    stage: str, run: Run, blend: Blend, retests: Sequence[Retest], targets: Targets
) -> list[tuple[Indices, NDArray[Any]]]:
    """The scored rows and then the validation rows, each with their logits.

    Raises `TimeoutError` if time runs out.
    """
    labels = blend.splits[0].labels
    splits = [replace(each.split, labels=labels) for each in retests]
    used = [pair for pair in zip(blend.candidates, blend.shares, strict=True) if pair[1]]
    tasks = [t for c, _ in used for t in member_tasks(c.learner, [c.trial], splits, targets)]
    results = zip(tasks, run.fit(stage, tasks), strict=True)
    parts = [each.scored for each in retests], [each.split.validation for each in retests]
    totals: list[Any] = [0, 0]
    for candidate, share in used:
        members = [
            assemble(t, [fits], candidate.features) for t, fits in islice(results, len(splits))
        ]
        for place, part in enumerate(parts):
            logits = [
                m.out_of_fold(rows, run.device) for m, rows in zip(members, part, strict=True)
            ]
            totals[place] += share / blend.temperature * np.concatenate(logits)
    return [(np.concatenate(part), total) for part, total in zip(parts, totals, strict=True)]
