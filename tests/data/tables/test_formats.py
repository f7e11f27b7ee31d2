"""A file as people save it gives the same result as a clean one, or a message with the cause."""

import csv
import gzip
import subprocess
import sys

import numpy as np
import pytest

from penex.data import fingerprint, load
from penex.data.limits import LIMITS
from penex.data.tables.formats import read_text_table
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
    "row names": lambda f: f.to_csv(index_label=False),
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
    frame.to_json(tmp_path / "a.json", orient="records", date_format="iso", indent=1)
    frame.to_json(tmp_path / "b.json", orient="table", index=False)
    frame.to_csv(tmp_path / "a.data", index=False)
    frame.to_csv(tmp_path / "r.txt", sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert {fingerprint(load(path)) for path in tmp_path.iterdir()} == {fingerprint(load(frame))}


@pytest.mark.parametrize("way", ["clean", "Windows", "UTF-16 with tabs"])
def test_a_gzipped_table_is_the_same_and_a_truncated_one_is_refused(way, frame, write):
    packed = gzip.compress(write(SAVED[way](frame)).read_bytes())
    assert fingerprint(load(write(packed, "data.CSV.gz"))) == fingerprint(load(frame))
    with pytest.raises(InputError, match="cannot be read"):
        load(write(packed[:-9], "data.csv.gz"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "has no rows"),
        ("a.csv", "x,label\n", "has no rows"),
        ("a.csv", "x,label\n1,a\n2,b\n3,4,c\n5,a\n", "Line 4 of a.csv has 3 cells"),
        ("a.csv", 'x,label\n1,a\n2,"b\n3,a\n', "Line 3 of a.csv has a stray quotation mark"),
        ("a.csv", b"PK\3\4\0\0", "not plain text"),
        ("a.jsonl", '{"x": 1}\n{"x": \n', "Line 2 of a.jsonl"),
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
    assert not {"torch", "sklearn", "scipy", "PIL", "python_calamine"} & set(modules)


def test_arff(write):
    head = "% cars\n@relation r\n@attribute 'the x' real\n@attribute doors {2,4}\n"
    dataset = load(
        write(head + "@attribute sold {yes,no}\n@data\n1.5,2,no\n?,4,yes\n3,?,?\n", "a.arff")
    )
    assert dataset.schema["columns"] == {"the x": "number", "doors": "category"}
    np.testing.assert_array_equal(dataset.inputs["the x"], [1.5, np.nan])
    assert [dataset.classes[label] for label in dataset.labels] == ["no", "yes"]


def test_a_small_gzip_file_that_expands_past_the_limit_is_refused_unread(write):
    rows = gzip.compress(b"1,a\n" * (1 << 22))
    with pytest.raises(InputError, match="limit of 8,000,000,000 bytes"):
        load(write(gzip.compress(b"x,label\n") + rows * 600, "a.csv.gz"))


def test_a_table_as_written(write):
    table = read_text_table(write("Checked by me\n\nrow;checked\n007; 1.10\n2;\n3;NA\n"))
    assert table.fillna("-").to_dict("list") == {
        "row": ["007", "2", "3"],
        "checked": ["1.10", "-", "NA"],
    }
