"""Triton kernels, off unless `PENEX_TRITON=1`. Only this package's modules import Triton."""

import os
from importlib.util import find_spec

from torch import Tensor


def covers(tensor: Tensor) -> bool:
    """Whether the kernels are switched on, and can reach `tensor`."""
    if not tensor.is_cuda and not (tensor.is_cpu and os.environ.get("TRITON_INTERPRET") == "1"):
        return False
    switch = os.environ.get("PENEX_TRITON") or "0"
    if switch not in ("0", "1"):
        raise ValueError(f"the environment variable PENEX_TRITON must be 0 or 1, not {switch!r}")
    if switch == "1" and find_spec("triton") is None:
        raise ModuleNotFoundError(
            "PENEX_TRITON=1 needs Triton, which comes with torch's CUDA build for Linux. "
            "Install that, or unset the variable",
            name="triton",
        )
    return switch == "1"
