import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_class_weight_classifiers, parametrize_with_checks

from penex.sklearn import PENEXClassifier

QUICK = {"n_members": 2, "max_epochs": 12, "hidden_layer_sizes": (32,), "random_state": 0}


@parametrize_with_checks(
    [PENEXClassifier(0.1, n_members=1, max_epochs=6, hidden_layer_sizes=(32,), learning_rate=0.05)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_tiny_class_weights_count_for_as_little_as_they_say():
    check_class_weight_classifiers("PENEXClassifier", PENEXClassifier(n_members=1, max_epochs=20))


def test_sparse_counts_are_learned_and_either_form_may_be_predicted():
    random = np.random.default_rng(0)
    y = random.integers(3, size=600)
    words = np.c_[y, random.integers(3, 2000, (600, 5))]  # the first word is the label
    X = sparse.csr_matrix((np.full(3600, 50.0), words.ravel(), np.arange(601) * 6), (600, 2000))
    checked = np.where(np.arange(400) < 40, y[:400], np.nan)
    model = PENEXClassifier(0.0, **QUICK).fit(X[:400], y[:400], checked=checked)
    assert model.score(X[400:], y[400:]) > 0.95
    np.testing.assert_allclose(model.predict_proba(X[:9].toarray()), model.predict_proba(X[:9]))
    dense = PENEXClassifier(0.0, **QUICK).fit(X[:, :5].toarray(), y)
    assert dense.score(X[:, :5], y) > 0.95


def test_a_level_that_is_one_row_many_times_over_is_learned():
    frame = pd.DataFrame({"town": np.repeat(list("abcd"), 4), "x": 0.0})
    frame = pd.concat([frame, pd.DataFrame({"town": "e", "x": np.linspace(-1, 1, 300)})])
    y = frame["town"].isin(["a", "b"])
    model = PENEXClassifier(0.0, early_stopping=False, **QUICK | {"max_epochs": 60}).fit(frame, y)
    assert model.score(frame[:16], y[:16]) == 1


def test_works_in_a_pipeline_a_search_and_a_calibration():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(PCA(3), PENEXClassifier(**QUICK))
    search = GridSearchCV(pipeline, {"penexclassifier__alpha": [-0.3, 0.1]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.7
    assert CalibratedClassifierCV(PENEXClassifier(**QUICK), cv=2).fit(X, y).score(X, y) > 0.8


def test_mixed_frame_with_string_labels_and_a_class_of_one():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({
        "colour": random.choice(["red", "blue", None], 400),
        "size": 1e6 * random.normal(size=400),
        "seen": pd.to_datetime(random.integers(900, size=400), unit="D", utc=True),
    })  # fmt: skip
    y = np.where((frame["colour"] == "red") ^ (frame["size"] > 0), "yes", "no").astype(object)
    y[0], frame.loc[1, "size"] = "rare", np.nan
    model = PENEXClassifier(n_members=2, random_state=0).fit(frame[:300], y[:300])
    assert list(model.classes_) == ["no", "rare", "yes"]
    assert model.score(frame[300:], y[300:]) > 0.9
    unseen = model.predict_proba(frame[:3].assign(colour="green"))
    np.testing.assert_allclose(unseen.sum(1), 1)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame)
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(object).where(x.index > 0, pd.NA),
        lambda x: x.map(Decimal),
        lambda x: pd.to_datetime(1000 * x, unit="D").dt.date,
        lambda x: pd.to_datetime(1000 * x, unit="D").dt.date.astype("date32[pyarrow]"),
        lambda x: (x > 5).map({True: "a", False: "b"}).convert_dtypes(dtype_backend="pyarrow"),
        lambda x: x.round().astype("Int64").where(x.index > 0),
    ],
)
def test_a_column_is_read_by_what_it_holds(convert):
    y = np.arange(120) % 2
    X = convert(pd.Series(10 * y + np.random.default_rng(0).normal(size=120))).to_frame("x")
    assert PENEXClassifier(0.1, **QUICK).fit(X[:90], y[:90]).score(X[90:], y[90:]) > 0.9


def test_few_distinct_inputs_are_all_learned():
    X = np.random.default_rng(0).integers(2, size=(500, 2))
    y = X[:, 0] ^ X[:, 1]
    assert PENEXClassifier(**QUICK).fit(X, y).score(X, y) == 1


def test_weights_move_the_probabilities_as_copies_would():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2000, 2)), random.integers(2, size=2000)
    by_class = PENEXClassifier(class_weight={0: 1, 1: 3}, **QUICK).fit(X, y).predict_proba(X)
    by_row = PENEXClassifier(**QUICK).fit(X, y, sample_weight=1 + 2 * y).predict_proba(X)
    np.testing.assert_array_equal(by_class, by_row)
    assert by_row[:, 1].mean() == pytest.approx(0.75, abs=0.05)


def test_noisy_labels_get_a_negative_alpha():
    X, y = load_digits(return_X_y=True)
    noisy = np.where(np.arange(len(y)) % 3 == 0, np.random.default_rng(0).permutation(y), y)
    model = PENEXClassifier(n_members=2, max_epochs=30, random_state=0).fit(X[::2], noisy[::2])
    assert model.alpha_ < 0
    assert model.score(X[1::2], y[1::2]) > 0.88


@pytest.mark.parametrize("early_stopping", [True, False])
def test_a_huge_learning_rate_is_named_as_the_cause(early_stopping):
    X, y = make_classification(random_state=0)
    with pytest.raises(ValueError, match="diverged; lower the learning rate"):
        PENEXClassifier(0.1, learning_rate=1e6, early_stopping=early_stopping, **QUICK).fit(X, y)


def test_torch_state_is_left_alone():
    X, y = make_classification(random_state=0)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        PENEXClassifier(**QUICK).fit(X, y).predict(X)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_copies_of_a_row_pool_their_corrected_labels():
    random = np.random.default_rng(0)
    level = random.integers(20, size=2000)
    true = (random.random(2000) < np.where(level % 2, 0.95, 0.05)).astype(int)
    y = np.where(random.random(2000) < 0.25, 1 - true, true)
    checked = np.where(np.arange(2000) >= 1960, true, np.nan)
    model = PENEXClassifier(0.0, hidden_layer_sizes=(32,), max_epochs=10, random_state=0)
    model.fit(np.eye(20)[level], y, checked=checked)
    assert model.predict(np.eye(20)).tolist() == [0, 1] * 10
