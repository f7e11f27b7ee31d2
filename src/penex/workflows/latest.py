"""A check on the latest rows of a dated table, by the same blend trained on the earlier ones."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data import Dataset, Split
from penex.data.dataset import Indices
from penex.data.splits import make_fit_splits, own_parts
from penex.errors import InputError
from penex.learners.blend import Blend
from penex.learners.ensemble import fit_ensemble
from penex.runs.run import Run
from penex.training.examples import Targets

_LATEST_SHARE, _MOST_LATEST, _FEWEST_ROWS = 0.2, 25_000, 20


@dataclass(frozen=True)
class TimeSplit:
    column: str
    since: pd.Timestamp
    earlier: Split
    latest: Indices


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
    share = min(_LATEST_SHARE, _MOST_LATEST / len(dates))
    since = max(began.quantile(1 - share, interpolation="higher"), later.min())
    earlier, latest = (dates.index[each].to_numpy() for each in (dates < since, began >= since))
    if min(len(earlier), len(latest)) < _FEWEST_ROWS:
        return None
    try:
        (inner,) = make_fit_splits(
            dataset.labels[earlier], dataset.groups[earlier], members=1, seed=seed
        )
    except InputError:  # too few groups to hold some out
        return None
    parts = earlier[inner.train], earlier[inner.validation], earlier[:0]
    return TimeSplit(str(dates.name), since, Split(0, seed, *parts, dataset.labels), latest)


def logits_on_latest(run: Run, blend: Blend, split: TimeSplit, targets: Targets) -> NDArray[Any]:
    """One more fit of each learner, with its chosen settings. May raise `TimeoutError`."""
    runner, logits = partial(run.fit, "Checking on the latest rows"), []
    for candidate, share in zip(blend.candidates, blend.shares, strict=True):
        if share:
            learner = candidate.ensemble.members[0].learner
            features = run.features(learner.frontend)
            fit = fit_ensemble(
                learner, [candidate.trial], [split.earlier], features, targets, runner
            )
            logits.append(share / blend.temperature * fit.out_of_fold(split.latest, run.device))
    return np.sum(logits, axis=0)
