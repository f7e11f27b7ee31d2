"""Count the kernels that one forward and backward pass would launch on a GPU. It needs none.

    python benchmarks/launches.py [FILE]

The losses run on torch's meta device. Every operation counts but views and allocations, and so does
each of Triton's kernels. The counts go to FILE, or to results/launches.json.
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
import triton
from torch.utils._python_dispatch import TorchDispatchMode

import penex

RESULTS = Path(__file__).parent / "results" / "launches.json"
LOSSES = {
    "Cross-entropy": F.cross_entropy,
    "The default": penex.PENEXLoss(),
    "With class weights": penex.PENEXLoss(torch.ones(1000, device="meta")),
    "For noisy labels": penex.PENEXLoss(alpha=-0.6, strength=2),
}


class Counter(TorchDispatchMode):
    launches = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self.launches += not (operation.is_view or "empty" in operation.__name__)
        return operation(*arguments, **(keywords or {}))

    def launch(self, *arguments, **keywords):
        self.launches += 1


def count(loss, with_triton):
    logits = torch.empty(256, 1000, device="meta", requires_grad=True)
    target, upstream = torch.empty(256, dtype=torch.int64, device="meta"), logits.new_ones(())
    counter = Counter()
    with ExitStack() as stack:
        for context in (
            patch("torch._C._len_torch_dispatch_stack", int),  # or the loss would take it to trace
            patch("penex.loss.kernels.triton.covers", lambda tensor: with_triton),
            patch.object(triton.JITFunction, "run", counter.launch),
            counter,
        ):
            stack.enter_context(context)
        torch.autograd.grad(loss(logits, target), logits, upstream)
    return counter.launches


if __name__ == "__main__":
    counts = {
        name: {"plain": count(loss, False), "triton": count(loss, True)}
        for name, loss in LOSSES.items()
    }
    Path(*sys.argv[1:] or [RESULTS]).write_text(json.dumps(counts, indent=1) + "\n")
