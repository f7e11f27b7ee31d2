import json

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import RobustScaler

from penex.data import load
from penex.data.tables.encoding import TableEncoder


def encode(training, new):
    training = pd.Categorical(training) if isinstance(training[0], str) else training
    return TableEncoder.fit(pd.DataFrame({"x": training})).transform(pd.DataFrame({"x": new}))


def test_numbers_are_scaled_robustly_and_clipped_smoothly():
    values = np.random.default_rng(0).lognormal(size=101)
    scaled = RobustScaler().fit_transform(values[:, None])
    np.testing.assert_allclose(encode(values, values), scaled / np.hypot(1, scaled / 3), atol=1e-6)


def test_missing_numbers_are_flagged():
    assert encode([1, 3, np.nan], [2, np.nan]).tolist() == [[0, 0], [0, 1]]


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    training=st.lists(st.floats(-1e100, 1e100) | st.just(np.nan), min_size=1),
    new=st.lists(st.floats(), min_size=1),
)
def test_any_number_becomes_a_bounded_feature(training, new):
    assert (np.abs(encode(training, new)) <= 3.001).all()


def test_categories():
    training = pd.Categorical(["red"] * 4 + ["7"] * 3 + [None], ["7", "red", "only in test rows"])
    features = encode(training, pd.Categorical(["RED", "7.0", None, "only in test rows"]))
    assert features.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    many = pd.Categorical([f"level {n}" for n in range(500)] * 3)
    assert encode(many, many).shape == (1500, 500)


def test_dates_have_a_trend_and_cycles():
    days = pd.date_range("2024-01-01", periods=30)
    features = encode(days, days)
    assert features.shape == (30, 3)
    np.testing.assert_allclose(features[7:, :2], features[:-7, :2], atol=1e-5)
    assert (np.diff(features[:, 2]) > 0).all()


def test_an_encoder_survives_json_and_reordered_columns(frame):
    inputs = load(frame).inputs
    encoder = TableEncoder.fit(inputs[:40])
    saved = json.dumps(encoder.to_json(), allow_nan=False, sort_keys=True)
    features = TableEncoder.from_json(json.loads(saved)).transform(inputs.iloc[:, ::-1])
    assert (features.dtype, features.shape) == (np.float32, (60, encoder.width))
    assert np.isfinite(features).all()
    np.testing.assert_array_equal(features, encoder.transform(inputs))


def test_saved_levels_match_however_their_accents_were_stored():
    saved = {"name": "town", "levels": ["zu\u0308rich", "bern"], "flag_missing": False}
    encoder = TableEncoder.from_json({"columns": [saved]})
    assert encoder.transform(pd.DataFrame({"town": ["Zürich"]})).tolist() == [[1, 0]]


def test_levels_that_differ_in_case_stay_apart():
    assert encode(["AA", "Aa"] * 3, ["Aa", "AA", "aa"]).tolist() == [[0, 1], [1, 0], [0, 0]]


def test_values_seen_once_or_twice_are_not_saved():
    frame = pd.DataFrame(
        {"email": ["once@a.example", *["twice@a.example"] * 2, *["team"] * 3]}, dtype="category"
    )
    assert TableEncoder.fit(frame).to_json()["columns"][0]["levels"] == ["team"]
    assert TableEncoder.fit(frame, weights=np.full(6, 2.0)).width == 2


def test_compact_features_are_the_same_and_small(frame):
    inputs = load(frame).inputs
    encoder = TableEncoder.fit(inputs)
    compact, dense = encoder.compact(inputs), encoder.transform(inputs)
    np.testing.assert_array_equal(compact[np.array([4, 0, 4])], dense[[4, 0, 4]])
    towns = pd.get_dummies(inputs["town"])[encoder.columns["town"].levels]
    np.testing.assert_array_equal(dense[:, -6:-3], towns)
    assert (compact.shape, compact.slots.shape) == (dense.shape, (60, 2))
