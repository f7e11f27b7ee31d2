import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data import load, stream
from penex.errors import InputError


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
    "texts",
    [
        ['"Wonderful" is the word', 'a 12" pizza', "plain"],
        ['"it opens here', "goes on", 'and closes here"'],
        ['"never closed', "plain", "plain too"],
    ],
)
def test_quotation_marks_in_unquoted_tab_separated_text_are_characters(texts, write):
    for row in "{1}\t{0}\n", "{0}\t{1}\n":
        body = "".join(row.format(text, n % 2) for n, text in enumerate(texts))
        assert load(write(row.format("text", "label") + body, "a.tsv")).inputs.tolist() == texts


def test_an_endless_line_is_refused(write):
    with pytest.raises(InputError, match="characters in a line"):
        load(write("x,label\n1," + "a" * 60_000_000))
