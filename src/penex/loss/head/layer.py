"""An output layer as its caller gives it: checked, then prepared for the kernels."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from penex.loss.kernels.products import can_widen
from penex.loss.kernels.tiled import Head
from penex.loss.targets import Targets, pick, weigh_targets


class Layer(NamedTuple):
    """Stands for the logits `F.linear(input, weight, bias)`, soft-capped if asked."""

    input: Tensor  # (rows, width)
    weight: Tensor
    bias: Tensor | None
    softcap: float | None

    def logits(self, rows: Tensor | slice = slice(None)) -> Tensor:
        logits = F.linear(self.input[rows], self.weight, self.bias)
        return logits if self.softcap is None else (logits / self.softcap).tanh() * self.softcap

    def targets(self, target: Tensor, ignore_index: int, weight: Tensor | None = None) -> Targets:
        """As `weigh_targets` gives them for the logits."""
        stand_in = self.input.new_zeros(()).expand(len(self.input), len(self.weight))
        targets = weigh_targets(stand_in, target.flatten(), 1, ignore_index, weight)
        assert targets.classes is not None
        pick(stand_in, 1, targets.classes)  # raises if a target is out of range
        return targets

    def head(self, counted: Tensor, temperature: float) -> Head:
        """This layer as the kernels take it, for the rows in which `counted` is not 0."""
        operands, device = self.input.dtype, self.input.device.type
        if operands != torch.float64 and torch.is_autocast_enabled(device):
            operands = torch.get_autocast_dtype(device)
        if not can_widen(operands, self.input.device):
            operands = torch.promote_types(operands, torch.float32)
        live = counted.flatten().nonzero().squeeze(1)
        return Head(self.input, self.weight, self.bias, live, temperature, self.softcap, operands)


def checked_layer(
    input: Tensor, weight: Tensor, bias: Tensor | None, softcap: float | None, target: Tensor
) -> Layer:
    tensors = [input, weight] if bias is None else [input, weight, bias]
    if any(hasattr(tensor, "device_mesh") for tensor in tensors):
        raise TypeError(
            "the fused head needs whole tensors, not a DTensor: under FSDP, call it within the "
            "forward of the sharded module that holds the weight; or use penex_loss on the logits"
        )
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:] or 0 in weight.shape:
        raise ValueError(
            "input needs shape (..., width) and linear_weight (classes, width), "
            f"not {tuple(input.shape)} and {tuple(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"linear_bias needs shape ({len(weight)},), not {tuple(bias.shape)}")
    if target.is_floating_point() or target.shape != input.shape[:-1]:
        raise ValueError(
            f"input of shape {tuple(input.shape)} needs class indices of shape "
            f"{tuple(input.shape[:-1])}, not {target.dtype} of shape {tuple(target.shape)}. "
            "For probabilities, use penex_loss on the logits"
        )
    dtypes = [tensor.dtype for tensor in tensors]
    castable = torch.is_autocast_enabled(input.device.type) and torch.float64 not in dtypes
    if not all(dtype.is_floating_point and (castable or dtype == input.dtype) for dtype in dtypes):
        raise TypeError(
            f"input, linear_weight and linear_bias need one floating-point type, not {dtypes}"
        )
    check_softcap(softcap)
    return Layer(input.reshape(-1, input.shape[-1]), weight, bias, softcap)


def check_softcap(softcap: float | None) -> None:
    if softcap is not None and not 0 < softcap < math.inf:
        raise ValueError(f"softcap must be None or a finite number above 0, not {softcap}")


def is_plain_linear(module: nn.Module | None) -> bool:
    """Whether calling `module` does nothing but `F.linear` with its weight and bias."""
    return (
        isinstance(module, nn.Linear)
        and type(module).forward is nn.Linear.forward
        and "forward" not in vars(module)
        and not (module._forward_hooks or module._forward_pre_hooks or module._backward_hooks)
    )
