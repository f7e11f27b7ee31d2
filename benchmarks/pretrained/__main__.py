"""`fit` on images and text, beside a tuned logistic regression on the same network's features.

    python benchmarks/pretrained DATA IMAGES [PART ...]

DATA has the folders text and noisy, and IMAGES the .npz files. Each part adds to its file in
results/pretrained the cases that it lacks; delete the file to measure them again.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from common import cache_features

PARTS = ["resolution", "quality", "scratch", "cifar10n", "photographs"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--cache", default=Path(tempfile.gettempdir(), "penex-features.sqlite"))
    arguments = parser.parse_args()
    cache_features(arguments.cache)
    for part in arguments.parts or PARTS:
        import_module(part).run(arguments.data, arguments.images)
