import numpy as np
import pytest
from samples import LABELS, PIXELS

from penex.data import describe, fingerprint, load, stream
from penex.errors import InputError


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
        ({"x": PIXELS, "y": LABELS, "classes": 2}, "must list"),
        ({"x": 3, "y": 1}, "no data"),
        ({"x": PIXELS, "y": LABELS, "x_test": PIXELS / 255, "y_test": LABELS}, "scale the parts"),
        ({"x": np.eye(12), "y": LABELS, "x_test": np.eye(12, 13), "y_test": LABELS}, "shape"),
        ({"x": PIXELS * np.nan, "y": LABELS}, "NaN"),
        ({"x": np.zeros((12, 8, 8, 8)), "y": LABELS}, "up to 4 channels"),
    ],
)
def test_bad_archives(arrays, message, tmp_path):
    np.savez(tmp_path / "a", **arrays)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.npz")


def test_arrays_that_are_skipped_are_named(tmp_path):
    np.savez(
        tmp_path / "a", x=PIXELS, y=LABELS, x_test=PIXELS[:2, ::-1], y_test=[0, 1], x_new=PIXELS
    )
    dataset = load(tmp_path / "a.npz")
    assert dataset.notes == ["Arrays of a.npz that are not used: 'x_new'."]
    assert "only the test part" in next(stream(tmp_path / "a.npz", dataset.schema)).notes[-1]
