import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from penex.data import describe, fingerprint, load, preview, stream
from penex.errors import InputError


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


@pytest.mark.parametrize("option", ["target", "text", "split", "groups", "drop", "keep"])
def test_a_mistyped_column_gets_the_nearest(option, frame):
    with pytest.raises(InputError, match="no column 'twon'; did you mean 'town'"):
        load(frame, **{option: "twon"})


def test_the_target_must_be_evident(frame):
    for unclear in (frame.rename(columns={"label": "y"}), frame.assign(target=1)):
        with pytest.raises(InputError, match=r"`target`; .* 'price'"):
            load(unclear)
    assert load(frame, target="TOWN").schema["target"] == "town"


def test_text_stays_with_the_other_columns_unless_it_is_named(frame):
    short = [f"a short remark {n}" for n in range(60)]
    frame = frame.assign(remark=short, story=[each * 10 for each in short])
    dataset = load(frame)
    assert (dataset.kind, dataset.origin.left_out) == ("table", {})
    (batch,) = stream(frame, dataset.schema)
    for inputs in dataset.inputs, batch.inputs:
        assert list(inputs.select_dtypes("str")) == ["remark", "story"]
    named = load(frame, text="remark")
    assert (named.kind, named.inputs.tolist(), len(named.origin.left_out)) == ("text", short, 6)


@pytest.mark.parametrize(
    "text",
    [
        "one short remark {}",
        "name{}",
        "อาหารอร่อย{}",
        "送餐很快味道好{}",
        "खाना बहुत अच्छा {}",
        "អាហារឆ្ងាញ់{}",
    ],
)
def test_text_in_any_script_that_stands_alone(text):
    frame = pd.DataFrame({"remark": map(text.format, range(30)), "label": [0, 1] * 15})
    assert load(frame).kind == "text"
    assert text == "name{}" or load(frame.assign(id=range(30))).kind == "text"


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


def test_a_total_without_a_label_is_called_a_total(frame):
    frame = pd.concat([frame, pd.DataFrame({"town": ["Total"]})])
    assert load(frame).notes[0] == "The last row of data, a total, is left out."


def test_groups_are_a_column(frame):
    with pytest.raises(InputError, match="`groups` is the name of a column"):
        load(frame, groups=np.arange(60) // 2)


def test_categories_merge_only_slips(frame):
    frame = frame.assign(gene=["AA", "Aa", "aa", "Aa"] * 15, pet=["cat", "cat", "CAT", "dog"] * 15)
    dataset = load(frame)
    assert dataset.inputs["gene"].tolist() == frame["gene"].tolist()
    assert dataset.inputs["pet"].tolist() == frame["pet"].str.lower().tolist()
    assert "'cat', 'CAT'" in dataset.notes[0]
    assert load(frame, categories=["pet"]).inputs["pet"].nunique() == 3


def test_a_labelled_row_is_no_total(frame):
    frame.loc[59, "town"] = "Total"
    assert len(load(frame).labels) == 60


def test_each_row_keeps_its_number_and_identifier(write):
    dataset = load(write("ref,x,label\n007,1,a\n1.10,2,\n12345678901234567891,3,b\n"), id="ref")
    expected = {"row": [1, 3], "id": ["007", "12345678901234567891"]}
    assert dataset.origin.rows.to_dict("list") == expected
    assert list(dataset.inputs) == ["x"]
