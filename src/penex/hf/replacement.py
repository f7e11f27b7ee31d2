"""Stepping in where a model or a trainer calls cross-entropy.

Only the model knows how to shift its labels, build its decoder's inputs, cap its logits and add its
router's loss. So it gets its labels and does all that as usual, and just that one call is replaced.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_STAND_IN = partial(nn.CrossEntropyLoss)


class Call(NamedTuple):
    """The arguments of `F.cross_entropy`, flattened so that the logits are (rows, classes)."""

    input: Tensor
    target: Tensor
    weight: Tensor | None
    ignore_index: int
    reduction: str
    label_smoothing: float

    def cross_entropy(self) -> Tensor:
        return F.cross_entropy(**self._asdict())


class ReplaceCrossEntropy(TorchFunctionMode):
    """In this context, on this thread, `F.cross_entropy` returns `loss` of its arguments."""

    def __init__(self, loss: Callable[[Call], Tensor]) -> None:
        super().__init__()
        self.loss = loss
        self.target_shapes: list[tuple[int, ...]] = []  # one for each call, before flattening

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return (self._replace if func is F.cross_entropy else func)(*args, **(kwargs or {}))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _replace(self, logits: Tensor, target: Tensor, **options: Any) -> Tensor:
        if options["size_average"] is not None or options["reduce"] is not None:
            raise TypeError("size_average and reduce are deprecated in torch: pass `reduction`")
        self.target_shapes.append(tuple(target.shape))
        rows = logits.shape[:1] + logits.shape[2:] if logits.ndim > 1 else ()
        if logits.ndim != 2:
            soft = target.shape == logits.shape
            logits, target = _flatten(logits), _flatten(target) if soft else target.flatten()
        loss = self.loss(Call(logits, target, *(options[name] for name in Call._fields[2:])))
        return loss.reshape(rows) if options["reduction"] == "none" else loss


@contextmanager
def visible_when_compiled() -> Iterator[None]:
    """Lets `ReplaceCrossEntropy` see an `nn.CrossEntropyLoss` that compiled code creates.

    Dynamo writes such a loss straight into its graph, if the class is the one under that name.
    """
    nn.CrossEntropyLoss = _STAND_IN  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        nn.CrossEntropyLoss = _STAND_IN.func  # type: ignore[misc, assignment]


def _flatten(by_class: Tensor) -> Tensor:
    return by_class[None] if by_class.ndim == 1 else by_class.movedim(1, -1).flatten(0, -2)


def depends_on_penex(loss: Tensor, replaced: list[Any]) -> bool:
    """Whether the autograd graph of `loss` has a `replaced` node, or a direct call to PENEX."""
    pending: list[Any] = [loss.grad_fn]
    seen = {None}
    for node in pending:  # breadth first, as the loss's own nodes are near the root
        if node in seen:
            continue
        function = getattr(node, "_forward_cls", type(node))
        if node in replaced or function.__module__.startswith("penex.loss"):
            return True
        seen.add(node)
        pending += [parent for parent, _ in node.next_functions]
    return False
