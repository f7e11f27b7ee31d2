"""A file as people save it gives the same result as a clean one, or a message with the cause."""

import csv
import gzip
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data import fingerprint, load, stream
from penex.data.limits import LIMITS
from penex.errors import InputError


def plain(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def with_line(frame, position, line):
    lines = plain(frame).split("\n")
    return "\n".join([*lines[:position], line, *lines[position:]])


SAVED = {
    "clean": plain,
    "byte-order mark": lambda f: plain(f).encode("utf-8-sig"),
    "Windows": lambda f: plain(f).replace("\n", "\r\n").encode("cp1252"),
    "old Mac": lambda f: plain(f).replace("\n", "\r"),
    "UTF-16 with tabs": lambda f: plain(f, sep="\t").encode("utf-16"),
    "UTF-16 big-endian": lambda f: ("\ufeff" + plain(f)).encode("utf-16-be"),
    "decomposed accents": lambda f: plain(f).replace("ü", "u\u0308"),
    "decimal commas": lambda f: plain(f, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "quoted decimal commas": lambda f: plain(f, decimal=","),
    "bars": lambda f: plain(f, sep="|"),
    "spaces": lambda f: plain(f, sep="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "title": lambda f: "Sales, 2024\nExported by me\n\n" + plain(f),
    "sep line": lambda f: "sep=;\n" + plain(f, sep=";"),
    "blank line": lambda f: with_line(f, 3, "  "),
    "empty row": lambda f: with_line(f, 3, ",,,,,") + ",,,,,\n",
    "total": lambda f: plain(f) + "Total,1,2,,,60\n",
    "trailing separator": lambda f: plain(f).replace("\n", ",\n"),
    "index": lambda f: f.to_csv(),
    "R": lambda f: plain(f.fillna({"town": ""}), na_rep="NA"),
    "thousands": lambda f: plain(f, float_format="{:,.2f}".format),
    "month first": lambda f: plain(f, date_format="%m/%d/%y"),
    "month names": lambda f: plain(f, date_format="%d %b %Y"),
}


@pytest.mark.parametrize("way", SAVED)
def test_csv_as_people_save_it(way, frame, write):
    dataset = load(write(SAVED[way](frame)))
    assert dataset.classes == ["NA", "müde", "wach"]
    np.testing.assert_array_equal(dataset.inputs["price"], frame["price"])
    np.testing.assert_array_equal(dataset.inputs["day"], frame["day"])
    assert fingerprint(dataset) == fingerprint(load(frame))


def test_every_format_gives_the_same_data(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.XLSX", engine="openpyxl", index=False, startrow=2, startcol=1)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    assert {fingerprint(load(path)) for path in tmp_path.iterdir()} == {fingerprint(load(frame))}


@pytest.mark.parametrize("way", ["clean", "Windows", "UTF-16 with tabs"])
def test_a_gzipped_table_is_the_same_and_a_truncated_one_is_refused(way, frame, write):
    packed = gzip.compress(write(SAVED[way](frame)).read_bytes())
    assert fingerprint(load(write(packed, "data.CSV.gz"))) == fingerprint(load(frame))
    with pytest.raises(InputError, match="cannot be read"):
        load(write(packed[:-9], "data.csv.gz"))


def test_the_sheet_with_the_data_is_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    for row in (["x", "label"], [1.234, "a"], ["n/a", "b"], ["2.5", "a"]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    dataset = load(tmp_path / "book.xlsx")
    np.testing.assert_array_equal(dataset.inputs["x"], [1.234, np.nan, 2.5])
    assert dataset.notes == ["Read the sheet 'Data'."]


def test_json_fields_may_be_mixed_absent_or_nested(write):
    records = [{"x": 1, "label": 1}, {"x": "2.5", "label": "b", "tags": [1]}, {"label": 1.0}]
    dataset = load(write("\n".join(map(json.dumps, records)), "a.jsonl"))
    np.testing.assert_array_equal(dataset.inputs["x"], [1, 2.5, np.nan])
    assert (dataset.classes, list(dataset.origin.left_out)) == (["1", "b"], ["tags"])


def test_a_long_file_may_change_late(write):
    """Past the first block come a cell of many lines, an accent and a thousands point."""
    lines = [f"{n % 7},125;{'w' * 4000};{'ab'[n % 2]}" for n in range(2090)]
    late = '1.234,5;"' + "line\n" * 9000 + '";é\n'
    path = write(("x;note;label\n" + "\n".join(lines) + "\n" + late * 3).encode("cp1252"))
    dataset = load(path, drop=["note"])
    expected = [n % 7 + 0.125 for n in range(2090)] + [1234.5] * 3
    assert (dataset.inputs["x"].tolist(), dataset.classes) == (expected, ["a", "b", "é"])
    batches = [batch.inputs for batch in stream(path, dataset.schema)]
    assert pd.concat(batches)["x"].tolist() == expected


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    texts=st.lists(st.text('ab,;|\t"\n é£東', max_size=8), min_size=4, max_size=8),
    separator=st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv_file(texts, separator, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "a.csv"
    frame = pd.DataFrame({"text": texts, "label": np.arange(len(texts)) % 2})
    frame.to_csv(path, sep=separator, index=False)
    assert load(path, text="text").inputs.tolist() == [text.strip() for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "has no rows"),
        ("a.csv", "x,label\n", "has no rows"),
        ("a.csv", "x,label\n1,a\n2,b\n3,4,c\n5,a\n", "Line 4 of a.csv has 3 cells"),
        ("a.csv", 'x,label\n1,a\n2,"b\n3,a\n', "Line 3 of a.csv has a stray quotation mark"),
        ("a.csv", b"PK\3\4\0\0", "not plain text"),
        ("a.jsonl", '{"x": 1}\n{"x": \n', "a.jsonl cannot be read"),
        ("a.parquet", "nonsense", "cannot be read"),
        ("a.xlsx", "nonsense", "cannot be read"),
        ("a.npz", "nonsense", "not an .npz"),
        ("a.pdf", "nonsense", "save it as .csv"),
    ],
)
def test_a_bad_file_gets_one_line(name, content, message, write):
    with pytest.raises(InputError, match=message) as caught:
        load(write(content, name))
    assert "\n" not in str(caught.value)


def test_a_missing_path(tmp_path):
    with pytest.raises(InputError, match="no file or folder"):
        load(tmp_path / "absent.csv")


def test_limits(write):
    with pytest.raises(InputError, match="limit of 20,000 columns"):
        load(write(("x," * LIMITS["columns"] + "label\n") * 2))
    with write("x,label\n").open("r+b") as file:
        file.truncate(LIMITS["bytes"] + 1)  # sparse, so it takes no space
    with pytest.raises(InputError, match="bytes"):
        load(file.name)


def test_reading_a_table_imports_no_heavy_library(frame, write):
    code = "import sys, penex.data; penex.data.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, write(plain(frame))]
    modules = subprocess.check_output(command, text=True).split()
    assert not {"torch", "sklearn", "scipy", "PIL", "openpyxl"} & set(modules)
