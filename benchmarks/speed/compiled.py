"""The loss under `torch.compile`, forward and backward."""

import torch
import torch.nn.functional as F
from loss import HUGE, problem, steps
from timing import by

import penex


def cases():
    for shape in (64, 10), (1024, 1000), (65536, 20), (2048, 32000), HUGE:
        torch.compiler.reset()
        losses = {
            "penex": torch.compile(penex.penex_loss, fullgraph=True),
            "compiled cross-entropy": torch.compile(lambda z, y: F.cross_entropy(z, y)),
        }
        yield by(shape), steps(losses, *problem(shape), rounds=2 if shape == HUGE else 5)
