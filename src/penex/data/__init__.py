"""Files in, arrays out. `splits`, `encoding` and `images` are imported by name."""

from penex.data.dataset import Batch, Dataset, Split
from penex.data.loading import load
from penex.data.streaming import schema, stream
from penex.data.summary import describe, fingerprint, preview

__all__ = [
    "Batch",
    "Dataset",
    "Split",
    "describe",
    "fingerprint",
    "load",
    "preview",
    "schema",
    "stream",
]
