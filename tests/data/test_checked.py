from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import samples

from penex import InputError
from penex.data import load
from penex.data.checked import CheckedFile, checking_table, match_checks
from penex.data.spreadsheets import as_csv

ROWS = np.array([1203, 7, 55, 31, 90, 12])
CLASSES = "=1+1", "NA", "café"


@pytest.fixture(scope="module")
def frame():
    table = samples.table(1300, classes=CLASSES).drop(columns="split")
    return table.assign(customer=[f"{n:06}" for n in range(1300)], Row=table["noise"] + 1)


@pytest.fixture(scope="module")
def data(frame):
    return load(frame, id="customer")


def filled(data, answers=(*CLASSES, "NA", "?", None)):
    return checking_table(data, ROWS, "customer").assign(checked=answers)


def match(data, *sources, id="customer"):
    return match_checks([CheckedFile.read(source) for source in sources], data, id)


def answered(checks, data):
    return {row: data.classes[each] for row, each in enumerate(checks.classes) if each >= 0}


EXPECTED = {1203: "=1+1", 7: "NA", 55: "café", 31: "NA"}
TRIPS = {
    "as written": lambda table: table,
    "sorted": lambda table: table.sort_values("checked"),
    "filtered": lambda table: table.dropna(subset="checked"),
    "row alone": lambda table: table[["checked", "row"]],
    "id alone": lambda table: table[["customer", "checked"]],
    "id as a number": lambda table: table[["checked"]].assign(customer=ROWS),
    "rows as decimals": lambda table: table[["checked"]].assign(row=[f"{n + 1}.0" for n in ROWS]),
    "rows with commas": lambda table: table[["checked"]].assign(row=[f"{n + 1:,}" for n in ROWS]),
    "capitals": lambda table: (
        table.astype("str").map(str.upper, "ignore").rename(columns=str.title)
    ),
    "spaces": lambda table: table.assign(checked=" " + table["checked"] + " "),
    "rounded": lambda table: table.assign(size=0),
    "empty lines": lambda table: table.astype("str").reindex([0, 1, 9, 2, 3, 4, 5, 10]),
}


@pytest.mark.parametrize("trip", TRIPS)
def test_a_trip_through_a_spreadsheet(data, trip, tmp_path):
    (path := tmp_path / "checked.csv").write_bytes(as_csv(TRIPS[trip](filled(data))))
    checks = match(data, path)
    assert answered(checks, data) == EXPECTED
    assert checks.unsure.tolist() == [90]


def test_excels_own_forms(data, tmp_path):
    table = filled(data, ("'=1+1", "NA", "café", "NA", "can\u2019t tell", None))
    table.to_csv(tmp_path / "a.csv", sep=";", index=False, encoding="utf-8-sig")
    table.drop(columns="label").to_excel(tmp_path / "a.xlsx", index=False)
    for name in "a.csv", "a.xlsx":
        assert answered(match(data, tmp_path / name), data) == EXPECTED


def test_no_cell_is_a_formula(data):
    assert b'"\'=1+1"' in (written := as_csv(filled(data)))
    assert b'"=' not in written


def test_moved_rows_are_refused_unless_an_id_follows_them(data, frame):
    moved = load(frame.iloc[::-1], id="customer")
    with pytest.raises(InputError, match="have since moved or changed: 6 of its 6 rows"):
        match(moved, filled(data), id=None)
    followed = answered(match(moved, filled(data)), moved)
    assert followed == {1299 - row: name for row, name in EXPECTED.items()}


def test_rows_that_moved_within_their_class_are_refused(data, frame):
    other = frame.index[frame["label"] == frame["label"][7]][-1]
    swapped = load(frame.rename({7: other, other: 7}).sort_index(), id="customer")
    with pytest.raises(InputError, match="1 of its 6 rows differ, such as row 8"):
        match(swapped, filled(data), id=None)


def test_other_data_is_refused_but_other_columns_are_not(data, frame):
    with pytest.raises(InputError, match="made from other data"):
        match(load(samples.table(1300, seed=1, classes=CLASSES)), filled(data), id=None)
    with pytest.raises(InputError, match="names row 1204, which is not"):
        match(load(frame[:500]), filled(data), id=None)
    fewer = load(frame, drop=["noise", "customer"])
    assert answered(match(fewer, filled(data), id=None), fewer) == EXPECTED


def test_answers_that_disagree_are_left_out(data):
    checks = match(data, filled(data), filled(data, ("NA", "NA", "?", None, "café", None)))
    assert answered(checks, data) == {7: "NA", 55: "café", 31: "NA", 90: "café"}
    assert "disagree count as unchecked: 1, such as row 1204" in checks.notes[0]


def test_answers_copied_into_the_data_still_show_the_errors(data):
    checks = match(data, filled(data))
    mended = replace(data, labels=np.where(checks.classes >= 0, checks.classes, data.labels))
    assert (mended.labels != data.labels).any()
    assert (match(mended, filled(data)).labels == data.labels).all()


def test_a_second_file_counts_its_rows_apart():
    data = load(
        samples.table(60).drop(columns="split"), test=samples.table(30, 1).drop(columns="split")
    )
    table = checking_table(data, np.array([2, 62]), None).assign(checked=["low", "high"])
    assert table["row"].tolist() == [3, 3]
    assert answered(match(data, table, id=None), data) == {2: "low", 62: "high"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"row": [1], "answer": ["NA"]}, 'no column "checked"'),
        ({"row": [1], "checked": [None]}, "has no answers"),
        ({"row": [1], "checked": ["ok"]}, 'says "ok" for row 1, which is none of the classes'),
        ({"row": [1, None], "checked": ["NA", "NA"]}, 'nothing in its column "row"'),
        ({"row": [0], "checked": ["NA"]}, "names row 0"),
        ({"row": [1.5], "checked": ["NA"]}, r"names row 1\.5"),
        ({"checked": ["NA"]}, 'needs a column "row"'),
    ],
)
def test_bad_files(data, columns, message):
    with pytest.raises(InputError, match=message):
        match(data, pd.DataFrame(columns))
