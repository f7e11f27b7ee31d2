"""The loss with each kind of target and of logits, forward and backward."""

from functools import partial

import torch
import torch.nn.functional as F
from loss import problem, steps
from timing import by

import penex

SHAPES = [(64, 10), (1024, 1000), (499, 20011)]


def cases():
    for shape in SHAPES:
        logits, target = problem(shape)
        variants = {
            "class weights": (logits, target, {"weight": torch.rand(shape[1])}),
            "85% ignored": (logits, target.where(torch.rand(shape[0]) > 0.85, -100), {}),
            "transposed": (logits.T.contiguous().T, target, {}),
            "bfloat16": (logits.bfloat16(), target, {}),
            "label smoothing": (logits, target, {"label_smoothing": 0.1}),
            "soft targets": (logits, torch.randn(shape).softmax(1), {}),
        }
        for name, (*tensors, options) in variants.items():
            losses = {
                "penex": partial(penex.penex_loss, **options),
                "cross-entropy": partial(F.cross_entropy, **options),
            }
            if name == "bfloat16":
                losses["cross-entropy in float32"] = lambda z, y: F.cross_entropy(z.float(), y)
            yield f"{by(shape)}, {name}", steps(losses, *tensors)
        noisy = {"penex": penex.PENEXLoss(alpha=-0.6, strength=2), "cross-entropy": F.cross_entropy}
        yield f"{by(shape)}, the setting for noisy labels", steps(noisy, logits, target)
    binary = {"penex": penex.BinaryPENEXLoss(), "cross-entropy": F.binary_cross_entropy_with_logits}
    for shape in SHAPES[:2]:
        yield f"{by(shape)}, binary", steps(binary, torch.randn(shape), torch.rand(shape).round())
