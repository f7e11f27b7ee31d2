"""A run's folder: what was asked, and every finished fit, so that the same command resumes."""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from penex.data.splits import Split
from penex.errors import InputError
from penex.learners.tasks import Fit
from penex.storage import (
    check_version,
    digest,
    is_draft,
    new_file,
    read_arrays,
    write_arrays,
    write_json,
)
from penex.training.objectives import Trial
from penex.training.validation import History

FORMAT_VERSION = 2
_LOCK = ".lock"
# The files that penex writes. Any others in the folder are the user's, and are never deleted.
_FITS = f"fits/{'[0-9a-f]' * 16}.safetensors"
_CACHE = "cache/features*.npy", "cache/features*.feather", f"cache/{_FITS.removeprefix('fits/')}"


class Store:
    """Fits by their `Task.key`. Those of one task share a file, so all are stored or none."""

    def __init__(self, folder: Path, run: dict[str, Any]) -> None:
        self.folder, self.cache, self._run = folder, folder / "cache", run
        self.decisions: dict[str, Any] = run["decisions"]
        self.is_outdated: bool = run["format_version"] < FORMAT_VERSION
        self._index: dict[str, tuple[Path, dict[str, Any]]] = {}
        for path in [] if self.is_outdated else sorted(folder.glob(_FITS)):
            if saved := read_arrays(path, groups=()):  # a damaged file's fits are made again
                self._index |= {key: (path, facts) for key, facts in saved[0].items()}

    def decide(self, name: str, decision: Any) -> None:
        """Record a decision that depended on the clock, so that a resumed run keeps it."""
        self.decisions[name] = decision
        write_json(self.folder / "run.json", self._run)

    def get(self, key: str, split: Split, trial: Trial) -> Fit | None:
        if key not in self._index:
            return None
        (path, facts), groups = self._index[key], (f"{key} weights", f"{key} scores")
        if not (saved := read_arrays(path, groups)):
            return None
        arrays = (saved[1].get(group, {}) for group in groups)
        return Fit(split, trial, History(**facts["history"]), facts["encoder"], *arrays)

    def put(self, fits: Mapping[str, Fit]) -> None:
        path, facts = self.folder / "fits" / f"{digest(*fits)}.safetensors", {}
        arrays: dict[str, dict[str, Any]] = {}
        for key, fit in fits.items():
            facts[key] = {"history": asdict(fit.history), "encoder": fit.encoder}
            arrays |= {f"{key} weights": fit.weights, f"{key} scores": fit.scores}
        write_arrays(path, facts, arrays)
        self._index |= {key: (path, each) for key, each in facts.items()}

    def results(self) -> dict[str, Any] | None:
        """What results.json holds, if the run was finished."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.folder / "results.json").read_bytes())
        return None

    def update(self) -> None:
        """Make ready for new fits. An earlier release's were trained by other rules."""
        if self.is_outdated:
            logging.getLogger("penex").warning(
                "%s is an unfinished run of an earlier penex, so it starts again.", self.folder
            )
            _delete(self.folder, _FITS, *_CACHE)
            self.decisions.clear()
            self._run["format_version"], self.is_outdated = FORMAT_VERSION, False
            write_json(self.folder / "run.json", self._run)

    def borrow(self, folders: Iterable[Path]) -> None:
        """Take the features of any finished audit of the same data among `folders`."""
        wanted = {"command": "audit", "data": self._run["request"]["data"]}
        for folder in folders:
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                request = json.loads((folder / "run.json").read_bytes())["request"]
                is_own = folder.stat().st_uid == self.folder.stat().st_uid
                if is_own and wanted.items() <= request.items():
                    for path in folder.glob("cache/features-*"):  # named for all that decides them
                        self.cache.mkdir(exist_ok=True)
                        _link(path, self.cache / path.name)

    def clear_cache(self) -> None:
        _delete(self.folder, *_CACHE)


@contextmanager
def open_store(folder: Path, request: dict[str, Any]) -> Iterator[Store]:
    """Start or resume the run of `request`, refusing a folder that holds anything else."""
    manifest = folder / "run.json"
    if folder.is_file() or (folder.exists() and not manifest.exists() and _contents(folder)):
        raise InputError(f"{folder} exists and is not a penex run; choose another `out`.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another penex is using {folder}; wait, or choose another `out`."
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
            delete_store(folder)


def delete_store(folder: Path) -> None:
    """Delete a run's fits and features, and the folder unless that leaves something in it."""
    _delete(folder, _FITS, *_CACHE, "run.json", _LOCK)
    with suppress(OSError):
        folder.rmdir()


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except FileExistsError:
        pass
    except OSError:  # on another drive
        with source.open("rb") as old, new_file(target) as new:
            shutil.copyfileobj(old, new)


def _delete(folder: Path, *patterns: str) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        path.unlink(missing_ok=True)
    for name in "fits", "cache":
        with suppress(OSError):  # it is not there, or not empty
            (folder / name).rmdir()


def _saved_run(folder: Path, request: dict[str, Any]) -> dict[str, Any] | None:
    manifest = folder / "run.json"
    if not manifest.exists():
        return None
    try:
        run = json.loads(manifest.read_bytes())
        version, before = run["format_version"], run["request"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{manifest} is damaged or not penex's; choose another `out`.") from None
    check_version(folder, version, FORMAT_VERSION)
    changed = [name for name in request if request[name] != before.get(name)]
    if not changed:
        return run
    if _contents(folder) <= {"run.json", "cache"}:  # it failed before any fit was finished
        _delete(folder, *_CACHE)
        return None
    if changed == ["time_limit"] and _contents(folder) <= {"run.json", "cache", "fits"}:
        # An unfinished run is planned afresh, and its fits are used where they suit.
        return run | {"request": request, "decisions": {}}
    what = changed[0] if changed[0] in ("command", "data") else f"`{changed[0]}`"
    raise InputError(
        f"{folder} holds a run with different {what}; choose another `out`, or delete that folder."
    )


def _contents(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not is_draft(path)} - {_LOCK}
