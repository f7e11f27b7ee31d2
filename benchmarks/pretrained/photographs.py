"""The time of `penex fit` on a folder of photographs, start-up included. It needs a quiet machine.

The files are CIFAR-10's, enlarged to a megapixel, with grain so that they decode no faster than
real ones. The network is downloaded before the clock starts.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import record
from PIL import Image

from penex.learners.defaults import IMAGE_ENCODER
from penex.learners.frontends import Pretrained

COUNT, WIDTH, HEIGHT = 2000, 1200, 900


def run(data, images):
    record("photographs", {"images": COUNT}, partial(measure, images))


def measure(images):
    cifar, _ = np.load(images / "cifar10.npz"), Pretrained(IMAGE_ENCODER).backbone
    grain = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as name:
        photographs = zip(cifar["x_train"][:COUNT], cifar["y_train"], strict=False)
        for number, (pixels, label) in enumerate(photographs):
            (folder := Path(name, "photographs", str(label))).mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(pixels).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
            Image.blend(image, Image.fromarray(grain), 0.05).save(
                folder / f"{number}.jpg", quality=90
            )
        started, before = time.perf_counter(), os.times()
        command = [sys.executable, "-m", "penex", "fit", "photographs", "--out", "model"]
        subprocess.run(command, cwd=name, check=True)
        seconds, after = time.perf_counter() - started, os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])  # of child processes
    return {"seconds": round(seconds), "cpu_seconds": round(cpu), "cores": os.cpu_count()}
