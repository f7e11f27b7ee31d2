import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data import load
from penex.data.labels import match_classes
from penex.errors import InputError

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def labelled(labels, **options):
    return load(pd.DataFrame({"x": np.sqrt(np.arange(len(labels))), "label": labels}), **options)


@pytest.mark.parametrize(
    ("labels", "classes", "codes"),
    [
        (["cat", " Cat", "cat ", "dog"], ["cat", "dog"], [0, 0, 0, 1]),
        (["a cat", "a cat", "a\xa0cat", "\uff41 cat", "dog"], ["a cat", "dog"], [0, 0, 0, 0, 1]),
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


@pytest.mark.parametrize(
    "classes",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["hId", "hid"],
        ["001", "01", "1"],
        ["1", "1.0", "1.1", "1.10"],
        ["x2", "x²"],
    ],
)
def test_labels_that_differ_stay_apart_and_come_back_as_written(classes, write):
    dataset = load(write("x,label\n" + "".join(f"{n},{c}\n" for n, c in enumerate(classes * 2))))
    assert dataset.classes == dataset.schema["labels"] == classes
    assert "separate classes" in dataset.notes[0]


def test_a_target_in_categories_is_taken_as_written():
    labels = ["Polish", "polish", "NA"]
    assert labelled(labels, categories=["label"]).classes == sorted(labels)


@seeded
@given(
    st.lists(st.text("abé東1.-, ", min_size=1).map(str.strip).filter(len), min_size=2, max_size=9)
)
def test_a_class_is_a_spelling_of_its_rows_labels(labels):
    dataset = labelled(labels := [*labels, "other"] * 3)
    assert set(dataset.classes) <= set(labels)
    for given_label, position in zip(labels, dataset.labels, strict=True):
        assert dataset.classes[position].rstrip(".").split() == given_label.rstrip(".").split()


@seeded
@given(st.lists(st.text("abcdé", min_size=3), min_size=2, max_size=5, unique=True), st.data())
def test_the_case_of_a_word_never_changes_its_class(names, data):
    cases = st.sampled_from([str.upper, str.title, " {} ".format])
    typed = [data.draw(cases)(name) for name in names]
    dataset = labelled(names * 2 + typed)
    assert [dataset.classes[label] for label in dataset.labels] == names * 3
    assert match_classes(typed, names).tolist() == list(range(len(names)))


def test_typed_labels_match_only_where_one_class_can_be_meant():
    typed = ["Aa", "aA", 7.0, " CAT", None, "cow"]
    assert match_classes(typed, ["AA", "Aa", "007", "cat"]).tolist() == [1, -1, 2, 3, -1, -1]


@pytest.mark.parametrize(
    ("body", "classes", "note"),
    [
        ("x,label\n1,0\n2,NA\n3,1\n", ["0", "1"], "no label: 1"),
        ('"x","label"\n1,"cat"\n2,NA\n3,"dog"\n', ["cat", "dog"], "no label: 1"),
        ('"x","label"\n1,"EU"\n2,"NA"\n3,NA\n', ["EU", "NA"], "no label: 1"),
        ("x,label\n1,EU\n2,NA\n3,EU\n", ["EU", "NA"], "'NA' counts as a class"),
    ],
)
def test_the_label_na(body, classes, note, write):
    dataset = load(write(body))
    assert dataset.classes == classes
    assert note in dataset.notes[0]


def test_test_labels_must_be_those_of_training():
    train = pd.DataFrame({"x": np.sqrt(range(20)), "label": ["<=50K", ">50K"] * 10})
    test = train[:10].assign(x=-1 - train["x"], label=train["label"] + ".")
    assert load(train, test=test).labels.tolist() == [0, 1] * 15
    with pytest.raises(InputError, match=r"50% of the held-out .* 'rich'. Write them as"):
        load(train, test=test.assign(label=["<=50K", "rich"] * 5))
