"""One buffer of exponentials serves as the forward pass's work space and then as the gradient."""

import math

import numpy as np
import torch
from torch import Tensor

# A sum between exp(-40) and exp(40) is accurate in float32, and safe to divide a gradient by.
SAFE_EXPONENT = 40.0
# NumPy asks the kernel for huge pages, which torch does not. From the size at which the C library
# stops reusing freed memory, page faults would otherwise cost more than the arithmetic.
_HUGE_BYTES = 32 << 20


def empty_like(logits: Tensor, dtype: torch.dtype) -> Tensor:
    size = logits.numel() * dtype.itemsize
    if size < _HUGE_BYTES or not logits.is_cpu:
        return torch.empty_like(logits, dtype=dtype)
    strides = torch.empty_like(logits, device="meta").stride()
    return torch.from_numpy(np.empty(size, np.uint8)).view(dtype).as_strided(logits.shape, strides)


def try_exponentiate(
    buffer: Tensor, logits: Tensor, picked: Tensor, dim: int, temperature: float
) -> Tensor | None:
    """Fill `buffer` with `exp(logits / temperature)` and return its sums, if they are safe.

    This saves two passes, but looks at values, so it is for CPUs. `picked` holds one logit from
    each row: where those are moderate, no sum can underflow and few overflow.
    """
    lowest, highest = (extreme.item() / temperature for extreme in picked.aminmax())
    if not (lowest > -SAFE_EXPONENT and highest < SAFE_EXPONENT):
        return None
    sums = fill(buffer, logits, 1 / temperature).sum(dim, keepdim=True)
    return sums if sums.max().item() < math.exp(SAFE_EXPONENT) else None


def exponentiate(
    buffer: Tensor, logits: Tensor, mass: Tensor | None, dim: int, temperature: float
) -> tuple[Tensor, Tensor]:
    """Fill `buffer` with `exp((logits - maxima) / temperature)`; return its sums and the maxima.

    All are finite in rows whose `mass` is 0, whatever those hold.
    """
    if logits.dtype != buffer.dtype:
        logits = buffer.copy_(logits)
    maxima = logits.amax(dim, keepdim=True)
    torch.sub(logits, maxima, out=buffer)
    if mass is not None:
        ignored = mass == 0
        if not (logits.is_cpu and maxima.isfinite().all()):
            buffer.masked_fill_(ignored, 0)
        maxima.masked_fill_(ignored, 0)
    return fill(buffer, buffer, 1 / temperature).sum(dim, keepdim=True), maxima


def fill(buffer: Tensor, logits: Tensor, factor: float) -> Tensor:
    """Set `buffer` to `exp(factor * logits)`, through exp2, which is twice as fast on a CPU."""
    if logits.dtype != buffer.dtype:
        logits = buffer.copy_(logits)
    if factor == 1 and not logits.is_cpu:
        return torch.exp(logits, out=buffer)
    return torch.mul(logits, factor / math.log(2), out=buffer).exp2_()
