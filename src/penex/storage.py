"""Files and folders that appear whole or not at all, and digests of their content."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from penex.errors import InputError


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    draft = _draft(path)
    try:
        with naming(path):
            with draft.open("wb") as file:
                yield file
                sync(file)
            draft.replace(path)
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
        with naming(path):
            yield draft
            for name in filter(Path.is_file, draft.rglob("*")):
                with name.open("r+b") as file:
                    sync(file)
            check_free(path)
            if draft.parent == home:
                for entry in sorted(draft.iterdir()):
                    entry.rename(home / entry.name)
            else:
                draft.rename(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, content: Any) -> None:
    with new_file(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def write_arrays(path: Path, facts: Any, groups: dict[str, dict[str, Any]]) -> None:
    """JSON and named groups of NumPy arrays, in one safetensors file."""
    from safetensors.numpy import save  # the estimator trains without it

    arrays = {
        f"{group}/{name}": array if array.flags.c_contiguous else array.copy()
        for group, named in groups.items()
        for name, array in named.items()
    }
    path.parent.mkdir(exist_ok=True)
    with new_file(path) as file:
        file.write(save(arrays, {"facts": json.dumps(facts)}))


def read_arrays(
    path: Path, groups: Collection[str] | None = None
) -> tuple[Any, dict[str, dict[str, Any]]] | None:
    """What `write_arrays` wrote, or some of its `groups`. None if the file is absent or damaged."""
    from safetensors import SafetensorError, safe_open

    arrays: dict[str, dict[str, Any]] = {}
    try:
        with safe_open(path, "numpy") as file:
            for group, name in (key.split("/", 1) for key in list(file.keys())):
                if groups is None or group in groups:
                    arrays.setdefault(group, {})[name] = file.get_tensor(f"{group}/{name}")
            return json.loads(file.metadata()["facts"]), arrays
    except (FileNotFoundError, SafetensorError):
        return None


def digest(*parts: Any) -> str:
    """A short name for JSON values and arrays."""
    text = json.dumps(parts, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def checksums(folder: Path, names: Container[str] | None = None) -> dict[str, str]:
    """The SHA-256 of each file in and below `folder`, or of those among `names`."""
    found = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        name = path.relative_to(folder).as_posix()
        if names is None or name in names:
            with path.open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def check_free(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link that leads nowhere; choose another `out`.")
    if path.exists() and (path.is_file() or not all(map(is_draft, path.iterdir()))):
        raise InputError(f"{path} already exists, and is never overwritten; choose another `out`.")


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise InputError(f"{path} has format {found}, from a newer penex; upgrade to open it.")


def is_draft(path: Path) -> bool:
    """Whether this is the remains of a write that was killed."""
    return path.suffix == ".penex-draft"


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.penex-draft")
