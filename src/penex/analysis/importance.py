"""The columns that a model relies on: how far its predictions move when one is shuffled."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data.dataset import Dataset, Indices
from penex.learners.ensemble import Ensemble, Member
from penex.noise.arrays import softmax

_MOST_TESTED, _SHOWN = 60, 10
_MOST_ROWS, _MOST_CELLS = 200, 100_000  # rows times the classes or the columns
_FEWEST_IN_A_RANGE = 20


def important_columns(dataset: Dataset, ensemble: Ensemble, positive: int | None) -> list[Any]:
    """The foremost columns, each with its "share" of all the movement.

    With two classes, "highest" and "lowest" are the values at which the positive one is commonest
    and rarest in the data.
    """
    random, inputs = np.random.default_rng(0), dataset.inputs
    size = np.clip(_MOST_CELLS // max(inputs.shape[1], len(dataset.classes)), 30, _MOST_ROWS)
    frame = inputs.iloc[_balanced(dataset.labels, size, random)].reset_index(drop=True)
    texts = [name for name, kind in dataset.schema["columns"].items() if kind == "text"]
    predict, order = _predictor(ensemble.members, frame), random.permutation(len(frame))
    usual = predict(None, order)
    names = _most_associated(frame.drop(columns=texts), usual)
    moved = {
        name: float(np.abs(predict(name, order) - usual).sum(1).mean()) for name in names + texts
    }
    total = sum(moved.values())
    foremost = [name for name in sorted(moved, key=moved.__getitem__)[::-1] if moved[name]]
    return [
        {"name": name, "share": moved[name] / total}
        | (
            _extremes(inputs[name], dataset.labels == positive)
            if positive is not None and name in names
            else {}
        )
        for name in foremost[:_SHOWN]
    ]


def _predictor(
    members: list[Member], frame: pd.DataFrame
) -> Callable[[str | None, Indices], NDArray[Any]]:
    """The probabilities, with a column in another order. Texts are encoded only once.

    One member stands for all those of its learner, which is several times as fast.
    """
    first = {member.learner: member for member in reversed(members)}
    votes = {each: sum(m.vote for m in members if m.learner == each) for each in first}
    frontends = {learner.frontend for learner in first}
    features = {each: each.features(frame, np.arange(len(frame)), None) for each in frontends}

    def predict(name: str | None, order: Indices) -> NDArray[Any]:
        total = np.zeros((len(frame), 1))
        for learner, member in first.items():
            shuffled = features[learner.frontend].copy(deep=False)
            if name in shuffled:
                shuffled[name] = shuffled[name].array.take(order)
            total = total + votes[learner] * member.logits(shuffled)
        return softmax(total)

    return predict


def _balanced(labels: Indices, size: int, random: np.random.Generator) -> Indices:
    """A sample in which a rare class has enough rows to show what finds it."""
    weights = 1 / np.sqrt(np.bincount(labels))[labels]
    return random.choice(len(labels), min(size, len(labels)), False, weights / weights.sum())


def _most_associated(frame: pd.DataFrame, probabilities: NDArray[Any]) -> list[str]:
    """Of a wide table, only the columns most correlated with a probability are worth shuffling."""
    if frame.shape[1] <= _MOST_TESTED:
        return list(frame.columns)
    numbers = [c.cat.codes if c.dtype == "category" else c.rank() for _, c in frame.items()]
    ranks, chances = (
        np.nan_to_num((each - each.mean()) / each.std())
        for each in (pd.DataFrame(np.transpose(numbers)), pd.DataFrame(probabilities))
    )
    strength = np.abs(ranks.T @ chances).max(1)
    return list(frame.columns[np.argsort(-strength)[:_MOST_TESTED]])


def _extremes(column: pd.Series, is_positive: NDArray[np.bool_]) -> dict[str, Any]:
    """Only values that many rows share are named, so that none points at a person."""
    if is_range := column.dtype != "category" and column.nunique() > 6:
        keys = np.ceil(4 * column.rank(pct=True, method="min"))
    else:
        keys = column
    rates = pd.Series(is_positive, column.index).groupby(keys).agg(["mean", "size"])
    rates = rates["mean"][rates["size"] >= max(_FEWEST_IN_A_RANGE, len(column) / 100)]
    if rates.nunique() < 2:
        return {}

    def name(key: Any) -> str:
        if not is_range:
            return _shown(key)
        low, high = (_shown(each) for each in column[keys == key].agg(["min", "max"]))
        if key in (keys.min(), keys.max()):
            return f"up to {high}" if key == keys.min() else f"from {low}"
        return low if low == high else f"{low} to {high}"

    ends = {"highest": rates.idxmax(), "lowest": rates.idxmin()}
    return {end: {"value": name(key), "rate": float(rates.loc[key])} for end, key in ends.items()}


def _shown(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return str(value)
