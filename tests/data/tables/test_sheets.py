import numpy as np
import pandas as pd
import pytest

from penex.data import load, stream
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
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["15%", "2.5 %"], [0.15, 0.025]),
        (["4 kg", "2.5 kg"], [4, 2.5]),
        (["1", "n/a", "?", "#DIV/0!", "-inf", "", "-"], [1, *[np.nan] * 6]),
    ],
)
def test_numbers(cells, values):
    np.testing.assert_array_equal(read(cells), values)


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
        "time",
        "number",
    ]
    assert dataset.inputs["zoned"][0] == pd.Timestamp("2023-12-31 23:00")
    assert dataset.classes == ["False", "True"]


def trained(cells):
    return load(pd.DataFrame({"x": cells, "label": np.arange(len(cells)) % 2}), keep=["x"])


def new(cells, dataset):
    (batch,) = stream(pd.DataFrame({"x": cells}), dataset.schema)
    return batch


@pytest.mark.parametrize("stray", ["rotary", "about 3", "5k", "30%", "4 kg"])
def test_a_stray_word_among_numbers_is_missing_and_named(stray):
    cells = ["1", "2", stray, "4", "5"]
    dataset = trained(cells)
    for read_as in dataset, new(cells, dataset):
        np.testing.assert_array_equal(read_as.inputs["x"], [1, 2, np.nan, 4, 5])
        assert f"1 ({stray!r}), the first in row 3" in read_as.notes[0]
    assert read(cells, categories=["x"]).tolist() == cells


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (["2 kg", "3 kg"], ["2000 g", "3000 g"]),
        (["2 kg", "3 kg"], ["2 mkg"]),
        (["20%", "30%"], ["20", "30"]),
        (["20%", "30%"], [0.2, 0.3]),
        (["$2", "$3"], ["2 €"]),
        ([20, 30], ["20%"]),
        ([20, 30], ["20 kg"]),
    ],
)
def test_new_numbers_in_another_unit_are_refused(training, cells):
    with pytest.raises(InputError, match=r"Row 1 .* under 'x', which is not a (plain )?number"):
        new(cells, trained(training))


@pytest.mark.parametrize(
    ("training", "cells", "values"),
    [
        (["2 kg", "3 kg"], ["4kg", "5"], [4, 5]),
        (["20%", "30%"], ["0", "5 %"], [0, 0.05]),
        ([2, 3], ["$4"], [4]),
        (["1.234,5", "3"], ["1.234"], [1234]),
        (pd.to_timedelta([1, 2], "s"), pd.to_timedelta([1500], "ms"), [1.5]),
    ],
)
def test_new_numbers_are_read_as_in_training(training, cells, values):
    assert new(cells, trained(training)).inputs["x"].tolist() == values


def test_two_digit_years_keep_the_century_of_training():
    dataset = trained([f"1/31/{year % 100:02}" for year in range(1940, 2006, 5)])
    assert dataset.inputs["x"].dt.year.tolist() == list(range(1940, 2006, 5))
    assert "1940 to 2005" in dataset.notes[0]
    assert new(["2/1/38", "2/1/07"], dataset).inputs["x"].dt.year.tolist() == [1938, 2007]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024-02", "2023-11"], "2024-02-01"),
        (["Feb 2024", "November 2023"], "2024-02-01"),
        (["02/2024", "11/2023"], "2024-02-01"),
        (["Feb-24", "Nov-23"], "2024-02-01"),
        (["2024Q2", "Q4 2023"], "2024-04-01"),
        (["2024-W05", "2023-W50"], "2024-01-29"),
        (pd.period_range("2024-02", periods=2, freq="M"), "2024-02-01"),
    ],
)
def test_a_period_is_its_first_day(cells, first):
    assert read(cells)[0] == pd.Timestamp(first)


def test_times_of_day_are_not_identifiers():
    times = pd.date_range("2024-01-01", periods=60, freq="1327s")
    for cells in times.time, times.strftime("%H:%M:%S"), times.strftime("%I:%M:%S %p"):
        dataset = load(pd.DataFrame({"x": cells, "label": [0, 1] * 30}))
        assert dataset.inputs["x"].tolist() == list(range(0, 60 * 1327, 1327))
