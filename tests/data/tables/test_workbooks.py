from datetime import datetime

import numpy as np
import openpyxl
import pytest

from penex.data import load, stream
from penex.errors import InputError

ROWS = [["x", "label"], [1.234, "a"], ["n/a", "b"], ["2.5", "a"]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for corner in "XFD1", "A1048576":
            sheet[corner].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_the_sheet_with_the_data_is_found(tmp_path):
    path = workbook(tmp_path, About=[["A remark"]] * 9, Data=ROWS)
    dataset = load(path)
    (batch,) = stream(path, dataset.schema)
    for read in dataset, batch:
        np.testing.assert_array_equal(read.inputs["x"], [1.234, np.nan, 2.5])
        assert read.notes == ["Read the sheet 'Data'."]


def test_predictions_need_a_choice_among_sheets_that_fit(tmp_path):
    path = workbook(tmp_path, Old=ROWS, New=[["x"], [7]])
    schema = load(path).schema
    with pytest.raises(InputError, match="'Old', 'New'; choose one with `sheet`"):
        list(stream(path, schema))
    assert next(stream(path, schema, sheet="new")).inputs["x"].tolist() == [7]


def test_cells_are_read_as_the_sheet_shows_them(tmp_path):
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1, 9, 30)]
    rows = [[2024, "label", "ref"], [days[0], 1, 4006381333931], [days[1], "b", 7]]
    dataset = load(workbook(tmp_path, Data=rows), id="ref")
    assert dataset.origin.rows["id"].tolist() == ["4006381333931", "7"]
    assert (dataset.inputs["2024"].tolist(), dataset.classes) == (days, ["1", "b"])


@pytest.mark.parametrize("ending", ["xls", "ods"])
def test_other_workbooks(ending, request):
    dataset = load(request.path.with_name(f"book.{ending}"))
    assert (dataset.inputs["x"].tolist(), dataset.classes) == ([1.5, 2], ["a", "é"])
