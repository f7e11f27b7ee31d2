"""An output layer for a GPU: cuBLAS multiplies, and the dense kernels run between the products.

A tile has every row and a block of classes, so each block of the weight's gradient is written once.
Until then that gradient's memory is idle, and the tiles wait there for the backward pass. With no
more rows than the layer is wide they all fit, which makes three products under any normaliser,
reduction and upstream gradient. Tiles that do not fit are computed again.

Logits are rounded to the operands' dtype, as `F.linear`'s are. There is no soft cap.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from penex.loss.kernels.products import product
from penex.loss.kernels.tiled import Head
from penex.loss.kernels.triton.dense import Softmax, gradient, sum_exponentials

# Of a tile, and of a block of the weight.
_TILE_BYTES = 128 << 20
# With fewer, adding to the input's gradient would take longer than the product.
_LEAST_CLASSES = 1024
# Every row of a tile starts on a multiple of this many elements, for the tensor cores' sake.
_ALIGNMENT = 64


class KeptLogits(NamedTuple):
    tiles: list[tuple[slice, Tensor]]  # the classes, and room for their logits
    lost: int  # so many tiles, from the first, do not hold their logits after the forward pass
    of_weight: Tensor | None


def sweep_keeping(
    head: Head, target: Tensor, temperatures: Sequence[float], needs: tuple[bool, ...]
) -> tuple[KeptLogits, list[Tensor], Tensor]:
    """The logits that could be kept, the rows' log sums by temperature, and the targets' logits."""
    store, input = _lay_out(head, needs[1]), head.inputs(slice(None))
    log_sums, picked = [head.vector(-math.inf) for _ in temperatures], head.vector(0)
    for classes, tile in store.tiles:
        _fill(tile, input, head, classes)
        for total, temperature in zip(log_sums, temperatures, strict=True):
            sums, maxima = sum_exponentials(tile, None, 1, temperature, head.dtype)
            torch.logaddexp(total, sums.log_().add_(maxima, alpha=1 / temperature)[:, 0], out=total)
        columns = (target - classes.start).clamp_(0, tile.shape[1] - 1)
        picked = picked.where(target < classes.start, tile.gather(1, columns[:, None])[:, 0])
    return store, log_sums, picked


def kept_gradients(
    head: Head,
    store: KeptLogits | None,
    target: Tensor,
    softmaxes: Sequence[Softmax],
    pull: Tensor,
    needs: tuple[bool, ...],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Of the input, the weight and the bias, for `softmaxes` less `pull` at the target.

    This uses `store` up. Without one, all logits are computed again.
    """
    if store is None:
        store = _lay_out(head, needs[1])
        store = store._replace(lost=len(store.tiles))
    input = head.inputs(slice(None))
    of_input = input.new_zeros(input.shape, dtype=head.dtype) if needs[0] else None
    of_bias = pull.new_empty(len(head.weight)) if needs[2] else None
    for index, (classes, tile) in reversed(list(enumerate(store.tiles))):
        if index < store.lost:
            _fill(tile, input, head, classes)
        columns = target - classes.start
        gradient(tile, softmaxes, pull, columns, 1, in_place=True)
        if of_input is not None:
            product(of_input, tile, head.weight[classes].to(head.operands))
        if store.of_weight is not None:
            _set_product(store.of_weight[classes], tile.T, input)
        if of_bias is not None:
            torch.sum(tile, 0, dtype=head.dtype, out=of_bias[classes])
    if of_input is not None and len(head.live) < len(head.input):
        of_live = of_input.to(head.input.dtype)
        of_input = torch.zeros_like(head.input).index_copy_(0, head.live, of_live)
    return of_input, store.of_weight, of_bias


def _lay_out(head: Head, needs_weight: bool) -> KeptLogits:
    """Put each tile below its own block of the weight's gradient, which is written from the top.

    The first tiles find no room there. They share one spare buffer, and are computed again.
    """
    rows, (classes, width), itemsize = len(head.live), head.weight.shape, head.operands.itemsize
    longest = min(classes, max(_TILE_BYTES // (itemsize * max(rows, width)), _LEAST_CLASSES))
    step = math.ceil(longest / _ALIGNMENT) * _ALIGNMENT
    starts = range(0, classes, step)
    size, block = rows * step * itemsize, step * width * head.weight.itemsize

    places, of_weight = [], None
    if needs_weight:
        of_weight = head.weight.new_empty(classes, width)
        memory, stride = of_weight.view(-1).view(torch.uint8), max(size, block)
        offsets = range((len(starts) - 1) * block - stride, -1, -stride)
        places = [memory[offset : offset + size] for offset in reversed(offsets)]
    unplaced = len(starts) - len(places)
    places = [head.weight.new_empty(size, dtype=torch.uint8)] * unplaced + places

    tiles = []
    for start, place in zip(starts, places, strict=True):
        tile = place.view(head.operands).view(rows, step)[:, : classes - start]
        tiles.append((slice(start, start + step), tile))
    return KeptLogits(tiles, unplaced - 1, of_weight)


def _fill(tile: Tensor, input: Tensor, head: Head, classes: slice) -> None:
    weight = head.weight[classes].to(head.operands)
    if head.bias is None:
        torch.mm(input, weight.T, out=tile)
    else:
        torch.addmm(head.bias[classes].to(head.operands), input, weight.T, out=tile)


def _set_product(out: Tensor, left: Tensor, right: Tensor) -> None:
    if out.dtype == left.dtype:
        torch.mm(left, right, out=out)
    else:  # under autocast, which rounds in the same way
        out.copy_(left @ right)
