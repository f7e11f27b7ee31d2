"""Triton kernels, off unless `PENEX_TRITON=1`. Only this package's modules import Triton."""

import os
from importlib.util import find_spec

from torch import Tensor

from penex.loss.rule import Rule

# One block of threads walks the rows. With more of them, torch's kernels would be faster.
_MOST_ROWS = 1 << 16
# Triton too reads this only once, as it is imported.
_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def covers(tensor: Tensor) -> bool:
    """Whether the kernels are switched on, and can reach `tensor`."""
    if not tensor.is_cuda and not (tensor.is_cpu and _INTERPRETED):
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


def covers_rule(rule: Rule, rows: int) -> bool:
    """Whether one kernel can stand in for the whole of `rule`."""
    is_default = rule.alpha == 0 and rule.normalizer == "auto"
    return is_default and rule.reduction != "none" and rows <= _MOST_ROWS
