"""Files and folders that appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from penex.errors import InputError


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    draft = _draft(path)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # a failed write does not say which file it was
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    check_free(path)
    # An empty folder is filled where it stands: it may be a mounted volume, or someone's cwd.
    home = path.resolve()
    draft = _draft(home / "contents" if home.exists() else home)
    draft.mkdir(parents=True)
    try:
        yield draft
        for name in filter(Path.is_file, draft.rglob("*")):
            with name.open("r+b") as file:
                os.fsync(file.fileno())
        check_free(path)
        if draft.parent == home:
            for entry in sorted(draft.iterdir()):
                entry.rename(home / entry.name)
        else:
            draft.rename(home)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    with new_file(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def check_free(path: Path) -> None:
    if path.exists() and (path.is_file() or not all(map(is_draft, path.iterdir()))):
        raise InputError(f"{path} already exists, and is never overwritten; choose another --out.")


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise InputError(f"{path} has format {found}, from a newer penex; upgrade to open it.")


def is_draft(path: Path) -> bool:
    """Whether this is the remains of a write that was killed."""
    return path.suffix == ".penex-draft"


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.penex-draft")
