import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from samples import PIXELS, encoded

import penex.data.images  # noqa: F401 - teaches Pillow to write HEIF
from penex.data import load, stream


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (5, 9), 70), "PNG", (70, 70, 70)),
        (Image.new("I;16", (5, 9), 70 * 257), "PNG", (70, 70, 70)),
        (Image.new("RGBA", (5, 9), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("RGB", (5, 9), "red").convert("P"), "GIF", (255, 0, 0)),
        (Image.new("RGB", (64, 64), (70, 70, 70)), "HEIF", (70, 70, 70)),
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


def colour_png(values):
    """Sixteen bits for each channel, which Pillow does not write."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("png", lambda values: encoded(values[..., 0].astype(np.uint16) + 100)),
        ("png", lambda values: encoded(values[..., 0].astype(np.uint16) * 16)),
        ("png", lambda values: colour_png(values.astype(np.uint16) * 4)),
        ("tif", lambda values: encoded(values[..., 0].astype(np.float32) / 64 - 2, "TIFF")),
    ],
)
def test_deep_images_share_one_range_which_new_ones_keep(name, encode, write, tmp_path):
    images = np.stack([PIXELS[0] // 8, PIXELS[1]])  # the first is dark, and must stay so
    images[1, 0, :2] = [[0], [255]]
    for number, image in enumerate(images):
        write(encode(image), f"cells/{number}/a.{name}")
    dataset = load(tmp_path / "cells")
    (batch,) = stream(tmp_path / "cells/0", dataset.schema)
    np.testing.assert_array_equal(dataset.inputs.read([0, 1], 8)[..., 0], images[..., 0])
    np.testing.assert_array_equal(batch.inputs.read([0], 8)[0, ..., 0], images[0, ..., 0])


def test_a_huge_image_is_thinned_or_refused(write):
    schema = {"kind": "images", "columns": {}}
    (batch,) = stream(write(encoded(Image.new("1", (6000, 6000), 1)), "a.png"), schema)
    assert (batch.inputs.size, batch.inputs.read([0], 2).min()) == ((6000, 6000), 255)
    (batch,) = stream(write(b"P4 20000 20000 ", "b.pbm"), schema)
    assert "past the limit" in batch.skipped[0]
