import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from penex.data import describe, fingerprint, load, preview
from penex.errors import InputError


def labelled(labels, **options):
    return load(pd.DataFrame({"x": np.sqrt(np.arange(len(labels))), "label": labels}), **options)


def test_the_default_is_digits():
    dataset, digits = load(), datasets.load_digits()
    np.testing.assert_array_equal(dataset.inputs, digits.data)
    np.testing.assert_array_equal(dataset.labels, digits.target)


def test_describe(frame):
    summary = json.loads(json.dumps(describe(load(pd.concat([frame, frame[:2]])))))
    assert summary["classes"] == {"NA": 21, "müde": 21, "wach": 20}
    assert list(summary["columns"].values()) == ["date", "number", "number", "category", "category"]
    assert (summary["rows"], summary["duplicates"], summary["parts"]) == (62, 2, {})
    assert summary["missing"] == {"day": 1, "price": 1, "town": 1}


def test_preview_and_fingerprint(frame):
    dataset = load(frame)
    assert preview(dataset, 4) == f"count={frame['count'][4]}, member={frame['member'][4]}"
    changes = [{"price": -frame["price"]}, {"label": frame["label"][::-1].to_numpy()}]
    others = [load(frame.assign(**change)) for change in changes] + [load(frame, drop="town")]
    assert len({fingerprint(each) for each in (dataset, *others)}) == 4


@pytest.mark.parametrize(
    ("labels", "classes", "codes"),
    [
        (["cat", " Cat", "cat ", "dog"], ["cat", "dog"], [0, 0, 0, 1]),
        (["1", "1.0", "10", "2"], ["1", "2", "10"], [0, 0, 2, 1]),
        ([1.0, np.nan, 0.0], ["0", "1"], [1, 0]),
        (["a", "A", "NA", "None"], ["A", "NA", "None", "a"], [3, 0, 1, 2]),
    ],
)
def test_labels(labels, classes, codes):
    dataset = labelled(labels)
    assert (dataset.classes, dataset.labels.tolist()) == (classes, codes)


def test_merged_labels_and_unlabelled_rows_are_noted():
    dataset = labelled(["cat", "", "Cat", None, "dog"])
    assert dataset.origin.rows["row"].tolist() == [1, 3, 5]
    assert "no label: 2" in dataset.notes[0]
    assert "'cat', 'Cat'" in dataset.notes[1]


def test_labels_in_a_file_keep_their_digits(write):
    path = write("x,label\n" + "1,1.1\n2,1.10\n" * 3)
    assert load(path).classes == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 5, "only one class"),
        ([None] * 5, "no labels"),
        (np.linspace(0, 1, 12), "continuous"),
        (np.random.default_rng(0).integers(500, size=1000), "continuous"),
        ([f"name {n}" for n in range(50)], "too many to be classes"),
    ],
)
def test_targets_that_are_not_classes(labels, message):
    with pytest.raises(InputError, match=message):
        labelled(labels)


def test_half_stars_are_classes():
    assert labelled([0.5, 1, 1.5] * 5).classes == ["0.5", "1", "1.5"]


@pytest.mark.parametrize("option", ["target", "text", "split", "groups", "drop", "keep"])
def test_a_mistyped_column_gets_the_nearest(option, frame):
    with pytest.raises(InputError, match="no column 'twon'; did you mean 'town'"):
        load(frame, **{option: "twon"})


def test_the_target_must_be_evident(frame):
    for unclear in (frame.rename(columns={"label": "y"}), frame.assign(target=1)):
        with pytest.raises(InputError, match=r"`target`; .* 'price'"):
            load(unclear)
    assert load(frame, target="TOWN").schema["target"] == "town"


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


def test_the_text_rule(frame):
    short = [f"a short remark {n}" for n in range(60)]
    assert load(frame.assign(remark=short)).origin.left_out.keys() == {"remark"}
    alone = load(pd.DataFrame({"id": range(60), "remark": short, "label": frame["label"]}))
    assert (alone.kind, alone.inputs.tolist()) == ("text", short)
    for chosen in (
        load(frame.assign(remark=short), text="remark"),
        load(frame.assign(text=short)),
        load(frame.assign(story=[each * 10 for each in short])),
    ):
        assert chosen.kind == "text"
        assert list(chosen.origin.left_out) == ["day", "price", "count", "town", "member"]


def test_single_words_are_text_and_unused_columns_are_not_read():
    names, labels = [f"name{n}" for n in range(30)], [0, 1] * 15
    assert load(pd.DataFrame({"name": names, "label": labels})).kind == "text"
    assert load(pd.DataFrame({"text": names, "day": "01/02/2024", "label": labels})).kind == "text"


def test_a_split_column_is_found(frame):
    frame["fold"] = ["Train"] * 40 + ["val"] * 10 + ["test"] * 10
    summary = describe(load(frame))
    assert summary["parts"] == {"train": 40, "validation": 10, "test": 10}
    assert list(summary["left_out"]) == ["fold"]
    with pytest.raises(InputError, match=r"Row 1 .*`split` needs"):
        load(frame, split="town")


def test_a_test_file_has_its_own_layout(frame, write):
    test = write(frame[40:].iloc[:, ::-1].to_csv(sep=";", decimal=",", index=False), "test.csv")
    dataset = load(write(frame[:40].to_csv(index=False)), test=test)
    pd.testing.assert_frame_equal(dataset.inputs, load(frame).inputs)
    assert dataset.parts.tolist() == ["train"] * 40 + ["test"] * 20
    assert [dataset.origin.row_name(row) for row in (39, 40)] == ["row 40", "test row 1"]


def test_groups_join_through_duplicates():
    frame = pd.DataFrame(
        {"x": [1, 2, 2, 3, 4, 5], "who": [*"ppqq", None, None], "label": [0, 1] * 3}
    )
    assert load(frame, groups="who").groups.tolist() == [0, 0, 0, 0, 1, 2]


def test_equal_rows_of_coarse_columns_are_not_copies():
    dataset = load(pd.DataFrame({"x": [0, 1] * 30, "label": [0, 1, 1] * 20}))
    assert len(set(dataset.groups)) == 60
    assert "combinations" in dataset.notes[0]


def test_data_in_memory(frame):
    labels = frame.pop("label")
    assert fingerprint(load(frame, target=labels)) == fingerprint(load(frame.assign(label=labels)))
    assert list(load(np.arange(120).reshape(60, 2), target=labels).schema["columns"]) == [
        "x1",
        "x2",
    ]
    assert load(["good", "bad"], target=[1, 0]).inputs.tolist() == ["good", "bad"]
    with pytest.raises(InputError, match="60 rows and 2 labels"):
        load(frame, target=[0, 1])
    with pytest.raises(InputError, match="no labels"):
        load(np.ones((3, 2)))


def test_the_test_file_may_lack_or_blank_what_is_left_out(frame):
    train = frame[:45].assign(id=range(45), outcome=frame["label"])
    for test in frame[45:], frame[45:].assign(outcome=None):
        assert set(load(train, test=test).origin.left_out) == {"id", "outcome"}


def test_a_leak_is_found_although_the_test_rows_lack_it(frame):
    split = np.where(frame.index < 45, "train", "test")
    frame = frame.assign(split=split, outcome=frame["label"].where(split == "train", "unknown"))
    assert "gives the target away" in load(frame).origin.left_out["outcome"]


def test_a_total_without_a_label_is_called_a_total(frame):
    frame = pd.concat([frame, pd.DataFrame({"town": ["Total"]})])
    assert load(frame).notes == ["The last row of data, a total, is left out."]


def test_groups_are_a_column(frame):
    with pytest.raises(InputError, match="`groups` is the name of a column"):
        load(frame, groups=np.arange(60) // 2)
