import json

import numpy as np
import pandas as pd
import pytest

from penex.data import load, stream
from penex.errors import InputError


def new(source, trained, **options):
    saved = json.loads(json.dumps(trained.schema))
    batches = [batch.inputs for batch in stream(source, saved, **options)]
    return pd.concat(batches) if trained.kind == "table" else np.concatenate(batches).tolist()


def test_another_layout_gives_the_training_types(frame, write):
    dataset = load(frame)
    other = frame.drop(columns="label").iloc[:, ::-1].assign(extra=1).rename(columns=str.upper)
    for source in (other, write(other.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y"))):
        pd.testing.assert_frame_equal(new(source, dataset), dataset.inputs)


def test_a_category_that_now_looks_numeric(write):
    dataset = load(pd.DataFrame({"code": ["1.10", "A", "B"], "label": [0, 1, 0]}))
    assert new(write("code\n1.10\n2\n"), dataset)["code"].tolist() == ["1.10", "2"]


def test_rows_line_up(write):
    dataset = load(pd.DataFrame({"x": [1, 2], "y": [3, 4], "label": [0, 1]}))
    rows = new(write("x,y\n1,2\n,\n\n3\n1,2\n,\n,\n"), dataset)
    np.testing.assert_array_equal(rows, [[1, 2], [np.nan, np.nan], [3, np.nan], [1, 2]])


def test_long_input_comes_in_order_and_in_pieces(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((45_000, 50))).add_prefix("c")
    frame.to_parquet(tmp_path / "a.parquet")
    trained = load(frame[:4], target=[0, 1, 0, 1]).schema
    for source in (frame, tmp_path / "a.parquet"):
        batches = [batch.inputs for batch in stream(source, trained)]
        assert len(batches) == 3
        np.testing.assert_array_equal(pd.concat(batches), frame)


def test_training_settles_an_ambiguous_date(write):
    trained = load(pd.DataFrame({"day": ["13/01/2024", "14/01/2024"], "label": [0, 1]}))
    path = write("day\n01/02/2024\n")
    assert new(path, trained)["day"][0].month == 2
    assert new(path, trained, date_order="mdy")["day"][0].month == 1


def test_arrays_are_matched_by_position():
    dataset = load(pd.DataFrame({"b": [1, 2], "a": [3, 4], "label": [0, 1]}))
    assert new([[5, 6]], dataset).to_dict("list") == {"b": [5], "a": [6]}
    with pytest.raises(InputError, match="3 columns and the model takes 2"):
        new(np.ones((1, 3)), dataset)


def test_texts(write):
    dataset = load(["good", "bad"], target=[1, 0])
    assert new(["NA", None, " fine "], dataset) == ["NA", "", "fine"]
    assert new(write('id,body\n1,"it was, well, fine"\n2,\n'), dataset) == [
        "it was, well, fine",
        "",
    ]
    with pytest.raises(InputError, match="no column 'text'"):
        new(write("a line without a header\nand another like it\n"), dataset)


def test_mistakes(frame, tmp_path):
    dataset = load(frame)
    with pytest.raises(InputError, match="no column 'price'; did you mean 'prices'"):
        new(frame.rename(columns={"price": "prices"}), dataset)
    with pytest.raises(InputError, match=r"Row 1 .* 'many' under 'count'"):
        new(frame.assign(count="many"), dataset)
    with pytest.raises(InputError, match="give it a table"):
        new(tmp_path, dataset)
    with pytest.raises(InputError, match="trained on images"):
        list(stream(frame, load(np.zeros((2, 8, 8)), target=[0, 1]).schema))


def test_short_rows_come_in_bounded_pieces(frame):
    trained = load(frame[["count", "label"]]).schema
    batches = list(stream(pd.DataFrame({"count": range(120_000)}), trained, id="count"))
    pieces = [batch.inputs for batch in batches]
    assert [int(name) for batch in batches for name in batch.names] == list(range(120_000))
    assert max(map(len, pieces)) <= 50_000
    assert pd.concat(pieces)["count"].tolist() == list(range(120_000))


def test_one_string_is_a_text_unless_it_is_a_path():
    dataset = load(["good", "bad"], target=[1, 0])
    for text in "the soup was lovely", "fine", "long and/or dull " * 500, "":
        assert new(text, dataset) == [text.strip()]
    with pytest.raises(InputError, match="no file or folder"):
        new("new reviews.csv", dataset)


def test_a_txt_file_is_a_table_or_a_document(write):
    dataset = load(pd.DataFrame({"review": ["good", "bad"], "label": [1, 0]}), text="review")
    assert new(write("review\tlabel\nfine\t1\npoor\t0\n", "test.txt"), dataset) == ["fine", "poor"]
    (batch,) = stream(write("Dear all,\nit was fine.\n", "letter.txt"), dataset.schema)
    assert batch.inputs.tolist() == ["Dear all,\nit was fine."]
    assert "one document" in batch.notes[0]


@pytest.mark.parametrize(
    ("last", "skipped"), [("Total,0.3", []), ("Total,3", [2]), ("Total,", [2]), (",Total", [2])]
)
def test_a_last_row_is_a_total_only_if_it_adds_up(last, skipped, write):
    dataset = load(pd.DataFrame({"damage": ["Total", "Minor"], "x": [1, 2], "label": [0, 1]}))
    (batch,) = stream(write(f"damage,x\nMinor,1\nMinor,2\n{last}\n"), dataset.schema)
    assert (len(batch.inputs), list(batch.skipped)) == (3, skipped)
