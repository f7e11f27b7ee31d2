"""Stepping in where a model calls cross-entropy.

Only the model knows how to shift its labels, build its decoder's inputs, cap its logits and add its
router's loss. So it gets its labels and does all that as usual, and just that one call is replaced.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from penex.errors import InputError


class Call(NamedTuple):
    """What a model gave to cross-entropy, with one class index for each row of logits."""

    logits: Tensor
    target: Tensor
    weight: Tensor | None
    ignore_index: int
    label_smoothing: float


class ReplaceCrossEntropy(TorchFunctionMode):
    """In this context, on this thread, `F.cross_entropy` returns `loss` of its arguments."""

    def __init__(self, loss: Callable[[Call], Tensor]) -> None:
        super().__init__()
        self.loss = loss
        self.calls = 0

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return (self._replace if func is F.cross_entropy else func)(*args, **(kwargs or {}))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _replace(self, logits: Tensor, target: Tensor, reduction: str, **options: Any) -> Tensor:
        if logits.ndim != 2 or target.ndim != 1 or reduction != "mean":
            raise unsupported(f"this model's has {reduction=} and targets {tuple(target.shape)}")
        self.calls += 1
        return self.loss(Call(logits, target, *(options[name] for name in Call._fields[2:])))


def unsupported(finding: str) -> InputError:
    return InputError(
        f"PENEX replaces one mean cross-entropy over class indices in `labels`, but {finding}: use"
        " transformers.Trainer for regression, multi-label, span, segmentation and fused-loss heads"
    )
