"""Time and peak memory of reading data, beside pandas on the same file.

    python benchmarks/reading.py FOLDER [--rows 1000000] [--formats csv parquet jsonl]
    python benchmarks/reading.py FOLDER --images 1000 10000

The files are written to FOLDER once. Each job runs in a new process, and its time leaves out the
imports. The table has 40 columns of fractions, 4 of integers, 4 of categories, a date and a label.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from penex.data import describe, load, schema, stream
from penex.data.encoding import TableEncoder

WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
}
PEERS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "jsonl": partial(pd.read_json, lines=True)}


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1000).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        {f"real{n}": rng.normal(size=rows).round(5) for n in range(40)}
        | {f"count{n}": rng.poisson(20, rows) for n in range(4)}
        | {f"colour{n}": rng.choice(["red", "green", "blue", "grey"], rows) for n in range(4)}
        | {"day": days[rng.integers(1000, size=rows)], "label": rng.choice(list("abc"), rows)}
    )
    frame.loc[::20, ["real0", "real1", "colour0"]] = None
    return frame


def write_table(path: Path, rows: int) -> None:
    WRITERS[path.suffix[1:]](table(rows), path)


def write_images(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((320, 240)).save(
            path
        )


def inspect(path: Path) -> None:
    describe(load(path))


def read_new(path: Path, trained: dict[str, Any], encoder: TableEncoder | None = None) -> None:
    for batch in stream(path, trained):
        if encoder:
            encoder.transform(batch.inputs)


def decode_with_pillow(folder: Path) -> None:
    for path in folder.glob("*/*"):
        with Image.open(path) as image:
            image.load()


def measured(job: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """Seconds, and the process's peak megabytes."""
    start = time.perf_counter()
    job(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)


def alone(job: Callable[..., object], *arguments: object) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, job, *arguments).result()


def compare(path: Path, jobs: dict[str, Callable[[Path], object]], repeats: int) -> None:
    """Medians of interleaved runs. The first job is the peer."""
    medians = np.median([[alone(job, path) for job in jobs.values()] for _ in range(repeats)], 0)
    for name, (seconds, megabytes) in zip(jobs, medians, strict=True):
        ratio = seconds / medians[0, 0]
        print(f"{path.name:18}{name:17}{seconds:6.2f} s{ratio:6.2f}x{megabytes:7.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=["csv"])
    parser.add_argument("--images", type=int, nargs="+", default=[], help="instead of tables")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)

    for count in options.images:
        if not (folder := options.folder / f"{count}-images").exists():
            write_images(folder, count)
        compare(folder, {"Pillow": decode_with_pillow, "load, describe": inspect}, options.repeats)
    training = load(table(1000))
    streaming = partial(read_new, trained=schema(training))
    for ending in [] if options.images else options.formats:
        for rows in options.rows:
            if not (path := options.folder / f"{rows}.{ending}").exists():
                alone(write_table, path, rows)
            jobs = {"pandas": PEERS[ending], "load, describe": inspect, "stream": streaming}
            jobs["stream, encode"] = partial(streaming, encoder=TableEncoder.fit(training.inputs))
            compare(path, jobs, options.repeats)


if __name__ == "__main__":
    main()
