"""A run's folder: what was asked, and every finished task, so that the same command resumes."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from penex.errors import InputError
from penex.storage import check_version, is_draft, new_file, write_json
from penex.training.loop import History

FORMAT_VERSION = 1
_LOCK = ".lock"


class Record(NamedTuple):
    """What a task returns."""

    facts: Any  # as JSON
    arrays: dict[str, NDArray[Any]]

    @property
    def history(self) -> History:
        """Of a record that holds one fit."""
        return History(**self.facts["history"])


class Store:
    def __init__(self, folder: Path, run: dict[str, Any]) -> None:
        self.folder, self.cache, self._run = folder, folder / "cache", run
        self.decisions: dict[str, Any] = run["decisions"]

    def decide(self, name: str, decision: Any) -> None:
        """Record a decision that depended on the clock, so that a resumed run keeps it."""
        self.decisions[name] = decision
        write_json(self.folder / "run.json", self._run)

    def get(self, key: str) -> Record | None:
        try:
            with safe_open(self._path(key), "numpy") as file:
                arrays = {name: file.get_tensor(name) for name in list(file.keys())}
                return Record(json.loads(file.metadata()["facts"]), arrays)
        except (FileNotFoundError, SafetensorError):  # a damaged record is made again
            return None

    def put(self, key: str, record: Record) -> None:
        self._path(key).parent.mkdir(exist_ok=True)
        with new_file(self._path(key)) as file:
            file.write(save(record.arrays, {"facts": json.dumps(record.facts)}))

    def _path(self, key: str) -> Path:
        return self.folder / "fits" / f"{key}.safetensors"


@contextmanager
def open_store(folder: Path, request: dict[str, Any]) -> Iterator[Store]:
    """Start or resume the run of `request`, refusing a folder that holds anything else."""
    manifest = folder / "run.json"
    if folder.is_file() or (folder.exists() and not manifest.exists() and _contents(folder)):
        raise InputError(f"{folder} exists and is not a penex run; choose another --out.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another penex is using {folder}; wait, or choose another --out."
        ) from None
    try:
        run = _saved_run(folder, request) or {
            "format_version": FORMAT_VERSION, "request": request, "decisions": {},
        }  # fmt: skip
        for draft in filter(is_draft, list(folder.rglob(".*"))):
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        write_json(manifest, run)
        yield Store(folder, run)
    finally:
        # Only features that took long to make are worth keeping without a fit.
        kept = {"run.json"} if any(folder.glob("cache/*.npy")) else {"run.json", "cache"}
        unused = is_new and _contents(folder) <= kept
        lock.release()
        if unused:
            shutil.rmtree(folder)


def digest(*parts: Any) -> str:
    """A short name for JSON values and arrays."""

    def encode(array: NDArray[Any]) -> str:
        return hashlib.sha256(array.tobytes()).hexdigest()

    return hashlib.sha256(json.dumps(parts, default=encode).encode()).hexdigest()[:16]


def _saved_run(folder: Path, request: dict[str, Any]) -> dict[str, Any] | None:
    manifest = folder / "run.json"
    if not manifest.exists():
        return None
    try:
        run = json.loads(manifest.read_bytes())
        version, before = run["format_version"], run["request"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{manifest} is damaged or not penex's; choose another --out.") from None
    check_version(folder, version, FORMAT_VERSION)
    changed = [name for name in request if request[name] != before.get(name)]
    if not changed:
        return run
    if _contents(folder) <= {"run.json", "cache"}:  # it failed before any fit was finished
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return None
    if changed == ["time_limit"] and _contents(folder) <= {"run.json", "cache", "fits"}:
        return None  # an unfinished run is planned afresh, and its fits are used where they suit
    what = changed[0] if changed[0] in ("command", "data") else "--" + changed[0].replace("_", "-")
    raise InputError(
        f"{folder} holds a run with different {what}; choose another --out, or delete that folder."
    )


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not is_draft(path)} - {_LOCK}
