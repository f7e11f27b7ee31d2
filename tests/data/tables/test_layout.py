import pandas as pd
import pytest

from penex.data import describe, load, stream
from penex.errors import InputError


def rows(pattern, count=30):
    return "".join(
        pattern.format(n=n, x=n / 7, a="ab"[n % 2], c="uvw"[n % 3]) + "\n" for n in range(count)
    )


@pytest.mark.parametrize(
    "pattern",
    ["{x:.2f},{c},{a}", "{x:.2f};1;{a};", "{c},{c},{a}", " {x:.2f}   {c}1 {a}", "?,{x},{a}"],
)
def test_without_a_header_the_target_is_the_last_column(pattern, write):
    dataset = load(write(rows(pattern), "a.data"))
    assert (dataset.schema["target"], dataset.labels.tolist()) == ("3", [0, 1] * 15)
    assert "no header" in dataset.notes[0]


@pytest.mark.parametrize("header", ["x,c,y", "2019,2020,y", "0,1,2", ",c,y"])
def test_headers_are_not_data(header, write):
    assert len(load(write(header + "\n" + rows("{x},{x},{a}")), target=header[-1]).labels) == 30


def test_a_first_row_that_may_be_either_needs_the_option(write):
    path = write("1.5,rare\n" + rows("{x},{a}"))
    with pytest.raises(InputError, match="pass `header"):
        load(path)
    with pytest.raises(InputError, match="pass `header"):
        load(path, target=2)
    assert load(path, header=False).classes == ["a", "b", "rare"]
    assert load(path, header=True, target="rare").classes == ["a", "b"]


def test_new_rows_without_a_header_may_lack_the_target(write):
    schema = load(write(rows("{a},{x},{c}")), target=1).schema
    for new in write("a,9,u\n", "b.csv"), write("9,u\n", "c.csv"), pd.DataFrame([["a", 9, "u"]]):
        (batch,) = stream(new, schema)
        assert batch.inputs.to_dict("list") == {"2": [9], "3": ["u"]}
    with pytest.raises(InputError, match="4 columns and the model takes 2"):
        list(stream(write("1,2,3,5\n"), schema))


def test_a_header_without_a_name_for_the_row_names(write):
    dataset = load(write("x,label\n" + rows("r{n},{x},{a}")))
    assert dataset.inputs.to_dict("list") == {"x": [n / 7 for n in range(30)]}


def test_a_test_file_without_a_header_may_have_a_title(write):
    test = write("|1x3 Cross validator\n" + rows("-1{x}, {c}, {a}.", 9), "a.test")
    dataset = load(write(rows("{x}, {c}, {a}"), "a.data"), test=test)
    assert (dataset.classes, describe(dataset)["parts"]) == (["a", "b"], {"train": 30, "test": 9})


def test_the_first_rows_label_does_not_name_a_column(write):
    with pytest.raises(InputError, match="no column 'a'; it has '1', '2'"):
        load(write(rows("{x},{a}")), target="a")
    assert len(load(write("x,a\n" + rows("{x},{a}")), target="a").labels) == 30
