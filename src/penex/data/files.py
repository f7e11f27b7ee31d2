"""Finding files, decoding them, and saying why one cannot be read."""

import gzip
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from penex.errors import InputError

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
SAMPLE_BYTES = 1 << 18
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    with reading(path):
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
    except Exception as error:
        raise InputError(
            f"{path.name} cannot be read ({reason(error)}); check it, or save it again."
        ) from error


def reason(error: Exception) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split())[:120]


def printable(name: str) -> str:
    """A file's name may hold bytes that are not Unicode, as after unzipping an old archive."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def open_text(path: Path) -> TextIO:
    import charset_normalizer

    # The library's scoring of languages is misled by tables: take the first encoding that fits.
    fitting = charset_normalizer.from_bytes(
        _telling_bytes(path), threshold=float("inf"), cp_isolation=ENCODINGS
    )
    if not fitting:
        raise InputError(f"{path.name} is not text in a known encoding; save it as UTF-8.")
    encoding = min((match.encoding for match in fitting), key=ENCODINGS.index)
    return io.TextIOWrapper(_open(path), "utf-8-sig" if encoding == "utf_8" else encoding)


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _telling_bytes(path: Path) -> bytes:
    """The first stretch of whole lines that is not plain ASCII, or else the last stretch."""
    with _open(path) as file:
        sample = b""
        while sample.isascii() and file.peek(1):
            sample = file.read(SAMPLE_BYTES) + file.readline()
            sample += file.read(file.peek(1).startswith(b"\0"))  # the rest of a UTF-16 line end
    return sample


def blocks(file: TextIO, size: int = 1 << 23) -> Iterator[str]:
    """Whole lines, about `size` characters at a time."""
    while block := file.read(size):
        yield block + file.readline()


def visible_files(folder: Path) -> Iterator[str]:
    """Paths relative to `folder` in name order, without hidden and system files."""
    with reading(folder):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in SYSTEM_FILES:
            continue
        if not entry.is_dir():
            yield entry.name
        elif not folder.resolve().is_relative_to(Path(entry).resolve()):  # not a link in a circle
            yield from (f"{entry.name}/{name}" for name in visible_files(Path(entry)))
