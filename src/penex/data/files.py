"""Finding files, decoding them, and saying why one cannot be read."""

import gzip
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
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
    except UnicodeError:
        raise InputError(
            f"{path.name} is not text in a known encoding; save it as UTF-8."
        ) from None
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

    file: Any = (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")
    lines = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES), b"")
    sample = next(filterfalse(bytes.isascii, lines), b"")
    sample += bytes(len(sample) % 2)  # the second byte of a line end in UTF-16
    fitting = charset_normalizer.from_bytes(sample, threshold=math.inf, cp_isolation=ENCODINGS)
    # The library's ranking is made for prose: in tables it takes UTF-8 for Windows text.
    encoding = min((match.encoding for match in fitting), key=ENCODINGS.index, default="utf_8")
    file.seek(0)
    return io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf_8" else encoding)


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
