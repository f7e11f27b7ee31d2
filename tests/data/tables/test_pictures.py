import pytest
from PIL import Image

from penex.data import load, stream
from penex.errors import InputError


@pytest.fixture
def images(tmp_path):
    """Each image is one shade of grey: its number in "train", and 100 more in "test"."""
    for folder, offset in ("train_images", 0), ("test_images", 100):
        (tmp_path / folder).mkdir()
        for n in range(6):
            Image.new("L", (4, 4), n + offset).save(tmp_path / folder / f"{n:03}.png")


def shades(images):
    return images.read(range(len(images)), 1)[:, 0, 0, 0].tolist()


def table(name):
    return "file,label\n" + "".join(f"{name.format(n)},{n % 2}\n" for n in (5, 4, 9, 3, 2))


@pytest.mark.parametrize(
    "name", ["{:03}.png", "{:03}", "train_images/{:03}.png", "train_images\\{:03}.PNG"]
)
def test_a_table_of_file_names_is_read_as_images(name, images, write):
    dataset = load(write(table(name), "train.csv"))
    assert (shades(dataset.inputs), dataset.labels.tolist()) == ([5, 4, 3, 2], [1, 0, 1, 0])
    assert dataset.origin.rows["row"].tolist() == [1, 2, 4, 5]
    assert len(dataset.origin.left_out) == 1
    (batch,) = stream(write(table("{:03}.png"), "test.csv"), dataset.schema)
    assert (shades(batch.inputs), list(batch.skipped)) == ([105, 104, 0, 103, 102], [2])


def test_the_folder_is_asked_for(images, write, tmp_path):
    for path in write(table("{:03}.png"), "labels.csv"), write(table("{:03}.png"), "far/a.csv"):
        with pytest.raises(InputError, match="folder with `images`"):
            load(path)
        assert shades(load(path, images=tmp_path / "test_images").inputs) == [105, 104, 103, 102]


def test_names_of_absent_images_beside_real_columns_are_identifiers(frame):
    dataset = load(frame.assign(photo=[f"{n}.jpg" for n in range(60)]))
    assert (dataset.kind, list(dataset.origin.left_out)) == ("table", ["photo"])


def test_a_lone_measurement_is_not_a_file_name(images, write):
    assert load(write(table("{}").replace("file", "age"), "train.csv")).kind == "table"
