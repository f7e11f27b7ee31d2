"""PENEX as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from penex.errors import needs_extra

with needs_extra("sklearn", "penex.sklearn"):
    import pandas as pd
    from scipy.sparse import issparse
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils._param_validation import Interval, StrOptions
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

    from penex.data.dataset import Indices
    from penex.data.grouping import COPIES_BY_NATURE, row_hashes
    from penex.data.splits import Split
    from penex.data.tables.frames import type_columns
    from penex.learners import judging
    from penex.learners.ensemble import Ensemble, fit_ensemble
    from penex.learners.frontends import Frontend
    from penex.learners.mlp import MLP
    from penex.learners.sparse import SparseMLP, SparseRows, column_scales
    from penex.learners.weighting import mean_of_copies, merge_copies, split_weighted
    from penex.noise import Correction
    from penex.noise.arrays import check_share
    from penex.noise.corrector import can_teach

from penex.training.examples import Targets
from penex.training.objectives import PENEX_GRID, Trial

_AUTO_TRIALS = 4
_COUNT = Interval(Integral, 1, None, closed="left")


class PENEXClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An ensemble of MLPs trained with the PENEX loss.

    It scales numbers, encodes a DataFrame's categories and dates, and allows missing values.
    A sparse matrix stays sparse, and is scaled by the largest size in each column.
    Each member holds out another fifth of the rows, on which it stops early and is calibrated,
    and together they choose alpha.

    Args:
        alpha: A number above -1, or "auto" to try several of either sign.
        hidden_layer_sizes: The width of each hidden layer.
        n_members: How many networks to average.
        max_epochs: Passes over the training rows. By default this depends on their number.
        batch_size: Rows in a step. By default this depends on their number.
        learning_rate: AdamW's peak learning rate.
        dropout: The share of hidden units to drop.
        early_stopping: If False, every member trains on all rows for all epochs, uncalibrated,
            and `alpha` must be a number.
        class_weight: "balanced", or a weight for each label.
        wrong_share: The share of labels that are wrong at random, if you know it. By default it is
            estimated, so that probabilities are of the true class. 0 trusts the labels.
        random_state: Fixes the splits, initial weights and batch order.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        alpha_: The alpha in use.
        wrong_share_: The share of wrong labels. Unless it was stated or rows were checked, it is
            a lower bound.
        n_iter_: The most epochs that a member trained for.

    Example:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> classifier = PENEXClassifier(random_state=0).fit(X[::2], y[::2])
        >>> classifier.score(X[1::2], y[1::2]) > 0.9
        True
    """

    _scales: NDArray[np.float64] | None  # of the columns of a sparse matrix
    _schema: Mapping[str, Any] | None
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [StrOptions({"auto"}), Interval(Real, -1, None, closed="neither")],
        "hidden_layer_sizes": ["array-like", _COUNT],
        "n_members": [_COUNT],
        "max_epochs": [_COUNT, None],
        "batch_size": [_COUNT, None],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "early_stopping": ["boolean"],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "wrong_share": [Interval(Real, 0, 1, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        hidden_layer_sizes: Sequence[int] = MLP.widths,
        n_members: int = 5,
        max_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = MLP.learning_rate,
        dropout: float = MLP.dropout,
        early_stopping: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        wrong_share: float | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.alpha = alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_members = n_members
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.class_weight = class_weight
        self.wrong_share = wrong_share
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        checked: ArrayLike | None = None,
    ) -> Self:
        """Train. A row's weight acts as its number of copies.

        `checked` has the true label of each row that someone has checked, and None or NaN for the
        others. The pattern of the errors is learned from them, and all labels are corrected.
        """
        self._validate_params()
        if self.alpha == "auto" and not self.early_stopping:
            raise ValueError(
                "alpha='auto' needs early_stopping=True, as it is chosen on held-out rows"
            )
        y = validate_data(self, y=y)
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y)
        if issparse(frame):
            self._scales = column_scales(frame[_check_sample_weight(sample_weight, y) > 0])
            frame = SparseRows.scaled(frame, self._scales)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two")
        check_share(self.wrong_share or 0, len(self.classes_))

        seed = check_random_state(self.random_state).randint(2**30)
        answers = self._answers(checked, labels)
        correction = self._correct(frame, labels, answers, sample_weight, seed)
        labels = np.where(answers >= 0, answers, correction.suggestions if correction else labels)
        weights = self._weights(self.classes_[labels], labels, sample_weight)
        examples = merge_copies(_identities(frame), labels, weights)
        if self.early_stopping:
            examples, splits = split_weighted(examples, self.n_members, seed)
        else:
            rows, labels = np.arange(len(examples)), examples["label"].to_numpy()
            splits = [
                Split(0, seed + n, rows, rows[:0], rows[:0], labels) for n in range(self.n_members)
            ]
        soft = None
        if correction:  # one row stands for all its copies
            soft = mean_of_copies(_identities(frame), correction.targets, weights)[examples["row"]]
        targets = Targets(len(self.classes_), examples["weight"].to_numpy(), soft, self.wrong_share)
        self._train(frame.take(examples["row"].to_numpy(), 0), targets, splits)
        if correction:
            self.wrong_share_ = float(correction.p_wrong[weights > 0].mean())
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self, "_ensemble")
        frame = self._frame(X, reset=False)
        if self._scales is None:
            return self._ensemble.probabilities(frame)
        return self._ensemble.vote({Frontend(): SparseRows.scaled(frame, self._scales)})

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _answers(self, checked: Any, labels: Indices) -> Indices:
        """Places in `classes_`, or -1."""
        if checked is None:
            return np.full(len(labels), -1)
        check_consistent_length(labels, checked)
        cells = pd.Series(column_or_1d(np.asarray(checked, object)), dtype=object)
        answers = pd.Index(self.classes_.tolist(), object).get_indexer(cells)
        if len(unknown := cells[(answers < 0) & cells.notna()]):
            raise ValueError(
                f"checked holds {unknown.iloc[0]!r}, which is not a class of y; "
                "use None or NaN for a row that was not checked"
            )
        return answers

    def _correct(
        self, frame: Any, labels: Indices, answers: Indices, sample_weight: Any, seed: int
    ) -> Correction | None:
        rows = np.flatnonzero(_check_sample_weight(sample_weight, labels) > 0)
        if not can_teach(labels[rows], answers[rows]):
            return None
        groups = pd.factorize(row_hashes(_identities(frame := frame.take(rows, 0))))[0]
        if len(rows) > COPIES_BY_NATURE * (groups.max() + 1):
            groups = np.arange(len(rows))
        splits = judging.judging_splits(labels[rows], groups, seed=seed)
        learner, trials = self._learner(len(splits[0].train)), self._trials()[: judging.TRIALS]
        fitted = fit_ensemble(learner, trials, splits, frame, Targets(len(self.classes_)))
        found = judging.judge(fitted, np.arange(len(rows)), answers[rows])
        return found.among(labels, rows)

    def _trials(self) -> list[Trial]:
        grid = PENEX_GRID[:_AUTO_TRIALS] if self.alpha == "auto" else [{"alpha": float(self.alpha)}]
        return [Trial.penex(learning_rate=self.learning_rate, **settings) for settings in grid]

    def _train(self, frame: Any, targets: Targets, splits: list[Split]) -> None:
        learner = self._learner(len(splits[0].train))
        fitted = fit_ensemble(learner, self._trials(), splits, frame, targets)
        self.wrong_share_ = fitted.wrong_share
        self.alpha_ = fitted.trial.settings["alpha"]
        self.n_iter_ = max(len(fit.history.log_losses) for fit in fitted.fits)
        # In float64, so that a row's prediction does not depend on its batch.
        self._ensemble = Ensemble([
            replace(member, weights={n: each.astype(float) for n, each in member.weights.items()})
            for member in fitted.ensemble.members
        ])  # fmt: skip

    def _learner(self, rows: int) -> MLP:
        usual = (MLP if self._scales is None else SparseMLP)().sized(rows, effort=2)
        epochs = self.max_epochs or usual.epochs
        widths = tuple(np.atleast_1d(self.hidden_layer_sizes).tolist())
        if not all(isinstance(width, int) and width > 0 for width in widths):
            raise ValueError(f"hidden_layer_sizes must be positive integers, not {widths}")
        return replace(
            usual,
            widths=widths,
            epochs=epochs,
            batch_size=self.batch_size or usual.batch_size,
            dropout=self.dropout,
            patience=max(10, epochs // 3) if self.early_stopping else None,
        )

    def _weights(
        self, y: Any, labels: NDArray[np.int64], sample_weight: Any
    ) -> NDArray[np.float64]:
        weights = _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
        with np.errstate(divide="ignore"):  # a class may have no weight
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
        weights = weights * np.nan_to_num(by_class, posinf=0)[labels]
        if not weights.any():
            raise ValueError("all weights are zero, which leaves no class to learn")
        return weights

    def _frame(self, X: Any, reset: bool) -> Any:
        """Columns by position, each of the type that it had in training; sparse if that was."""
        if reset:
            kinds = {each.kind for each in X.dtypes} if isinstance(X, pd.DataFrame) else set()
            self._all_numbers, self._schema, self._scales = kinds <= set("biuf"), None, None
        if self._all_numbers:
            numbers = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=float,
                ensure_all_finite="allow-nan",
            )
            if issparse(numbers) if reset else self._scales is not None:
                return numbers
            return pd.DataFrame(numbers.toarray() if issparse(numbers) else numbers)
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame, self._schema = type_columns(pd.DataFrame(X), self._schema)
        return frame


def _identities(features: pd.DataFrame | SparseRows) -> pd.DataFrame:
    """What tells rows apart."""
    return features.sketch() if isinstance(features, SparseRows) else features
