"""The paper's data sets, from a folder or else from their makers."""

import logging
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pooch

from penex.data import Dataset, load
from penex.data.arrays import from_image_arrays
from penex.errors import InputError

_CIFAR_PIXELS = 3 * 32 * 32


class Source(NamedTuple):
    url: str
    md5: str | None  # as its makers publish it
    read: Callable[[Path], Dataset]


def _read_cifar(path: Path) -> Dataset:
    """The binary version: a record is one or two labels, the finer last, and three planes."""
    label_bytes = 2 if "100" in path.name else 1
    with tarfile.open(path) as archive:
        files = {
            PurePosixPath(member.name).name: file.read()
            for member in archive
            if member.name.endswith(".bin") and (file := archive.extractfile(member))
        }
    pairs = {}
    for part in "train", "test":
        chosen = [files[name] for name in sorted(files) if ("test" in name) == (part == "test")]
        records = np.frombuffer(b"".join(chosen), np.uint8).reshape(-1, label_bytes + _CIFAR_PIXELS)
        pixels = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        pairs[part] = pixels, records[:, label_bytes - 1]
    return from_image_arrays(pairs, path.name)


def _read_bbc(path: Path) -> Dataset:
    with zipfile.ZipFile(path) as archive:
        names = sorted(n for n in map(PurePosixPath, archive.namelist()) if n.match("bbc/*/*.txt"))
        texts = [archive.read(str(name)).decode(errors="replace") for name in names]
    return load(texts, target=[name.parent.name for name in names])


SOURCES = {
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "c32a1d4ab5d03f1284b67883e8d87530",
        _read_cifar,
    ),
    "cifar100": Source(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "03b5dce01913d631647c71ecec9e9cb8",
        _read_cifar,
    ),
    "pathmnist": Source(
        "https://zenodo.org/records/10519652/files/pathmnist_64.npz",
        "55aa9c1e0525abe5a6b9d8343a507616",
        load,
    ),
    "bbc_news": Source("http://mlg.ucd.ie/files/datasets/bbc-fulltext.zip", None, _read_bbc),
}


def fetch(name: str, folder: Path | None) -> Dataset:
    """Read a data set from `folder`. Without one, download it once to the user's cache."""
    source = SOURCES[name]
    filename = PurePosixPath(source.url).name
    if folder is None:
        if not (path := Path.home() / ".cache" / "penex" / filename).exists():
            download(source, path)
    elif not (path := (folder := folder.expanduser()) / filename).exists():
        return load(_own_copy(name, folder, filename))
    try:
        return source.read(path)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}); delete it, and fetch it again.") from None


def download(source: Source, path: Path) -> None:
    logging.getLogger("penex").warning("Downloading %s to %s.", source.url, path.parent)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(source.url, source.md5 and f"md5:{source.md5}", path.name, path.parent)
    except ValueError:
        raise InputError(f"{source.url} arrived with the wrong checksum; try again.") from None
    except OSError as error:
        raise InputError(
            f"Could not download {source.url} ({type(error).__name__}); "
            "put that file in a folder, and name the folder with `data`."
        ) from error


def _own_copy(name: str, folder: Path, official: str) -> Path:
    """Such as cifar100.npz, cifar100-10k.npz or bbc_news.csv."""
    if not folder.is_dir():
        raise InputError(f"`data` {folder} is not a folder.")
    found = sorted(
        path
        for path in folder.iterdir()
        if f"{path.stem.lower().replace('-', '_')}_".startswith(f"{name}_")
    )
    if not found:
        raise InputError(
            f"{folder} has neither {official} nor a data set named {name}, such as {name}.npz or "
            f"{name}.csv; add one, or leave out `data` to download it."
        )
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; keep one there.")
    return found[0]
