# mypy: allow-untyped-decorators
"""The dense loss in three passes: read for the sums, then read and write for the gradient.

Nothing of the logits' size is kept in between. A program works on a block of rows and classes,
and computes in the dtype of the values that a row has one of.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

if not hasattr(tl, "tuple"):
    raise ImportError(
        f"PENEX_TRITON=1 needs a newer Triton than {triton.__version__}: upgrade torch"
    )

# With 8 warps, each thread loads 32 bytes of half precision at once.
_BLOCK_ELEMENTS = 4096
LAUNCH = {"num_warps": 8, "enable_fp_fusion": True}
# Where rows, not classes, are adjacent in memory, this many fill whole cache lines.
_ADJACENT_ROWS = 128


class Softmax(NamedTuple):
    """Stands for `push * exp((logits - shifts) / temperature)`."""

    shifts: Tensor
    push: Tensor
    temperature: float


def sum_exponentials(
    logits: Tensor, mass: Tensor | None, dim: int, temperature: float, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The sums of `exp((logits - maxima) / temperature)`, and the maxima.

    Rows whose `mass` is 0 are not read, and give 1 and 0.
    """
    shape = (*logits.shape[:dim], 1, *logits.shape[dim + 1 :])
    sums, maxima = (logits.new_empty(shape, dtype=dtype) for _ in range(2))
    grouped = by_groups(logits, dim)
    row_blocks, _, options = _blocks(grouped)
    mass = None if mass is None else mass.contiguous()
    with torch.cuda.device_of(logits):
        _sums_kernel[(row_blocks,)](
            grouped, grouped.stride(), mass, sums, maxima, _factor(temperature), **options
        )
    return sums, maxima


def gradient(
    logits: Tensor,
    softmaxes: Sequence[Softmax],
    pull: Tensor,
    classes: Tensor,
    dim: int,
    in_place: bool = False,
) -> Tensor:
    """The sum of one or two `softmaxes`, less `pull` at each row's class.

    It is rounded once, to the logits' dtype. Rows without any push are not read.
    """
    grouped = by_groups(logits, dim)
    result = grouped if in_place else torch.empty_like(grouped)
    row_blocks, class_blocks, options = _blocks(grouped)
    first, second = (
        (shifts.contiguous(), push.contiguous(), _factor(temperature))
        for shifts, push, temperature in (softmaxes[0], softmaxes[-1])
    )
    with torch.cuda.device_of(logits):
        _gradient_kernel[(row_blocks * class_blocks,)](
            grouped,
            grouped.stride(),
            result,
            result.stride(),
            *first,
            *second,
            pull.contiguous(),
            classes.contiguous(),
            BOTH=len(softmaxes) > 1,
            **options,
        )
    return result.view(logits.movedim(dim, -1).shape).movedim(-1, dim)


def _factor(temperature: float) -> float:
    return 1 / (temperature * math.log(2))


def by_groups(logits: Tensor, dim: int) -> Tensor:
    """As (groups, rows, classes). Groups spare images and sliced sequences a copy."""
    logits = logits.movedim(dim, -1)
    groups = 1 if logits.ndim < 3 or logits.is_contiguous() else len(logits)
    return logits.reshape(groups, -1, logits.size(-1))


def _blocks(grouped: Tensor) -> tuple[int, int, dict[str, Any]]:
    """How many blocks cover all rows and all classes, and the arguments that describe them."""
    groups, rows, classes = grouped.shape
    least_rows = min(triton.next_power_of_2(rows), _ADJACENT_ROWS) if grouped.stride(2) > 1 else 1
    width = min(triton.next_power_of_2(classes), _BLOCK_ELEMENTS // least_rows)
    height = _BLOCK_ELEMENTS // width
    options = {"rows": rows, "classes": classes, "HEIGHT": height, "WIDTH": width}
    row_blocks = groups * triton.cdiv(rows, height)
    return row_blocks, triton.cdiv(classes, width), options | LAUNCH


@triton.jit
def _rows_of(block: tl.tensor, rows: tl.tensor, HEIGHT: tl.constexpr) -> Any:
    """A block's group and its rows there, in 64 bits as every offset built on them must be."""
    blocks = (rows + HEIGHT - 1) // HEIGHT
    row = (block % blocks).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    return (block // blocks).to(tl.int64), row


@triton.jit
def _sums_kernel(
    logits: tl.tensor,
    strides: tl.tuple,
    mass: tl.tensor,
    sums: tl.tensor,
    maxima: tl.tensor,
    factor: tl.float64,
    rows: tl.tensor,
    classes: tl.tensor,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    dtype = sums.dtype.element_ty
    scale = tl.full((), factor, dtype)
    group, row = _rows_of(tl.program_id(0), rows, HEIGHT)
    index, present = group * rows + row, row < rows
    live = present
    if mass is not None:
        live = tl.load(mass + index, present, other=0) != 0

    logits += group * strides[0] + row * strides[1]
    # Finite, or a first block of masked classes would give `-inf - -inf`.
    top = tl.full((HEIGHT, 1), -3.4028234663852886e38, dtype)
    partial = tl.zeros((HEIGHT, WIDTH), dtype)
    for start in range(0, classes, WIDTH):
        column = (start + tl.arange(0, WIDTH)[None, :]).to(tl.int64)
        block = tl.load(logits + column * strides[2], live & (column < classes), float("-inf"))
        block = block.to(dtype)
        higher = tl.maximum(top, tl.max(block, 1, keep_dims=True))
        partial = partial * tl.exp2((top - higher) * scale) + tl.exp2((block - higher) * scale)
        top = higher
    tl.store(sums + index, tl.where(live, tl.sum(partial, 1, keep_dims=True), 1), present)
    tl.store(maxima + index, tl.where(live, top, 0), present)


@triton.jit
def _gradient_kernel(
    logits: tl.tensor,
    strides: tl.tuple,
    result: tl.tensor,
    result_strides: tl.tuple,
    shifts: tl.tensor,
    pushes: tl.tensor,
    factor: tl.float64,
    second_shifts: tl.tensor,
    second_pushes: tl.tensor,
    second_factor: tl.float64,
    pulls: tl.tensor,
    targets: tl.tensor,
    rows: tl.tensor,
    classes: tl.tensor,
    BOTH: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    dtype = shifts.dtype.element_ty
    across = (classes + WIDTH - 1) // WIDTH
    group, row = _rows_of(tl.program_id(0) // across, rows, HEIGHT)
    column = (tl.program_id(0) % across).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)[None, :]
    index, present = group * rows + row, row < rows
    inside = present & (column < classes)
    shift, push = tl.load(shifts + index, present), tl.load(pushes + index, present)
    pull, target = tl.load(pulls + index, present), tl.load(targets + index, present)
    live = push != 0
    if BOTH:
        second_push = tl.load(second_pushes + index, present)
        live |= second_push != 0

    logits += group * strides[0] + row * strides[1] + column * strides[2]
    block = tl.load(logits, inside & live, float("-inf")).to(dtype)
    total = push * tl.exp2((block - shift) * tl.full((), factor, dtype))
    if BOTH:
        shift = tl.load(second_shifts + index, present)
        total += second_push * tl.exp2((block - shift) * tl.full((), second_factor, dtype))
    result += group * result_strides[0] + row * result_strides[1] + column * result_strides[2]
    tl.store(result, tl.where(column == target, total - pull, total), inside)
