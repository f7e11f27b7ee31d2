"""An output layer, visited one cache-sized tile of logits at a time.

A "score" is a logit, soft-capped if asked, over the temperature. Vectors have an entry for each
live row.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from penex.loss.kernels.dense import empty_like
from penex.loss.kernels.products import product

LN2 = math.log(2)
# The most elements in a tile, and in a block of the input or of the weight.
_CPU_ELEMENTS = 1 << 20
_DEVICE_ELEMENTS = 1 << 24
# Blocks start on a cache line.
_ALIGNMENT = 16
# A product is faster with its long side first, so tiles with this few rows are column-major.
_FEW_ROWS = 256


class Head(NamedTuple):
    input: Tensor  # (rows, width)
    weight: Tensor  # (classes, width)
    bias: Tensor | None
    live: Tensor  # the rows of `input` that count, ascending
    temperature: float
    softcap: float | None
    operands: torch.dtype  # of the matrix products

    @property
    def dtype(self) -> torch.dtype:
        """The type of tiles and of every sum."""
        return torch.promote_types(self.operands, torch.float32)

    def take(self, rows: slice) -> Self:
        return self._replace(live=self.live[rows])

    def vector(self, value: float) -> Tensor:
        return self.input.new_full(self.live.shape, value, dtype=self.dtype)

    def inputs(self, rows: slice) -> Tensor:
        if len(self.live) == len(self.input):
            return self.input[rows].to(self.operands)
        return self.input.index_select(0, self.live[rows]).to(self.operands)

    def blocks(self) -> tuple[list[slice], list[slice]]:
        """The rows and the classes, each cut into nearly equal blocks."""
        elements = _CPU_ELEMENTS if self.input.is_cpu else _DEVICE_ELEMENTS
        longest = max(1, elements // max(1, self.weight.shape[1]))
        rows = split(len(self.live), min(math.isqrt(elements), longest))
        return rows, split(len(self.weight), min(elements // rows[0].stop, longest))


class Tile(NamedTuple):
    rows: slice
    classes: slice
    input: Tensor
    weight: Tensor
    values: Tensor  # (rows, classes), free to be overwritten
    slopes: Tensor | None  # of the soft cap


def split(length: int, longest: int) -> list[slice]:
    """As few blocks as can be, nearly equal in length."""
    step = math.ceil(length / math.ceil(length / longest))
    step = min(step + -step % _ALIGNMENT, longest)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def tiles(head: Head, shifts: Tensor | None = None, space: Tensor | None = None) -> Iterator[Tile]:
    """Tiles of `(scores - shifts) / LN2`, ready for exp2, which is twice as fast as exp on a CPU.

    Each overwrites the last, unless there is `space` for them all.
    """
    row_blocks, class_blocks = head.blocks()
    factor = 1 / (head.temperature * LN2)
    by_row = None if shifts is None else shifts[:, None] / -LN2
    keep, start = space is not None, 0
    if space is None:
        space = head.input.new_empty(row_blocks[0].stop * class_blocks[0].stop, dtype=head.dtype)
    order = list(itertools.product(row_blocks, class_blocks))
    if head.weight.dtype != head.dtype:  # see `Gradients.add`
        order.sort(key=lambda blocks: blocks[1].start)
    last = None
    for rows, classes in order:
        if last is None or rows != last.rows:
            input = head.inputs(rows)
        if last is None or classes != last.classes:
            weight = head.weight[classes].to(head.operands)
            bias = None if head.bias is None else head.bias[classes].to(head.dtype)
        flat = space[start : start + len(input) * len(weight)]
        start += keep * len(flat)
        values = (
            flat.view(len(input), -1) if len(input) > _FEW_ROWS else flat.view(-1, len(input)).T
        )
        shift, slopes = None if by_row is None else by_row[rows], None
        if head.softcap is None:
            _affine(values, input, weight, bias, factor, shift)
        else:
            _affine(values, input, weight, bias, 1 / head.softcap)
            slopes = _tanh_slope(values.tanh_())
            values.mul_(head.softcap * factor).add_(0 if shift is None else shift)
        yield (last := Tile(rows, classes, input, weight, values, slopes))


def target_scores(head: Head, target: Tensor) -> Tensor:
    logits = head.vector(0)
    for rows in head.blocks()[0]:
        weight = head.weight.index_select(0, target[rows]).to(head.operands).to(head.dtype)
        logits[rows] = weight.mul_(head.inputs(rows)).sum(1)
    if head.bias is not None:
        logits += head.bias[target]
    if head.softcap is not None:
        logits.div_(head.softcap).tanh_().mul_(head.softcap)
    return logits.div_(head.temperature)


def log_sums(
    head: Head, temperatures: Sequence[float] | None = None, likeliest: Tensor | None = None
) -> list[Tensor]:
    """Each row's `logsumexp` of its scores, at the head's temperature or at each of several.

    Writes each row's top class into `likeliest`, if given.
    """
    factors = [head.temperature / each for each in temperatures or [head.temperature]]
    maxima, sums = head.vector(torch.finfo(head.dtype).min), [head.vector(0) for _ in factors]
    for rows, classes, _, _, values, _ in tiles(head):
        top = values.amax(1).maximum(maxima[rows])
        if likeliest is not None:  # argmax is slow, and few rows find a new maximum
            risen = (top > maxima[rows]).nonzero().squeeze(1)
            likeliest[rows][risen] = values[risen].argmax(1) + classes.start
        values.sub_(top[:, None])
        for total, factor in reversed(list(zip(sums, factors, strict=True))):
            total[rows].mul_(((maxima[rows] - top) * factor).exp2_())
            scaled = values if total is sums[0] and factor == 1 else values * factor
            total[rows].add_(scaled.exp2_().sum(1))
        maxima[rows] = top
    return [maxima * (LN2 * each) + total.log() for total, each in zip(sums, factors, strict=True)]


def weighted_logits(head: Head, weights: Tensor) -> Tensor:
    """Each row's `logits @ weights`, which without a soft cap needs no logits."""
    mean = _weighted_classes(head, weights)
    totals = torch.cat([head.inputs(rows).to(head.dtype) @ mean for rows in head.blocks()[0]])
    if head.bias is None:
        return totals
    return totals + (head.bias.to(head.dtype) * weights).nansum()  # a masked class may weigh 0


class Gradients:
    """Sums the gradients of the input, the weight and the bias over tiles, as far as needed.

    Until `finish`, the input's has the live rows packed at the front.

    Give `target` if `add_targets` will be called. On a confident row the softmax's entry at the
    target nearly cancels the target's own term, so the two are added before any rounding to half
    precision.
    """

    def __init__(self, head: Head, needs: tuple[bool, ...], target: Tensor | None = None) -> None:
        self.head = head
        self._target = None if head.operands == head.dtype else target
        self._withheld = head.vector(0)  # the entries at the targets, kept out of the products
        self._weighted_input: tuple[slice, Tensor] | None = None  # of the latest block of rows
        self.input = self.weight = self.bias = None
        if needs[0]:
            self.input = head.input.new_zeros(head.input.shape, dtype=head.dtype)
        if needs[1]:
            # Zeroed up front, or the threads of a product would contend over its page faults.
            # Not a view, so that autograd can add a tied embedding's gradient in place.
            self.weight = empty_like(head.weight, head.weight.dtype).zero_().data
        if needs[2]:
            self.bias = head.weight.new_zeros(len(head.weight), dtype=head.dtype)

    def add(self, tile: Tile, weights: Tensor | None = None, first_row: int = 0) -> None:
        """Take `tile.values` for the gradient of its logits.

        `weights` on its rows apply to the weight's and the bias's gradients alone.
        """
        head, rows = self.head, slice(first_row + tile.rows.start, first_row + tile.rows.stop)
        if self._target is not None:
            self._withheld[rows] += _pop(tile.values, self._target[rows] - tile.classes.start)
        values = tile.values if tile.slopes is None else tile.values.mul_(tile.slopes)
        if self.bias is not None:
            self.bias[tile.classes].add_(values.sum(0) if weights is None else weights @ values)
        values = values.to(head.operands)
        if self.input is not None:
            product(self.input[rows], values, tile.weight)
        if self.weight is None:
            return
        if self._weighted_input is None or self._weighted_input[0] != rows:
            input = tile.input if weights is None else tile.input * weights[:, None]
            self._weighted_input = rows, input.to(head.operands)
        input, block = self._weighted_input[1], self.weight[tile.classes]
        if block.dtype == head.dtype:
            product(block, values.T, input)
            return
        # Half precision is rounded once, so `tiles` finishes one block of classes at a time.
        if rows.start == 0:
            self._block = torch.zeros_like(block, dtype=head.dtype)
        product(self._block, values.T, input)
        if rows.stop == len(head.live):
            block.copy_(self._block)

    def scale(self, by_row: Tensor, overall: Tensor) -> None:
        """Multiply the input's gradient `by_row`, and the others by `overall`."""
        self._withheld.mul_(by_row)
        if self.input is not None:
            self.input[: len(by_row)].mul_(by_row[:, None])
        for gradient in (self.weight, self.bias):
            if gradient is not None:
                gradient.mul_(overall)

    def add_targets(self, target: Tensor, scores: Tensor, values: Tensor) -> None:
        """Take `values` for the gradient of each row's target logit."""
        head, values = self.head, values + self._withheld
        if head.softcap is not None:
            values = values * _tanh_slope(scores * (head.temperature / head.softcap))
        if self.bias is not None:
            self.bias.index_add_(0, target, values)
        for rows in head.blocks()[0]:
            if self.input is not None:
                weight = head.weight.index_select(0, target[rows]).to(head.operands)
                self.input[rows].addcmul_(weight, values[rows, None])
            if self.weight is not None:
                self.weight.index_add_(0, target[rows], head.inputs(rows) * values[rows, None])

    def add_outer(self, by_row: Tensor, by_class: Tensor) -> None:
        """Take `outer(by_row, by_class)` for the gradient of the logits, without a soft cap."""
        head = self.head
        if self.input is not None:
            self.input[: len(by_row)].addr_(by_row, _weighted_classes(head, by_class))
        if self.weight is not None:
            parts = [by_row[rows] @ head.inputs(rows).to(head.dtype) for rows in head.blocks()[0]]
            self.weight.addr_(by_class, torch.stack(parts).sum(0))
        if self.bias is not None:
            self.bias.add_(by_class * by_row.sum())

    def finish(self) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        head = self.head
        if self.input is not None and len(head.live) < len(head.input):
            for rows in reversed(head.blocks()[0]):  # backwards, so that no row is overwritten
                block = self.input[rows].clone()
                self.input[rows] = 0
                self.input.index_copy_(0, head.live[rows], block)
        return self.input, self.weight, self.bias


def _affine(
    out: Tensor,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    factor: float,
    shift: Tensor | None = None,
) -> None:
    """Set `out` to `factor * (input @ weight.T + bias) + shift`, in one pass beside the product."""
    if bias is not None:
        torch.add(bias.new_zeros(len(out), 1) if shift is None else shift, bias * factor, out=out)
    elif shift is not None:
        out.copy_(shift)
    product(out, input, weight.T, beta=bias is not None or shift is not None, alpha=factor)


def _weighted_classes(head: Head, weights: Tensor) -> Tensor:
    parts = [weights[block] @ head.weight[block].to(head.dtype) for block in head.blocks()[1]]
    return torch.stack(parts).sum(0)


def _pop(values: Tensor, columns: Tensor) -> Tensor:
    """Take each row's entry at its column out of `values`. Columns out of range give 0."""
    nearest = columns.clamp(0, values.shape[1] - 1)[:, None]
    entries = values.gather(1, nearest).where(nearest == columns[:, None], 0)
    values.scatter_add_(1, nearest, -entries)
    return entries[:, 0]


def _tanh_slope(tanh: Tensor) -> Tensor:
    return torch.addcmul(tanh.new_ones(()), tanh, tanh, value=-1)
