"""Images in an array."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from penex.data.images.pixels import (
    USUAL_RANGES,
    Images,
    Pixels,
    Range,
    choose_range,
    pixel_hash,
    to_bytes,
    to_rgb,
)
from penex.errors import InputError


class ImageArray(Images):
    def __init__(self, pixels: Pixels) -> None:
        """`pixels` has shape (images, height, width, 1 to 4 channels)."""
        self.pixels = pixels
        self.size = pixels.shape[1], pixels.shape[2]

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:  # type: ignore[override]
        return np.array([pixel_hash(image.tobytes()) for image in self.pixels], np.uint64)

    def read(self, rows: ArrayLike, side: int) -> Pixels:
        rows, channels = np.asarray(rows, np.int64), self.pixels.shape[3]
        if self.size == (side, side) and channels in (1, 3):
            return self.pixels[rows] if channels == 3 else self.pixels[rows].repeat(3, axis=3)
        return super().read(rows, side)

    def open(self, row: int, side: int) -> Image.Image:
        pixels = self.pixels[row]
        return to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def from_array(array: NDArray[Any], trained: Range | None = None) -> tuple[ImageArray, Range]:
    """Grey or colour images of any number type, channels first or last; and their range."""
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[3] > 4:
        array = np.moveaxis(array, 1, 3)
    if array.ndim != 4 or array.shape[3] > 4 or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            "Images must be numbers of shape (images, height, width), with up to 4 channels "
            "before or after the height and width."
        )
    if array.dtype == np.uint8:
        return ImageArray(array), USUAL_RANGES[1]
    extremes = float(array.min()), float(array.max())
    if not np.isfinite(extremes).all():
        raise InputError("The images contain NaN or infinity; replace those pixels.")
    pixel_range = range_of_new(extremes, trained) if trained else choose_range(*extremes)
    pixels = np.empty(array.shape, np.uint8)
    for image, values in zip(pixels, array, strict=True):
        image[:] = to_bytes(values, pixel_range)
    return ImageArray(pixels), pixel_range


def range_of_new(extremes: Range, trained: Range) -> Range:
    """The range of training; but pixels up to 1 and up to 255 may stand in for each other."""
    low, high = extremes
    if trained not in USUAL_RANGES:
        return trained
    return USUAL_RANGES[high > 1.5] if low > -0.01 and high <= 255 else extremes
