import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from penex.data import load, screened


def test_identifiers_and_leaks_are_left_out(frame):
    rng = np.random.default_rng(0)
    suspects = {
        "counter": rng.permutation(60) + 1000,
        "CustomerID": rng.integers(10**9, size=60),
        "code": [f"c{n:x}" for n in range(60)],
        "copy": frame["label"].str.upper() + "!",
        "coded": pd.factorize(frame["label"])[0] * 10,
        "finer": frame["label"] + rng.choice(["-a", "-b"], 60),
    }
    assert list(load(frame.assign(**suspects)).origin.left_out) == list(suspects)
    assert "copy" in load(frame.assign(**suspects), keep=["copy"]).schema["columns"]


def test_a_column_that_is_missing_in_one_class_is_a_leak(frame):
    frame["label"] = frame["member"]
    frame["refund"] = frame.pop("price").fillna(0).where(frame.pop("member"))
    assert list(load(frame).origin.left_out) == ["refund"]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_no_false_alarms(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    frame["separates"] = frame["target"] + np.random.default_rng(0).random(len(frame)) / 2
    assert load(frame).origin.left_out == {}


def test_the_test_file_may_lack_or_blank_what_is_left_out(frame):
    train = frame[:45].assign(id=range(45), outcome=frame["label"])
    for test in frame[45:], frame[45:].assign(outcome=None):
        assert set(load(train, test=test).origin.left_out) == {"id", "outcome"}


def test_a_leak_is_found_although_the_test_rows_lack_it(frame):
    split = np.where(frame.index < 45, "train", "test")
    frame = frame.assign(split=split, outcome=frame["label"].where(split == "train", "unknown"))
    assert "gives the target away" in load(frame).origin.left_out["outcome"]


def test_real_columns_stay_whatever_their_names(frame):
    rng = np.random.default_rng(0)
    real = {name: rng.integers(500, 9000, 60) for name in ("Reynolds number", "NO", "key")}
    assert load(frame.assign(**real, year=range(1960, 2020))).origin.left_out == {}


def test_the_labels_of_drawn_test_rows_have_no_say(frame):
    test, copy = np.arange(45, 60), frame["label"].str.upper() + "!"
    shuffled = frame["label"].where(frame.index < 45, frame["label"].shift())
    for labels in frame["label"], shuffled:
        dataset = load(frame.assign(copy=copy, label=labels))
        assert ("copy" in dataset.inputs) == (labels is shuffled)
        assert list(screened(dataset, test)) == list(frame)[:-1]
    kept = load(frame.assign(copy=copy), keep=["copy"])
    assert screened(kept, test) is kept.inputs
