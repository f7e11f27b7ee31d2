"""Transformers' trainers, with PENEX in place of cross-entropy."""

from penex.errors import needs_extra

with needs_extra("hf", "penex.hf"):
    import accelerate  # noqa: F401  # without it, Transformers fails only later

    from penex.hf.trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer"]
