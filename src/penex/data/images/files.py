"""Images in files, decoded on demand, so that a folder need not fit in memory."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from penex.data.files import reading, reason
from penex.data.images.arrays import range_of_new
from penex.data.images.pixels import (
    USUAL_RANGES,
    Images,
    Range,
    choose_range,
    in_runs,
    pixel_hash,
    to_bytes,
    to_rgb,
)

PROBE_SIDE = 64
HUGE = 30_000_000  # pixels; larger images are decoded one at a time, and thinned at once
_ONE_HUGE_IMAGE = Lock()

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # its error remains


class Probe(NamedTuple):
    size: tuple[int, int] = (0, 0)
    hash: int = 0
    extremes: Range | None = None  # of an image with more than 8 bits
    fault: str = ""


@dataclass(frozen=True)
class ImageFiles(Images):
    paths: list[str | None]  # None gives a black image
    size: tuple[int, int]
    hashes: NDArray[np.uint64]
    deep_range: Range | None  # of all images with more than 8 bits

    @classmethod
    def probe(
        cls, paths: Sequence[str], trained: Mapping[str, Any] | None = None
    ) -> tuple[Self, dict[int, str]]:
        """Decode each file once. Also returns the reason for each position that is unreadable."""
        probes = list(in_runs(_probe, paths))
        sizes = [probe.size for probe in probes if not probe.fault] or [(0, 0)]
        deep_range = tuple(trained.get("deep_range", ())) or None if trained else None
        if not trained and (deep := [probe.extremes for probe in probes if probe.extremes]):
            deep_range = choose_range(float(np.min(deep)), float(np.max(deep)))
        images = cls(
            [None if probe.fault else path for probe, path in zip(probes, paths, strict=True)],
            tuple(np.median(sizes, axis=0).astype(int).tolist()),
            np.array([probe.hash for probe in probes], np.uint64),
            deep_range,
        )
        return images, {row: probe.fault for row, probe in enumerate(probes) if probe.fault}

    def readable(self) -> Self:
        rows = [row for row, path in enumerate(self.paths) if path]
        return replace(self, paths=[self.paths[row] for row in rows], hashes=self.hashes[rows])

    def to_schema(self) -> dict[str, Any]:
        deep = self.deep_range and list(self.deep_range)
        return {"pixel_range": deep, "deep_range": deep} if deep else {}

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, row: int, side: int) -> Image.Image:
        if (path := self.paths[row]) is None:
            return Image.new("RGB", (side, side))
        with reading(Path(path)), Image.open(path) as file:
            image, deep = _decode(file, side)
        if deep is not None and (self.deep_range or deep.ndim == 2):
            image = Image.fromarray(to_bytes(deep, self.deep_range or _own_range(deep)))
        return to_rgb(image)


def _probe(path: str) -> Probe:
    try:
        with Image.open(path) as file:
            width, height = file.size
            image, deep = _decode(file, PROBE_SIDE)
            if (image.width > image.height) != (width > height):  # turned as its EXIF data says
                width, height = height, width
            if deep is None:
                return Probe((height, width), pixel_hash(to_rgb(image).tobytes()))
        if not np.isfinite(extremes := (float(deep.min()), float(deep.max()))).all():
            return Probe(fault="unreadable: it contains NaN or infinity")
        return Probe((height, width), pixel_hash(deep.tobytes()), extremes)
    except UnidentifiedImageError:
        return Probe(fault="unreadable: not an image")
    except Image.DecompressionBombError:
        return Probe(fault=f"past the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels")
    except Exception as error:  # each of Pillow's decoders has errors of its own
        return Probe(fault=f"unreadable: {reason(error)}")


def _decode(file: Any, side: int) -> tuple[Image.Image, NDArray[Any] | None]:
    """The upright image, and its values if they have more than 8 bits."""
    tiles, image = list(file.tile), _upright(file, side)
    if image.mode.startswith(("I", "F")):
        return image, np.asarray(image)
    if not tiles or not re.search(r"RGB[AX]?;16[BLN]", str(tiles[0].args)):
        return image, None
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    with Image.open(file.filename) as again:
        again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in tiles]
        low = np.asarray(_upright(again, side))
    return image, (np.asarray(image).astype(np.uint16) << 8 | low)[..., :3]


def _other_byte_order(args: Any) -> Any:
    if isinstance(args, tuple):
        return _other_byte_order(args[0]), *args[1:]
    return args[:-1] + ("L" if args.endswith("B") else "B")


def _upright(file: Image.Image, side: int) -> Image.Image:
    file.draft("RGB", (side, side))  # a JPEG decodes much faster at a fraction of its size
    if file.width * file.height <= HUGE:
        return ImageOps.exif_transpose(file)
    with _ONE_HUGE_IMAGE:
        thinned = file.resize((file.width // 8 + 1, file.height // 8 + 1), Image.Resampling.NEAREST)
        file.close()
    return ImageOps.exif_transpose(thinned)


def _own_range(deep: NDArray[Any]) -> Range:
    """For a model that knows no range: one of schema version 1, or one trained on 8 bits."""
    if deep.dtype.itemsize == 2:
        return 0.0, 65535.0
    return range_of_new((float(deep.min()), float(deep.max())), USUAL_RANGES[0])
