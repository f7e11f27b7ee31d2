"""A table that lists image files: which column names them, and where they are."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from pathlib import Path, PurePosixPath

from penex.data.files import kind_of_file, visible_files
from penex.data.labels import part_named
from penex.data.limits import LIMITS
from penex.data.tables.cells import Cells, words
from penex.data.tables.sheets import Sheet
from penex.errors import InputError

DEPTH = 3  # of the folders below the table that are searched
SAMPLE = 50
NAMING = re.compile(r"(?i)id$|im(a?g)|file|photo|name")


class Finder:
    """Finds images by their path, or by its last steps, with or without the ending."""

    def __init__(self, table: Path | None, folder: Path | None) -> None:
        self._root = (folder or (table.parent if table else Path())).resolve()
        self._may_search = bool(table or folder)
        self._part = part_named(table.stem) if table else None
        self._by_name: dict[str, list[str]] | None = None

    def paths(self, sheet: Sheet, column: str) -> list[str]:
        """A path for each row, which does not exist where no image was found."""
        names = words(sheet.cells(column)).fill_null("(no name)").to_pylist()
        return [str(self._root / (self.find(name) or name)) for name in names]

    def find(self, name: str) -> str | None:
        name = name.replace("\\", "/").removeprefix("./")
        if os.path.isfile(self._root / name):  # noqa: PTH113 - this one never raises
            return name if kind_of_file(name) == "images" else None
        found = self._index().get(_key(PurePosixPath(name).name), [])
        folders = "/".join(name.split("/")[:-1])
        if len(found) > 1 and folders:
            found = [path for path in found if f"/{folders}/" in f"/{path}"]
        if len(found) > 1 and self._part:  # train.csv lists train/1.png, and not test/1.png
            found = [path for path in found if part_named(path) == self._part] or found
        if len(found) > 1:
            raise InputError(
                f"{name!r} could be {found[0]!r} or {found[1]!r}; name its folder with `images`."
            )
        return next(iter(found), None)

    def _index(self) -> dict[str, list[str]]:
        if self._by_name is None:
            self._by_name = defaultdict(list)
            files = visible_files(self._root, DEPTH, strict=False) if self._may_search else ()
            for path in islice(files, LIMITS["files"]):
                if kind_of_file(path) == "images":
                    file = PurePosixPath(path)
                    self._by_name[_key(file.name)].append(path)
                    self._by_name[_key(file.stem)].append(path)
        return self._by_name


def _key(name: str) -> str:
    """Whatever the letter case, and the leading zeros that a spreadsheet drops."""
    return name.lower().lstrip("0") if name.isdigit() else name.lower()


def image_column(sheet: Sheet, columns: Collection[str], finder: Finder, told: bool) -> str | None:
    """The first of `columns` that names images which can be found.

    Names without an ending are tried if the user `told` of images, or if there is nothing else.
    """
    lost = None
    for column in columns:
        cells = sheet.cells(column)[:SAMPLE]
        # A column of numbers is a measurement, unless its name says otherwise.
        if not (told or NAMING.search(column) or _has_letters(cells)):
            continue
        names = words(cells).drop_null().to_pylist()
        has_endings = sum(kind_of_file(name) == "images" for name in names) > len(names) / 2
        lone = len(columns) == 1 and not any(" " in name for name in names)
        if has_endings or ((told or lone) and len(set(names)) > 0.9 * len(names)):
            if sum(bool(finder.find(name)) for name in names) > len(names) / 2:
                return column
            lost = lost or (has_endings and names[0])
    if told or (lost and len(columns) == 1):
        what = f"the image {lost!r}" if lost else "the images"
        raise InputError(
            f"Cannot find {what} that {sheet.name} lists; name the folder with `images`."
        )
    return None


def _has_letters(cells: Cells) -> bool:
    return "string" in str(cells.type) and bool(
        re.search(r"[^\W\d]", str(words(cells).drop_null()[:5].to_pylist()))
    )
