import numpy as np
import pytest
from PIL import Image
from samples import LABELS, PIXELS

from penex.data import load, stream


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


@pytest.mark.parametrize("white", [16, 1023, 4095, 0.01])
def test_pixels_fill_the_range_of_bytes(white):
    images = load(PIXELS / 255 * white, target=LABELS).inputs
    np.testing.assert_array_equal(images.read(range(12), 8), PIXELS)
