"""Matrix products, by the fastest library that torch has for them."""

import torch
from torch import Tensor

CPU_FEATURES = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
# On AMD's processors, which alone have SSE4a, MKL leaves AVX-512 unused, and oneDNN does not.
_PREFER_ONEDNN = (
    bool(CPU_FEATURES.get("sse4a") and CPU_FEATURES.get("avx512_f"))
    and torch.backends.mkldnn.is_available()
)
# oneDNN generates code for each new shape, which small products would not repay.
_LEAST_MULTIPLICATIONS = 1 << 23


def can_widen(dtype: torch.dtype, device: torch.device) -> bool:
    """Whether `product` can multiply half-precision matrices into float32 on this device."""
    if device.type != "cuda" or torch.version.hip or torch.__version__ < "2.8":
        return False
    return dtype == torch.float16 or torch.cuda.get_device_capability(device) >= (8, 0)


def product(out: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1) -> None:
    """Set `out` to `beta * out + alpha * left @ right`, where `beta` is 0 or 1."""
    large = left.numel() * right.shape[1] >= _LEAST_MULTIPLICATIONS
    covered = left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.enabled
    if not (_PREFER_ONEDNN and large and covered):
        widen = {} if left.dtype == out.dtype else {"out_dtype": out.dtype}
        torch.addmm(out, left, right, beta=float(beta), alpha=alpha, out=out, **widen)
        return
    # oneDNN copies a strided first factor and writes in row order, so transpose the problem.
    if not (out.is_contiguous() and left.is_contiguous()):
        out, left, right = out.T, right.T, left.T
    if not (right.is_contiguous() or right.T.is_contiguous()):
        right = right.contiguous()
    result = torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    if beta:
        out.add_(result, alpha=alpha)
    else:
        torch.mul(result, alpha, out=out)
