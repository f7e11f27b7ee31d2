import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data import load
from penex.errors import InputError


def read(cells, **options):
    frame = pd.DataFrame({"x": cells, "label": np.arange(len(cells)) % 2})
    return load(frame, keep=["x"], **options).inputs["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,200", "1e3"], [1234.5, 1200, 1000]),
        (["1.234,5", "1.200", ",5"], [1234.5, 1200, 0.5]),
        (["1\xa0234,5", "1'200", "\uff11\uff12"], [1234.5, 1200, 12]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["(12.5)", "3-", "\u22124"], [-12.5, -3, -4]),
        (["$1,200.50", "-$3", "4 €"], [1200.5, -3, 4]),
        (["15%", "2.5 %"], [0.15, 0.025]),
        (["4 kg", "2.5 kg"], [4, 2.5]),
        (["1", "n/a", "?", "#DIV/0!", "-inf", "", "-"], [1, *[np.nan] * 6]),
    ],
)
def test_numbers(cells, values):
    np.testing.assert_array_equal(read(cells), values)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(-(10**12), 10**12), min_size=2), st.sampled_from([",.", ".,", " ,"]))
def test_amounts_in_any_locale(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert read(cells).tolist() == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    "cells", [["5 kg", "5 g"], ["A11", "A12"], ["1st", "2nd"], ["NA", "EU"], ["1.2.3", "1.2.10"]]
)
def test_what_only_resembles_a_number_is_a_category(cells):
    assert read(cells).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024", "13/02/2024"], "2024-02-01"),
        (["01/02/2024", "2/13/2024"], "2024-01-02"),
        (["01.02.2024", "03.04.2024"], "2024-02-01"),
        (["2024/2/1", "2024/3/4"], "2024-02-01"),
        (["Feb 1, 2024", "3-Mar-24"], "2024-02-01"),
        (["1/2/24 3:30 PM", "1/13/24 9:00 AM"], "2024-01-02 15:30"),
        (["2024-02-01T12:00:00+02:00", "2024-02-02"], "2024-02-01 10:00"),
    ],
)
def test_dates(cells, first):
    assert read(cells)[0] == pd.Timestamp(first)


def test_ambiguous_dates_need_an_order():
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(InputError, match=r"Row 2 .* '01/02/2024' .*`date_order`"):
        read(cells)
    assert [read(cells, date_order=order)[1].month for order in ("dmy", "mdy")] == [2, 1]
    with pytest.raises(InputError, match=r"'13/02/2024' .*`date_order`"):
        read(["01/02/2024", "13/02/2024"], date_order="mdy")


@pytest.mark.parametrize("mark", ".,")
def test_ambiguous_numbers_need_a_decimal_mark(mark, write):
    path = write(f"x;label\n1{mark}234;a\n7;b\n")
    with pytest.raises(InputError, match=r"Row 1 .*`decimal`"):
        load(path)
    assert {each: load(path, decimal=each).inputs["x"][0] for each in ".,"} == {
        each: 1.234 if each == mark else 1234 for each in ".,"
    }


def test_another_column_settles_the_decimal_mark(write):
    assert load(write("x;y;label\n1.234;0,5;a\n7;2;b\n")).inputs["x"][0] == 1234


def test_a_slip_among_numbers_is_pointed_out():
    cells = ["1", "2", "about 3", "4"]
    with pytest.raises(InputError, match=r"Row 3 .* 'about 3' under 'x'"):
        read(cells)
    assert read(cells, categories=["x"]).tolist() == cells


def test_many_words_among_numbers_are_noted():
    dataset = load(pd.DataFrame({"x": ["0", "1", "2", "3+"] * 3, "label": ["a", "b", "b"] * 4}))
    assert dataset.schema["columns"] == {"x": "category"}
    assert "mixes numbers" in dataset.notes[0]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "bin": pd.cut([1, 5, 9, 2], 2),
            "code": pd.Categorical([1, 2, 1, None]),
            "count": pd.array([1, None, 3, 4], "Int64"),
            "zoned": pd.date_range("2024-01-01", periods=4, tz="Europe/Berlin"),
            "wait": pd.to_timedelta([1, 2, 3, 5], "s"),
            0: np.array([0.5, 1, 2, 3], np.float32),
            "label": [True, False] * 2,
        }
    )
    dataset = load(frame)
    assert list(dataset.schema["columns"].values()) == [
        "category",
        "category",
        "number",
        "date",
        "number",
        "number",
    ]
    assert dataset.inputs["zoned"][0] == pd.Timestamp("2023-12-31 23:00")
    assert dataset.classes == ["False", "True"]
