import pytest

from penex.data.files import SAMPLE_BYTES, open_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
TEXTS = {
    "one accent": "a,b\n1,é\n",
    "a late accent": "1.5,plain\n" * SAMPLE_BYTES + "2,Müller\n",
    "more than the sample": "3,£5 for a café\n" * SAMPLE_BYTES,
    "an accent across two samples": "x" * (SAMPLE_BYTES - 1) + "é\n",
    "one long line": "x" + "é€" * SAMPLE_BYTES,
    "control characters": "a,b\n\x1b[1mé\x1b[0m,\x0c\n" * 9,
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_as_it_was_written(name, encoding, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(TEXTS[name].encode(encoding))
    with open_text(path) as file:
        is_same = file.read() == TEXTS[name]  # pytest would take minutes over a diff
    assert is_same
