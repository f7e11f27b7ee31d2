"""Logits that are computed only if something other than the loss needs them.

Between its output layer and its loss a model may reshape, scale and soft-cap the logits. Those
steps are recorded, and passed on to the fused head. Any other step gets the real logits, so a model
that does something unforeseen is slower, but not wrong.
"""

import math
import weakref
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from penex.errors import InputError
from penex.loss.head.layer import Layer

_METADATA = {Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point} | {
    getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "requires_grad")
}
_RESHAPES = {Tensor.view, Tensor.reshape, Tensor.flatten, Tensor.contiguous, Tensor.float}
# Scalings, each with the power of its scalar.
_SCALINGS = {Tensor.mul: 1, Tensor.__mul__: 1, Tensor.__rmul__: 1, Tensor.div: -1}
_SCALINGS |= {Tensor.__truediv__: -1}


class _Form(NamedTuple):
    """`scale * F.linear(input, weight, bias)`, then soft-capped if `softcap` is set."""

    input: Tensor  # shaped like the logits, but for the last axis
    weight: Tensor
    bias: Tensor | None
    scale: float = 1.0
    softcap: float | None = None


class DeferredLogits(Tensor):
    """A tensor with the logits' shape and type, and no data."""

    _form: _Form
    _real: Callable[[], Tensor]
    # Every tensor derived from the same call of the layer. Empty once they have been computed.
    _family: list["weakref.ref[DeferredLogits]"]

    @staticmethod
    def __new__(
        cls: type["DeferredLogits"],
        form: _Form,
        dtype: torch.dtype,
        compute: Callable[[], Tensor],
        family: list["weakref.ref[DeferredLogits]"],
    ) -> "DeferredLogits":
        shape = (*form.input.shape[:-1], len(form.weight))
        self = Tensor._make_wrapper_subclass(
            cls, shape, dtype=dtype, device=form.input.device, requires_grad=True
        )
        self._form, self._real, self._family = form, cache(compute), family
        family.append(weakref.ref(self))
        # Only a custom autograd function can send it a gradient, which would then be lost.
        super().__torch_function__(Tensor.register_hook, (cls,), (self, _refuse))
        return self

    def resolve(self) -> Tensor | Layer:
        """The layer that gives these logits, unless they have been computed."""
        if not self._family:
            return self._real()
        input, weight, bias, scale, softcap = self._form
        if not math.isclose(scale, 1, rel_tol=1e-12):
            input, bias = input * scale, None if bias is None else bias * scale
        return Layer(input, weight, bias, softcap)

    def _compute(self) -> Tensor:
        # The whole family, because the caller may go on to change one of them in place.
        for reference in self._family:
            if (relative := reference()) is not None:
                relative._real()
        self._family.clear()
        return self._real()

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func in _METADATA:
            return super().__torch_function__(func, types, args, kwargs)
        if args and isinstance(first := args[0], cls) and first._family and not kwargs:
            rest = args[1:]
            if torch.is_grad_enabled() and (form := _after(first._form, func, rest)) is not None:
                dtype = torch.float32 if func is Tensor.float else first.dtype
                replay = torch.enable_grad()(lambda: func(first._real(), *rest))
                return cls(form, dtype, replay, first._family)
        args, kwargs = tree_map_only(cls, cls._compute, (args, kwargs or {}))
        return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse()


def resolve(logits: Tensor) -> Tensor | Layer:
    return logits.resolve() if isinstance(logits, DeferredLogits) else logits


def rows_of(logits: Tensor | Layer, rows: Tensor) -> Tensor:
    if isinstance(logits, Layer):
        return logits.logits(rows).float()  # as models do before their loss
    return logits[rows]


def _after(form: _Form, func: Callable[..., Any], args: tuple[Any, ...]) -> _Form | None:
    """The form of `func(logits, *args)`, if it has one."""
    input, classes = form.input, len(form.weight)
    if func in _RESHAPES and not any(isinstance(arg, torch.dtype) for arg in args):
        shape = func(torch.empty(*input.shape[:-1], classes, device="meta"), *args).shape
        if shape[-1:] == (classes,):
            return form._replace(input=input.reshape(*shape[:-1], input.shape[-1]))
    elif func is Tensor.__getitem__ and _slices_rows(args[0], input.ndim):
        return form._replace(input=input[args[0]])
    elif func in _SCALINGS and isinstance(args[0], int | float) and args[0] > 0:
        factor = args[0] ** _SCALINGS[func]
        softcap = form.softcap and form.softcap * factor
        return form._replace(scale=form.scale * factor, softcap=softcap)
    elif func in (torch.tanh, Tensor.tanh) and form.softcap is None:
        return form._replace(softcap=1.0)
    return None


def _slices_rows(index: Any, axes: int) -> bool:
    if not isinstance(index, tuple) or not all(i is ... or isinstance(i, slice) for i in index):
        return False
    return index[-1:] == (slice(None),) or (len(index) < axes and ... not in index)


def _refuse(*_: Any) -> NoReturn:
    raise InputError("this model uses its logits in a way that cannot be fused: pass `fused=False`")


class DeferLayer(TorchFunctionMode):
    """In this context the linear layer with this `weight` gives `DeferredLogits`."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        ours = func is F.linear and len(args) == 3 and args[1] is self.weight
        if ours and type(args[0]) is Tensor and not torch.compiler.is_compiling():
            return _defer(*args) if torch.is_grad_enabled() else func(*args)
        return func(*args, **(kwargs or {}))


def _defer(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    device, version = input.device.type, weight._version
    casting = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)

    def compute() -> Tensor:
        if weight._version != version:  # the optimiser has changed it since the forward pass
            _refuse()
        with torch.enable_grad(), torch.autocast(device, *casting):
            return F.linear(input, weight, bias)

    dtype = casting[0] if casting[1] else input.dtype
    return DeferredLogits(_Form(input, weight, bias), dtype, compute, [])


def returning_only_loss(model: nn.Module) -> RemovableHandle:
    """A context in which `model` drops its other outputs, which DDP would compute to copy them."""

    def keep_loss(module: nn.Module, args: Any, outputs: Any) -> Any:
        if isinstance(outputs, dict):
            return {"loss": outputs["loss"]} if "loss" in outputs else outputs
        return outputs[:1]

    return model.register_forward_hook(keep_loss)
