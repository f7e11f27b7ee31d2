"""Images from arrays or files, handed out as squares of RGB bytes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from penex.data.files import reading, reason
from penex.data.threads import in_threads
from penex.errors import InputError

Pixels = NDArray[np.uint8]
Range = tuple[float, float]  # the values of black and white
USUAL_RANGES = ((0.0, 1.0), (0.0, 255.0))
PROBE_SIDE = 64
ORIENTATION = 0x0112  # the EXIF tag; its values above 4 swap height and width


class Images(ABC):
    size: tuple[int, int]  # the typical height and width
    hashes: NDArray[np.uint64]  # of each image's pixels

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: ArrayLike, side: int) -> Pixels:
        """The images, stretched to shape (len(rows), side, side, 3)."""


class ImageArray(Images):
    def __init__(self, pixels: Pixels) -> None:
        """`pixels` has shape (images, height, width, 1 to 4 channels)."""
        self.pixels = pixels
        self.size = pixels.shape[1], pixels.shape[2]

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:  # type: ignore[override]
        return np.array([_hash(image.tobytes()) for image in self.pixels], np.uint64)

    def read(self, rows: ArrayLike, side: int) -> Pixels:
        rows, channels = np.asarray(rows, np.int64), self.pixels.shape[3]
        if self.size == (side, side) and channels in (1, 3):
            return self.pixels[rows] if channels == 3 else self.pixels[rows].repeat(3, axis=3)
        pixels = self.pixels[..., 0] if channels == 1 else self.pixels
        return _squares(lambda row: _rgb(Image.fromarray(pixels[row])), rows, side)


@dataclass
class ImageFiles(Images):
    """Decoded on demand, so that a folder need not fit in memory. No path gives a black image."""

    paths: list[str | None]
    size: tuple[int, int]
    hashes: NDArray[np.uint64]

    @classmethod
    def probe(cls, paths: Sequence[str]) -> tuple[Self, dict[int, str]]:
        """Decode each file once. Also returns the reason for each position that is unreadable."""
        probes = list(_in_runs(_probe, paths))
        faults = {row: probe for row, probe in enumerate(probes) if isinstance(probe, str)}
        sizes = [probe[:2] for probe in probes if not isinstance(probe, str)]
        height, width = np.median(sizes or [(0, 0)], axis=0).astype(int).tolist()
        hashes = np.array([0 if isinstance(each, str) else each[2] for each in probes], np.uint64)
        readable = [None if row in faults else path for row, path in enumerate(paths)]
        return cls(readable, (height, width), hashes), faults

    def readable(self) -> "ImageFiles":
        rows = [row for row, path in enumerate(self.paths) if path]
        return ImageFiles([self.paths[row] for row in rows], self.size, self.hashes[rows])

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, rows: ArrayLike, side: int) -> Pixels:
        def decode(row: int) -> Image.Image:
            if (path := self.paths[row]) is None:
                return Image.new("RGB", (side, side))
            with reading(Path(path)), Image.open(path) as image:
                return _upright(image, side)

        return _squares(decode, np.asarray(rows, np.int64), side)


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
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError("The images contain NaN or infinity; replace those pixels.")
    if trained and trained not in USUAL_RANGES:
        low, high = trained
    elif low > -0.01 and high <= 255:
        low, high = USUAL_RANGES[high > 1.5]
    pixels = np.empty(array.shape, np.uint8)
    for image, values in zip(pixels, array, strict=True):
        image[:] = ((values.astype(float) - low) * 255 / (high - low or 1)).round().clip(0, 255)
    return ImageArray(pixels), (low, high)


def _probe(path: str) -> tuple[int, int, int] | str:
    """Height, width and hash; or what is wrong."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            if image.format != "TIFF" and image.getexif().get(ORIENTATION, 1) > 4:
                width, height = height, width
            return height, width, _hash(_upright(image, PROBE_SIDE).tobytes())
    except UnidentifiedImageError:
        return "unreadable: not an image"
    except Exception as error:  # each of Pillow's decoders has errors of its own
        return f"unreadable: {reason(error)}"


def _upright(image: Image.Image, side: int) -> Image.Image:
    image.draft("RGB", (side, side))  # a JPEG decodes much faster at a fraction of its size
    return _rgb(ImageOps.exif_transpose(image))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip deep grey images to white
        deep = (0.0, 65535.0) if image.mode.startswith("I;16") else None
        image = Image.fromarray(from_array(np.asarray(image)[None], deep)[0].pixels[0, ..., 0])
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _squares(decode: Callable[[int], Image.Image], rows: NDArray[np.int64], side: int) -> Pixels:
    def square(row: int) -> Image.Image:
        return decode(row).resize((side, side), Image.Resampling.BICUBIC)

    pixels = np.empty((len(rows), side, side, 3), np.uint8)
    for position, image in enumerate(_in_runs(square, rows.tolist())):
        pixels[position] = image
    return pixels


def _in_runs(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`map`, in runs that are long enough to be worth a thread's while."""
    runs = (items[start : start + 16] for start in range(0, len(items), 16))
    return chain.from_iterable(in_threads(lambda run: list(map(function, run)), runs))


def _hash(pixels: bytes) -> int:
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])
