"""A loaded model in use: a few rows at a time, in scikit-learn's tools and in a notebook."""

import pickle
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, log_loss

import penex
from penex.data.splits import make_fit_splits
from penex.data.tables.few_rows import read_few_rows
from penex.learners.ensemble import Ensemble, fit_ensemble
from penex.learners.linear import Linear
from penex.learners.mlp import MLP
from penex.learners.trees import Trees
from penex.training.examples import Targets

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({
    "size": RANDOM.normal(size=400).round(2),
    "town": RANDOM.choice(["Zürich", "Bern", "7", "True", None], 400),
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(500, size=400), "D"),
    "noise": RANDOM.normal(size=400).round(2),
})  # fmt: skip
Y = np.where(X["size"] + (X["town"] == "Bern") > 0.2, "10", "9")  # as text, "10" sorts first


@pytest.fixture(scope="module")
def trained():
    """With a member of each kind."""
    data = penex.data.load(X, target=Y)
    splits, members = make_fit_splits(data.labels, data.groups, members=1), []
    for learner in MLP(epochs=10, widths=(8,), batch_size=32), Trees(), Linear():
        fitted = fit_ensemble(learner, learner.trials()[:1], splits, data.inputs, Targets(2))
        members.append(replace(fitted.ensemble.members[0], vote=1 / 3))
    return penex.Model(data.classes, {}, data.schema, Ensemble(members))


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    trained.save(folder := tmp_path_factory.mktemp("model"))
    return penex.load(folder)


def test_every_kind_of_member_survives_saving_and_pickling(trained, model):
    expected = trained.predict(many := pd.concat([X, X]))
    pd.testing.assert_frame_equal(model.predict(many), expected)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(many), expected)


EMPTY = st.sampled_from([None, np.nan, pd.NA])
ROWS = st.fixed_dictionaries({
    "noise": st.floats() | st.integers(-9, 9) | EMPTY,
    "size": st.floats(-2, 2) | st.booleans() | st.sampled_from(["0.5", "-1", " 1 ", " "]) | EMPTY,
    "town": st.sampled_from(["Bern", "BERN", " 7", "Zu\u0308rich", "x", "", 7, 7.0, True]) | EMPTY,
    "day": st.dates(datetime(2023, 1, 1).date(), datetime(2026, 1, 1).date()).flatmap(
        lambda day: st.sampled_from([str(day), f"{day} 10:30:00", pd.Timestamp(day), None, pd.NaT])
    ),
})  # fmt: skip


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(ROWS, min_size=1, max_size=2), as_frame=st.booleans())
def test_the_short_cut_for_a_few_rows_changes_nothing(model, rows, as_frame):
    data = pd.DataFrame(rows, index=range(5, 5 + len(rows))) if as_frame else rows
    if read_few_rows(data, model.schema) is not None:
        long_way = model.predict(data, device="cpu")
        pd.testing.assert_frame_equal(model.predict(data), long_way, atol=1e-6)


def test_ordinary_rows_take_the_short_cut_and_are_warned_of_unseen_values(model, caplog):
    row = {"size": 1, "town": "Basel", "day": "2024-05-01", "noise": None}
    assert all(read_few_rows(data, model.schema) for data in (X[:20], [row]))
    model.predict([row, row])
    (message,) = caplog.messages
    assert "'town', such as 'Basel'" in message


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize(
    ("column", "cell"),
    [("size", "oops"), ("size", "1,5"), ("size", [1]), ("day", "soon"), ("day", "2024-13-45")],
)
def test_one_bad_cell_counts_as_missing_and_is_named(model, caplog, rows, column, cell):
    records = X[:rows].to_dict("records")
    expected = model.predict([*records[:-1], records[-1] | {column: None}])
    predictions = model.predict([*records[:-1], records[-1] | {column: cell}])
    pd.testing.assert_frame_equal(predictions, expected, atol=1e-6)
    assert f"row {rows}" in caplog.text


def test_probabilities_follow_the_sorted_classes(model):
    assert (model.classes, model.classes_.tolist()) == (["9", "10"], ["10", "9"])
    for rows in X, X[:1]:
        expected = model.predict(rows)[["p_10", "p_9"]]
        np.testing.assert_array_equal(model.predict_proba(rows), expected)
    score = get_scorer("neg_log_loss")(model, X, Y)
    assert -score == pytest.approx(log_loss(Y == "9", model.predict(X)["p_9"]))


@pytest.mark.parametrize("scoring", [None, "roc_auc", "f1_macro"])
def test_permutation_importance(model, scoring):
    classifier = model.as_classifier() if scoring == "f1_macro" else model
    found = permutation_importance(classifier, X, Y, scoring=scoring, n_repeats=1, random_state=0)
    size, town, day, noise = found.importances_mean
    assert size > town > max(day, noise)


def test_partial_dependence(model):
    (on_size,) = partial_dependence(model, X, ["size"], grid_resolution=3)["average"]
    assert on_size[0] > 0.9 > 0.1 > on_size[-1]
    found = partial_dependence(model, X.dropna(), ["town"], categorical_features=["town"])
    assert found["grid_values"][0][found["average"].argmin()] == "Bern"


def test_a_notebook_shows_the_blend_and_the_users_text_as_text():
    frame = X.rename(columns={"size": "<img src=x>"}).assign(**{"<script>": "constant"})
    model = penex.fit(frame, target=np.where(Y == "9", "<i>a", "b"), epochs=1, trials=1)
    page = model._repr_html_()
    assert not any(tag in page for tag in ("<img", "<script", "<i>"))
    assert all(text in page for text in ("&lt;img src=x&gt;", "boosted trees", "without PENEX"))
    assert len(repr(model)) < 200
