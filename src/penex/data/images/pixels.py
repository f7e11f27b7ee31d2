"""What images from arrays and from files have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from penex.data.threads import in_threads

Pixels = NDArray[np.uint8]
Range = tuple[float, float]  # the values of black and white
USUAL_RANGES = ((0.0, 1.0), (0.0, 255.0))


class Images(ABC):
    size: tuple[int, int]  # the typical height and width
    hashes: NDArray[np.uint64]  # of each image's pixels

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self, row: int, side: int) -> Image.Image:
        """One image, upright and in RGB. It may be shrunk, but not below `side` pixels."""

    def read(self, rows: ArrayLike, side: int) -> Pixels:
        """The images, stretched to shape (len(rows), side, side, 3)."""

        def square(row: int) -> Image.Image:
            return self.open(row, side).resize((side, side), Image.Resampling.BICUBIC)

        numbers = np.asarray(rows, np.int64).tolist()
        pixels = np.empty((len(numbers), side, side, 3), np.uint8)
        for position, image in enumerate(in_runs(square, numbers)):
            pixels[position] = image
        return pixels


def choose_range(low: float, high: float) -> Range:
    """For pixels from `low` to `high`: a usual range if they fill much of it, or else their own."""
    fitting = (each for each in USUAL_RANGES if low > -0.01 and 0.25 < high / each[1] < 1.01)
    return next(fitting, (low, high))


def to_bytes(values: NDArray[Any], pixel_range: Range) -> Pixels:
    low, high = pixel_range
    scaled = (values.astype(float) - low) * 255 / (high - low or 1)
    return scaled.round().clip(0, 255).astype(np.uint8)


def to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def in_runs(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`map` on threads, in runs that are long enough to repay the hand-over."""
    runs = (items[start : start + 16] for start in range(0, len(items), 16))
    return chain.from_iterable(in_threads(lambda run: list(map(function, run)), runs))


def pixel_hash(pixels: bytes) -> int:
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])
