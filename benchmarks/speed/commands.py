"""Whole commands, start-up included, beside the scripts that one would write instead.

Memory is the peak of a command and its workers together, sampled ten times a second.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from timing import result

from penex.learners.mlp import MLP

PENEX = [Path(sys.executable).with_name("penex")]
SCRIPTS = [sys.executable, "-W", "ignore", Path(__file__).with_name("scripts.py")]


def table(rows):
    """40 columns of fractions, 4 of integers, 4 of categories, a date and a label."""
    random = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1000).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        {f"real{n}": random.normal(size=rows).round(5) for n in range(40)}
        | {f"count{n}": random.poisson(20, rows) for n in range(4)}
        | {f"colour{n}": random.choice(["red", "green", "blue", "grey"], rows) for n in range(4)}
        | {"day": days[random.integers(1000, size=rows)]}
    )
    scores = frame.iloc[:, :3].to_numpy() + random.normal(size=(rows, 3))
    frame["label"] = np.array(list("abc"))[scores.argmax(1)]
    frame.loc[::20, ["real0", "real1", "colour0"]] = None
    return frame


def write_images(folder, count):
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % 10}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(256, size=(8, 8, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((320, 240)).save(path)


def measure(*command):
    start, peak = time.perf_counter(), 0
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], **quietly) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return result(time.perf_counter() - start, peak / 2**20)


def pair(ours, theirs):
    return {"penex": measure(*PENEX, *ours), "a script": measure(*SCRIPTS, *theirs)}


def searches(folder):
    # Each setting is five fits. A comparison makes about 110. Both commands add boosted trees.
    for command, settings, sizes in [
        ("fit", 8, {1_000: 80, 10_000: 10, 100_000: 1}),
        ("compare", 22, {2_000: 10, 10_000: 3}),
    ]:
        for rows, epochs in sizes.items():
            data, out = folder / f"{rows}.csv", folder / f"{command}-{rows}"
            batch_size = MLP().sized(rows * 4 // 5).batch_size
            ours = [command, data, "--epochs", epochs, "--trials", 8, "--out", out]
            theirs = ["search", data, settings, epochs, batch_size]
            yield f"{command} --epochs {epochs}, {rows:,} rows", pair(ours, theirs)


def cases():
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), (1_000, 100_000, 1_000_000)
        for rows in 2_000, 10_000, *sizes:
            (frame := table(rows)).to_csv(folder / f"{rows}.csv", index=False)
        frame.to_parquet(folder / "large.parquet")
        for file, rows in [*((f"{n}.csv", n) for n in sizes), ("large.parquet", len(frame))]:
            command = ["inspect", folder / file]
            yield f"inspect, {rows:,} rows, {Path(file).suffix}", pair(command, command)
        for count in 1_000, 10_000:
            write_images(images := folder / f"images-{count}", count)
            yield (
                f"inspect, {count:,} images",
                pair(["inspect", images], ["inspect", images]),
            )
        yield from searches(folder)
        for rows in sizes:
            model, data = folder / "fit-1000", folder / f"{rows}.csv"
            results = pair(["predict", model, data], ["predict", data])
            yield f"predict, {rows:,} rows", results
