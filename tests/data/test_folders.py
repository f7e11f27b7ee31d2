import pickle

import numpy as np
import pytest
from samples import PIXELS, encoded

from penex.data import describe, load, stream
from penex.errors import InputError


@pytest.fixture
def pets(write, tmp_path):
    for number, image in enumerate(PIXELS):
        write(encoded(image), f"pets/{'cat' if number < 6 else 'dog'}/{number:02}.PNG")
    return tmp_path / "pets"


def test_a_folder(pets, write):
    write(encoded(PIXELS[0], "BMP"), "pets/dog/more/copy.bmp")
    write(encoded(PIXELS[0].repeat(9, 0).repeat(9, 1), "JPEG")[:-300], "pets/cat/cut.jpg")
    for name in ("cat/fake.jpg", "cat/notes.pdf", "loose.png", "cat/._00.PNG", ".git/a/1.png"):
        write("nonsense", f"pets/{name}")
    dataset = load(pets)
    assert describe(dataset)["classes"] == {"cat": 6, "dog": 7}
    assert set(dataset.origin.left_out) == {
        "cat/cut.jpg",
        "cat/fake.jpg",
        "cat/notes.pdf",
        "loose.png",
    }
    assert (dataset.origin.duplicates, dataset.groups[-1], dataset.inputs.size) == (1, 0, (8, 8))
    images = pickle.loads(pickle.dumps(dataset.inputs))
    np.testing.assert_array_equal(images.read([7, 2], 8), PIXELS[[7, 2]])


def test_the_users_own_folders(write, tmp_path):
    for number, image in enumerate(PIXELS):
        part = ["Train", "valid", "test"][number // 4]
        write(encoded(image), f"set/{part}/{number % 2}/{number}.png")
    assert describe(load(tmp_path / "set"))["parts"] == {"train": 4, "validation": 4, "test": 4}
    dataset = load(tmp_path / "set/Train", test=tmp_path / "set/test")
    assert describe(dataset)["parts"] == {"train": 4, "test": 4}


def test_classes_may_be_called_train_and_test(pets):
    (pets / "cat").rename(pets / "train")
    assert load(pets).classes == ["dog", "train"]


def test_an_unreadable_image_keeps_its_place(pets, write):
    trained = load(pets).schema
    write("nonsense", "pets/cat/01.PNG")
    (batch,) = stream(pets, trained)
    assert batch.names[:3] == ["cat/00.PNG", "cat/01.PNG", "cat/02.PNG"]
    assert [batch.names[row] for row in batch.skipped] == ["cat/01.PNG"]
    np.testing.assert_array_equal(batch.inputs.read(range(12), 8)[2:], PIXELS[2:])


def test_folder_mistakes(pets):
    with pytest.raises(InputError, match="give each class a folder"):
        load(pets / "cat")
    with pytest.raises(InputError, match="`target` names a column"):
        load(pets, target="label")


def test_a_folder_of_texts(write, tmp_path):
    write("£5 for a café\r\n".encode("cp1252"), "mail/ham/1.txt")
    write("£5 for a café".encode("utf-16"), "mail/ham/2")
    write("£££ São Paulo", "mail/spam/1.TXT")
    dataset = load(tmp_path / "mail")
    assert dataset.inputs.tolist() == ["£5 for a café", "£5 for a café", "£££ São Paulo"]
    assert (dataset.kind, dataset.origin.duplicates) == ("text", 1)
    (batch,) = stream(tmp_path / "mail/ham", dataset.schema)
    assert batch.names == ["1.txt", "2"]


def test_names_that_are_not_unicode(pets):
    (pets / "cat/00.PNG").rename(pets / "cat/caf\udce9.png")
    (pets / "dog").rename(pets / "d\udcf6g")
    dataset = load(pets)
    assert dataset.classes == ["cat", r"d\xf6g"]
    (batch,) = stream(pets, dataset.schema)
    assert batch.names[5] == dataset.origin.row_name(5) == r"cat/caf\xe9.png"
    assert not batch.skipped


def test_parts_are_not_taken_for_classes(pets):
    (pets / "cat").rename(pets / "steam_train")
    (pets / "dog").rename(pets / "toy_train")
    assert load(pets).classes == ["steam_train", "toy_train"]
    (pets / "steam_train").rename(pets / "toy_test")
    with pytest.raises(InputError, match="look like parts of a split"):
        load(pets)


def test_parts_with_longer_names(write, tmp_path):
    for number, image in enumerate(PIXELS):
        part = ["seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"][number // 4]
        write(
            encoded(image),
            f"set/{part}/{['sea', 'street ', 'sea', 'street'][number % 4]}/{number}.png",
        )
    found = describe(load(tmp_path / "set"))
    assert (found["classes"], found["parts"]) == ({"sea": 4, "street": 4}, {"train": 4, "test": 4})
    assert len(found["left_out"]) == 4


def test_a_test_folder_must_hold_the_same_kind(pets, write):
    with pytest.raises(InputError, match=r"No test file .* not an image"):
        load(pets, test=write("a cat", "more/cat/1.txt").parents[1])


def test_new_files_are_read_or_named(pets, write):
    schema = load(pets).schema
    (pets / "cat/00.PNG").rename(pets / "cat/00")
    write("%PDF", "pets/cat/scan.pdf")
    (batch,) = stream(pets / "cat", schema)
    np.testing.assert_array_equal(batch.inputs.read(range(6), 8), PIXELS[:6])
    assert "'scan.pdf'" in batch.notes[0]
