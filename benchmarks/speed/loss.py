"""The loss as a function and as a module, forward and backward."""

from functools import partial

import torch
import torch.nn.functional as F
from authors import AuthorsRule
from timing import by, measure

import penex

SHAPES = [(64, 10), (256, 100), (1024, 1000), (65536, 20), (8, 21, 128, 128), (2048, 32000)]
HUGE = (13001, 50021)


class Nothing(torch.autograd.Function):
    """The least that any loss with a gradient written in Python must cost."""

    @staticmethod
    def forward(ctx, logits, target):
        ctx.shape = logits.shape
        return logits.new_zeros(())

    @staticmethod
    def backward(ctx, upstream):
        return upstream.new_empty(ctx.shape), None


def problem(shape):
    return torch.randn(shape), torch.randint(shape[1], (shape[0], *shape[2:]))


def steps(losses, logits, target, **timing):
    logits = logits.detach().requires_grad_()

    def step(loss):
        loss(logits, target).backward()
        logits.grad = None

    return measure({name: partial(step, loss) for name, loss in losses.items()}, **timing)


def cases():
    losses = {"penex": penex.penex_loss, "cross-entropy": F.cross_entropy}
    others = {
        "penex, as a module": penex.PENEXLoss(),
        "smoothed cross-entropy": partial(F.cross_entropy, label_smoothing=0.1),
        "the authors' rule": AuthorsRule(),
    }
    for shape in SHAPES:
        floor = {"an empty function": Nothing.apply} if shape == SHAPES[0] else {}
        yield (
            by(shape),
            steps(losses | others | floor, *problem(shape), rounds=3 + 7 * (shape[1] < 1e4)),
        )
    yield by(HUGE), steps(losses, *problem(HUGE), rounds=1)
