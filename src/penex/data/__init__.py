"""Files in, arrays out. `splits`, `tables` and `images` are imported by name."""

from penex.data.dataset import Batch, Dataset
from penex.data.loading import load
from penex.data.splits import Split
from penex.data.streaming import stream
from penex.data.summary import describe, fingerprint, preview
from penex.data.tables.screening import screened

__all__ = [
    "Batch",
    "Dataset",
    "Split",
    "describe",
    "fingerprint",
    "load",
    "preview",
    "screened",
    "stream",
]
