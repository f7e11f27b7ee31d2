"""Log sums and the softmax's part of the gradients, from one computation of the logits.

The input's gradient can be scaled row by row afterwards. The weight's mixes the rows, so each
row's factor must be known beforehand, up to a constant.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from penex.loss.kernels.dense import SAFE_EXPONENT, empty_like
from penex.loss.kernels.tiled import Gradients, Head, split, tiles

_CPU_STRIP_BYTES = 50 << 20
_DEVICE_STRIP_BYTES = 256 << 20
# Products over fewer rows are so slow that it is better to compute the logits twice.
_LEAST_STRIP_ROWS = 160


class Swept(NamedTuple):
    """`gradients` took `exp(scores - shifts)` for the logits' gradient, with `weights` on rows."""

    gradients: Gradients
    sums: Tensor
    shifts: Tensor | None
    weights: Tensor

    def is_safe(self) -> bool:
        return bool(self.sums.log().abs().max() < SAFE_EXPONENT)

    def log_sums(self) -> Tensor:
        return self.sums.log() if self.shifts is None else self.sums.log() + self.shifts

    def push(self, push: Tensor, overall: Tensor) -> Gradients:
        """The gradients for `overall * push * softmax`, where `push` is as the sweep assumed."""
        assumed = (self.weights * self.sums).sum()
        constant = (push.sum() / assumed).where(assumed != 0, 0)
        self.gradients.scale(overall * push / self.sums, overall.flatten()[0] * constant)
        return self.gradients


def guess_shifts(scores: Tensor) -> Tensor | None:
    """From one score in each row. Only a class far above it can then make a sum unsafe."""
    return None if scores.abs().max() < SAFE_EXPONENT / 2 else scores


def sweep_tiles(gradients: Gradients, shifts: Tensor | None, mass: Tensor) -> Swept:
    """For a push in proportion to `mass * exp(log sum)`, as when rows share a normaliser."""
    head = gradients.head
    weights = mass if shifts is None else mass * (shifts - shifts.max()).exp()
    sums = head.vector(0)
    for tile in tiles(head, shifts):
        sums[tile.rows].add_(tile.values.exp2_().sum(1))
        gradients.add(tile, weights[tile.rows])
    return Swept(gradients, sums, shifts, weights)


def strips(head: Head) -> list[slice] | None:
    """Blocks of rows whose logits can all be held, if those are high enough to be of use."""
    budget = _CPU_STRIP_BYTES if head.input.is_cpu else _DEVICE_STRIP_BYTES
    copies = 1 if head.softcap is None else 2
    height = budget // (len(head.weight) * head.dtype.itemsize * copies)
    if height < min(_LEAST_STRIP_ROWS, len(head.live)):
        return None
    return split(len(head.live), min(height, head.blocks()[0][0].stop))


def sweep_strips(
    gradients: Gradients,
    shifts: Tensor | None,
    blocks: list[slice],
    push: Callable[[slice, Tensor], Tensor],
) -> Swept:
    """For a `push` that a block of rows can tell from its own log sums."""
    head = gradients.head
    sums, weights = head.vector(0), head.vector(0)
    space = empty_like(sums[:1].expand(blocks[0].stop * len(head.weight)), head.dtype)
    for rows in blocks:
        shift = None if shifts is None else shifts[rows]
        kept = []
        for tile in tiles(head.take(rows), shift, space):
            sums[rows].add_(tile.values.exp2_().sum(1))
            kept.append(tile)
        log_sums = torch.log(sums[rows]) + (0 if shift is None else shift)
        weights[rows] = push(rows, log_sums) / sums[rows]
        for tile in kept:
            gradients.add(tile, weights[rows], rows.start)
    return Swept(gradients, sums, shifts, weights)
