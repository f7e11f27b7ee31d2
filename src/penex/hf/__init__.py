"""Transformers' trainers, with PENEX in place of cross-entropy."""

from importlib.util import find_spec

if not all(map(find_spec, ("accelerate", "transformers"))):
    raise ImportError(
        "penex.hf needs transformers and accelerate: "
        'run `pip install ".[hf]"` in the penex project\'s folder'
    )

from penex.hf.trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer"]
