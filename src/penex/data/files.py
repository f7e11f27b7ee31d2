"""Finding files, decoding them, and saying why one cannot be read."""

import gzip
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any, TextIO

from penex.data.limits import LIMITS, check_limits
from penex.errors import InputError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
SAMPLE_BYTES = 1 << 18
MOST_EXPANSION = 1032  # of gzip's method
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}
IMAGE_ENDINGS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".ppm", ".pgm", ".pbm"),
}
TEXT_ENDINGS = {"", ".txt", ".text", ".md", ".eml"}


def existing(source: str | os.PathLike[str]) -> Path:
    with reading(path := Path(source)):
        path = path.expanduser()
        if not path.exists():
            raise InputError(f"There is no file or folder {str(path)!r}; check the path.")
        if not (path.is_file() or path.is_dir()):  # penex reads a file more than once
            raise InputError(f"{path} is a pipe or a device; save the data in a file first.")
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path.name} is empty; save or export it again.")
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file for whatever a parser raises: each library has errors of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeDecodeError:
        raise InputError(
            f"{path.name} is not text in a known encoding; save it as UTF-8."
        ) from None
    except Exception as error:
        raise InputError(
            f"{path.name} cannot be read ({reason(error)}); check it, or save it again."
        ) from error


def reason(error: Exception) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:120]


def kind_of_file(name: str) -> str | None:
    """Files without an ending are text, as in archives of mail and news."""
    ending = os.path.splitext(name)[1].lower()  # noqa: PTH122 - ten times as fast
    return "images" if ending in IMAGE_ENDINGS else "text" if ending in TEXT_ENDINGS else None


def printable(name: str) -> str:
    """A file's name may hold bytes that are not Unicode, as after unzipping an old archive."""
    with suppress(UnicodeError):
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return name.encode(errors="backslashreplace").decode()


def open_text(path: Path) -> TextIO:
    import chardet

    file: Any = (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")
    pieces = iter(lambda: file.read(SAMPLE_BYTES), b"")
    sample = next(filterfalse(bytes.isascii, pieces), b"") + next(pieces, b"")
    found = chardet.detect(
        sample, include_encodings=ENCODINGS, max_bytes=2 * SAMPLE_BYTES, compat_names=False
    )
    file.seek(0)
    return io.TextIOWrapper(file, found["encoding"] or "utf-8")


def expanded_size(path: Path) -> int:
    """A file's size; for a gzipped one, as estimated from how much its beginning expands."""
    with reading(path):
        size = path.stat().st_size
        if path.suffix.lower() != ".gz" or size * MOST_EXPANSION < LIMITS["bytes"]:
            return size
        with path.open("rb") as packed:
            beginning, expanded = packed.read(SAMPLE_BYTES), 0
        with gzip.open(io.BytesIO(beginning)) as file, suppress(EOFError):
            while block := file.read1(1 << 20):
                expanded += len(block)
        return size * expanded // len(beginning)


def blocks(file: TextIO, size: int = 1 << 23) -> Iterator[str]:
    """Whole lines, about `size` characters at a time."""
    while block := file.read(size):
        rest = file.readline(LIMITS["characters in a line"] + 1)
        check_limits(Path(file.name).name, **{"characters in a line": len(rest)})
        yield block + rest


def visible_files(folder: Path, depth: float = math.inf, strict: bool = True) -> Iterator[str]:
    """Paths relative to `folder` in name order, without hidden and system files."""
    if not strict and not os.access(folder, os.R_OK):
        return
    with reading(folder):
        entries = [(entry.name, _is_folder(entry)) for entry in os.scandir(folder)]
    for name, is_folder in sorted(entries):
        if name.startswith(".") or name.lower() in SYSTEM_FILES:
            continue
        if not is_folder:
            yield name
        elif depth and not folder.resolve().is_relative_to((folder / name).resolve()):  # no circle
            inner = visible_files(folder / name, depth - 1, strict)
            yield from (f"{name}/{each}" for each in inner)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a link to itself
        return entry.is_dir()
    return False
