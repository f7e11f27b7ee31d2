"""A Parquet file, or a folder of them as Spark and the Hugging Face Hub write it."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from penex.data.files import reading, visible_files
from penex.data.labels import part_named
from penex.data.names import listing
from penex.data.tables.cells import chunk_rows, computable
from penex.data.tables.layout import column_names
from penex.errors import InputError

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_parquet_folder(folder: Path) -> bool:
    return next(_data_files(folder), "").lower().endswith((".parquet", ".pq"))


def _data_files(folder: Path) -> Iterator[str]:
    for name in visible_files(folder):
        if not any(step.startswith(("_", "README")) for step in name.split("/")):
            yield name


def read_parquet(path: Path) -> Iterator[pa.Table]:
    from pyarrow.parquet import ParquetFile

    first: list[str] = []
    for name, stated in (_stated_columns(path) if path.is_dir() else {"": {}}).items():
        # Unbuffered, Arrow would hold a whole row group, which may be the whole file.
        with reading(path / name):
            file = ParquetFile(path / name, buffer_size=1 << 16, pre_buffer=False)
        with file:
            own = file.schema_arrow.names
            added = {column: value for column, value in stated.items() if column not in own}
            names = column_names([*own, *added])
            if odd := sorted(set(names) ^ set(first := first or names)):
                raise InputError(f"Only some files in {path.name} have the column {listing(odd)}.")
            for batch in file.iter_batches(chunk_rows(len(names)), use_threads=False):
                repeated = (pa.repeat(value, len(batch)) for value in added.values())
                yield pa.table([*map(computable, batch.columns), *repeated], names=names)


def _stated_columns(folder: Path) -> dict[str, dict[str, str]]:
    """What each file's path says of its rows, as in "year=2024/0.parquet" and "test-0.parquet"."""
    stated: dict[str, dict[str, str]] = {}
    for name in _data_files(folder):
        pairs = (step.split("=", 1) for step in name.split("/")[:-1] if "=" in step)
        stated[name] = {unquote(key): unquote(value).replace(NO_VALUE, "") for key, value in pairs}
    parts = {name: part_named(name) or "" for name in stated if "=" not in name}
    if len(set(parts.values())) > 1:
        for name, part in parts.items():
            stated[name]["split"] = part or "train"
    return stated
