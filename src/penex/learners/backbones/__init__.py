"""Pretrained encoders from Hugging Face and timm, as networks from a batch to features."""

from penex.errors import needs_extra

with needs_extra("hf", "A pretrained model"):
    from penex.learners.backbones.base import Backbone
    from penex.learners.backbones.loading import load, load_copy

__all__ = ["Backbone", "load", "load_copy"]
