import pytest

from penex.data import load, stream
from penex.errors import InputError

TEXTS = [f'the soup{"," * (n % 3 == 0)} on day {n} was "fine"' for n in range(20)]


@pytest.mark.parametrize("pattern", ["__label__{0} {1}", "{0} {1}", "{0}\t{1}", "{1}\t{0}"])
@pytest.mark.parametrize("classes", [["0", "1"], ["ham", "spam"]])
def test_a_label_and_a_text_on_each_line(pattern, classes, write):
    lines = [pattern.format(classes[n % 2], text) for n, text in enumerate(TEXTS)]
    dataset = load(path := write("\n".join(lines), "train.txt"))
    assert (dataset.classes, dataset.inputs.tolist()) == (classes, TEXTS)
    for new in path, write("\n".join(TEXTS), "new.txt"):
        (batch,) = stream(new, dataset.schema)
        assert batch.inputs.tolist() == TEXTS


def test_several_labels_on_a_line_are_refused(write):
    with pytest.raises(InputError, match="several labels"):
        load(write("__label__a __label__b some text\n__label__a more\n", "a.txt"))
