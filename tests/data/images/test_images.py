import pickle
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from penex.data import describe, fingerprint, load, stream
from penex.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
LABELS = np.arange(12) % 2


def encoded(image, kind="PNG", **options):
    file = BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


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


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (5, 9), 70), "PNG", (70, 70, 70)),
        (Image.new("I;16", (5, 9), 70 * 257), "PNG", (70, 70, 70)),
        (Image.new("RGBA", (5, 9), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("RGB", (5, 9), "red").convert("P"), "GIF", (255, 0, 0)),
        (Image.new("CMYK", (5, 9), (255, 0, 0, 0)), "JPEG", (0, 255, 255)),
    ],
)
def test_colour_modes(image, kind, colour, write):
    (batch,) = stream(write(encoded(image, kind), f"a.{kind}"), {"kind": "images", "columns": {}})
    np.testing.assert_allclose(batch.inputs.read([0], 4), np.tile(colour, (1, 4, 4, 1)), atol=2)


def test_exif_rotation(write):
    upright, exif = np.zeros((32, 16, 3), np.uint8), Image.Exif()
    upright[:16], exif[0x0112] = 255, 6
    path = write(encoded(np.rot90(upright), "JPEG", exif=exif), "a.jpg")
    (batch,) = stream(path, {"kind": "images", "columns": {}})
    assert batch.inputs.size == (32, 16)
    np.testing.assert_allclose(batch.inputs.read([0], 8)[0, [0, 7]].mean((1, 2)), [255, 0], atol=3)


def test_an_unreadable_image_keeps_its_place(pets, write):
    trained = load(pets).schema
    write("nonsense", "pets/cat/01.PNG")
    (batch,) = stream(pets, trained)
    assert batch.names[:3] == ["cat/00.PNG", "cat/01.PNG", "cat/02.PNG"]
    assert [batch.names[row] for row in batch.skipped] == ["cat/01.PNG"]
    np.testing.assert_array_equal(batch.inputs.read(range(12), 8)[2:], PIXELS[2:])


@pytest.mark.parametrize(
    "array",
    [PIXELS, PIXELS / 255, PIXELS / 127.5 - 1, PIXELS.astype(int), PIXELS.transpose(0, 3, 1, 2)],
)
def test_arrays(array):
    np.testing.assert_array_equal(load(array, target=LABELS).inputs.read(range(12), 8), PIXELS)


def test_grey_arrays_are_resized_as_pillow_does():
    expected = Image.fromarray(PIXELS[3, ..., 0]).resize((5, 5)).convert("RGB")
    images = load(PIXELS[..., 0], target=LABELS).inputs
    np.testing.assert_array_equal(images.read([3], 5)[0], expected)


def test_new_arrays_are_scaled_as_in_training():
    standardised = PIXELS / 64 - 2
    (batch,) = stream(standardised[:1, :2, :2], load(standardised, target=LABELS).schema)
    np.testing.assert_array_equal(batch.inputs.read([0], 2), PIXELS[:1, :2, :2])


def test_npz_layouts(tmp_path):
    (x, test_x), (y, test_y) = np.split(PIXELS, [8]), np.split(LABELS, [8])
    np.savez(
        tmp_path / "a", x_train=x, y_train=np.eye(2)[y], x_test=test_x, y_test=np.eye(2)[test_y]
    )
    np.savez(
        tmp_path / "b",
        test_images=test_x,
        test_labels=test_y[:, None],
        train_images=x,
        train_labels=y[:, None],
    )
    np.savez(tmp_path / "c", X=PIXELS, y=LABELS, classes=["dog", "cat"])
    keras, medmnist, plain = (load(tmp_path / f"{name}.npz") for name in "abc")
    assert fingerprint(keras) == fingerprint(medmnist)
    assert describe(keras)["parts"] == {"train": 8, "test": 4}
    assert [plain.classes[label] for label in plain.labels[:2]] == ["dog", "cat"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS, "y": LABELS.astype(object)}, "pickled"),
        ({"a": PIXELS, "b": LABELS}, "holds 'a', 'b'"),
        ({"x": PIXELS}, "no labels"),
        ({"x": PIXELS, "y": LABELS[:5]}, "12 rows and 5 labels"),
        ({"x": PIXELS, "y": np.ones((12, 3))}, "one class for each row"),
        ({"x": PIXELS, "y": LABELS + 1, "classes": ["a", "b"]}, "lists 2 classes"),
        ({"x": PIXELS * np.nan, "y": LABELS}, "NaN"),
        ({"x": np.zeros((12, 8, 8, 8)), "y": LABELS}, "up to 4 channels"),
    ],
)
def test_bad_archives(arrays, message, tmp_path):
    np.savez(tmp_path / "a", **arrays)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.npz")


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
