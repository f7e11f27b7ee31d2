"""Every kind of target, as weights on entries of the logits."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from penex.loss.batch import Array, Batch, largest
from penex.loss.rule import Rule

_KERAS = "In Keras, use penex.keras.PENEXLoss"
_SWAPPED = f"the arguments look swapped: logits come first, then targets. {_KERAS}"
_BINARY = "for one logit a row, or several labels a row, use penex.BinaryPENEXLoss"


class Targets(NamedTuple):
    """Tensors keep the class axis: with size 1, unless they have a value for each class.

    A row's weight lies on one class, or is spread over all, or both, as with label smoothing.
    Where every row has one class and a weight of 1, `classes` alone is set.
    """

    classes: Tensor | None
    weights: Tensor | None = None  # of each row's class
    mass: Tensor | None = None  # the sum of a row's weights; 0 where it is ignored
    counts: Tensor | None = None  # what rows add to the divisor of the mean, if not their mass
    spread: Tensor | None = None  # on every class; it broadcasts to the logits

    def divisor(self, batch: Batch) -> Array:
        if self.counts is None:
            return batch.total
        total = batch.sum(self.counts)
        return total + (total == 0)

    def class_totals(self, rule: Rule, on_host: bool) -> Tensor:
        """The weight on each class, summed over the rows."""
        totals: Array = 0
        if self.spread is not None:
            others = [axis for axis in range(self.spread.ndim) if axis != rule.dim]
            totals = self.spread.sum(others) if others else self.spread
        if self.classes is None:
            return totals
        index, classes = self.classes.flatten(), rule.classes
        weights = None if self.weights is None else self.weights.flatten()
        if on_host:  # faster, but on a GPU it would make the host wait
            return totals + index.bincount(weights, classes)
        weights = torch.ones_like(index) if weights is None else weights
        return totals + weights.new_zeros(classes).index_add(0, index, weights)


def are_indices(logits: Tensor, target: Tensor, dim: int) -> bool:
    """Whether there are logits, and `target` has an int64 for each of their rows."""
    shape = logits.shape
    return (
        target.dtype == torch.int64
        and target.shape == shape[:dim] + shape[dim + 1 :]
        and 0 not in shape
        and target.device == logits.device
    )


def are_plain(indices: Tensor, classes: int, ignore_index: int) -> bool:
    """Whether all are valid classes, and none is ignored. Looks only on a CPU."""
    return (
        indices.is_cpu
        and not 0 <= ignore_index < classes
        and largest(indices.numpy().view(np.uint64)) < classes  # negatives are huge
    )


def working_dtype(logits: Tensor) -> torch.dtype:
    return torch.float64 if logits.dtype == torch.float64 else torch.float32


def check_order(logits: Tensor, target: Tensor) -> None:
    """Refuse `(labels, logits)`, which is the order of Keras and of scikit-learn."""
    if not isinstance(logits, Tensor) or not isinstance(target, Tensor):
        kinds = f"{type(logits).__name__} and {type(target).__name__}"
        raise TypeError(f"logits and targets must be torch tensors, not {kinds}. {_KERAS}")
    if not logits.is_floating_point():
        raise TypeError(f"logits must be floating-point, not {logits.dtype}; they come first")
    # Keras casts class indices to floats, so only their size shows that they came first.
    if target.is_floating_point() and target.ndim > 1 and target.shape[-1] > 1:
        rows = target.shape[:-1]
        if logits.shape in (rows, (*rows, 1)):
            raise ValueError(_SWAPPED)
    if not target.requires_grad or logits.requires_grad:
        return
    # Targets that are learned against frozen logits are rare, so it costs little to look closer.
    readable = not (logits.is_meta or torch.compiler.is_compiling())
    if logits.shape != target.shape or (readable and ((logits >= 0) & (logits <= 1)).all()):
        raise ValueError(_SWAPPED)


def class_axis(logits: Tensor, dim: int) -> int:
    """`dim`, counted from the front. A lone row has only one axis to offer."""
    axes = logits.ndim
    if axes == 1 and dim == 1:
        return 0
    if not -axes <= dim < axes:
        raise ValueError(f"logits of shape {tuple(logits.shape)} have no class axis dim={dim}")
    return dim % axes


def check_classes(logits: Tensor, target: Tensor, dim: int, can_read: bool) -> None:
    """Refuse binary logits, whose softmax would be constant or would run over the batch."""
    is_lone_pair = logits.numel() == 1 and not target.is_floating_point()  # contrastive leftovers
    if logits.shape[dim] == 1 and not is_lone_pair:
        raise ValueError(f"logits of shape {tuple(logits.shape)} have only one class: {_BINARY}")
    if can_read and logits.ndim == 1 and target.shape == logits.shape and not target.is_meta:
        total = target.sum().item()
        if abs(total - 1) > 0.01 or not target.is_floating_point():
            raise ValueError(
                f"logits of shape {tuple(logits.shape)} are one row, which needs a class index or "
                f"probabilities that sum to 1, not {target.dtype} that sum to {total:g}: {_BINARY}"
            )


def weigh_targets(
    logits: Tensor,
    target: Tensor,
    dim: int,
    ignore_index: int,
    class_weight: Tensor | None = None,
    sample_weight: Tensor | None = None,
    label_smoothing: float = 0.0,
) -> Targets:
    """Follow `F.cross_entropy`, with `sample_weight` acting as a row's number of copies."""
    _check_shapes(logits, target, dim, class_weight, sample_weight)
    dtype, classes = working_dtype(logits), logits.shape[dim]
    if class_weight is not None:
        class_weight = class_weight.to(dtype).view(-1, *[1] * (logits.ndim - dim - 1))
    copies = None if sample_weight is None else sample_weight.to(dtype).unsqueeze(dim)

    if target.is_floating_point():
        if ignore_index >= 0:
            raise ValueError(
                "ignore_index needs class indices; give such rows a sample_weight of 0"
            )
        spread = target.to(dtype)
        if label_smoothing:
            spread = spread * (1 - label_smoothing) + label_smoothing / classes
        counts = torch.ones_like(spread.narrow(dim, 0, 1)) if copies is None else copies
        if copies is not None:
            spread = spread.where(copies != 0, 0) * copies  # padding may hold NaN
        if class_weight is not None:
            spread = spread * class_weight
        return Targets(None, None, spread.sum(dim, keepdim=True), counts, spread)

    index = target.long().unsqueeze(dim)
    live = index != ignore_index
    index = index * live
    counts = copies = live.to(dtype) if copies is None else copies * live
    if class_weight is not None:
        counts = copies * pick(class_weight.expand(logits.shape), dim, index)
    if not label_smoothing:
        return Targets(index, counts, counts)
    weights, spread = counts * (1 - label_smoothing), copies * (label_smoothing / classes)
    if class_weight is None:
        return Targets(index, weights, counts, None, spread)
    mass = weights + spread * class_weight.sum()
    return Targets(index, weights, mass, counts, spread * class_weight)


def class_indices(logits: Tensor, target: Tensor) -> Tensor:
    """`target` as int64, for the losses that take nothing but one class a row, on axis 1."""
    if target.is_floating_point() or target.shape != logits.shape[:1] + logits.shape[2:]:
        raise ValueError(
            f"logits of shape {tuple(logits.shape)} need a class index for each row, "
            f"not {target.dtype} of shape {tuple(target.shape)}"
        )
    return target.long()


def at_target(values: Tensor, target: Tensor) -> Tensor:
    """Each row's value for its own class, on axis 1."""
    return pick(values, 1, class_indices(values, target).unsqueeze(1)).squeeze(1)


def check_weights(name: str, weights: Tensor | None) -> None:
    """Refuse what no weight can be. Looks only on a CPU."""
    if weights is None or not weights.is_cpu or weights.numel() == 0:
        return
    for extreme in map(Tensor.item, weights.aminmax()):
        if not 0 <= extreme < math.inf:
            raise ValueError(f"{name} must be finite and at least 0, not {extreme:g}")


def pick(values: Tensor, dim: int, index: Tensor) -> Tensor:
    """`gather`, with an error that names the target. On a GPU the device asserts instead."""
    try:
        return values.gather(dim, index)
    except RuntimeError as error:
        if "out of bounds" not in str(error):
            raise
        raise IndexError(
            f"target {str(error).split('index ')[-1].split()[0]} is out of bounds: classes run "
            f"from 0 to {values.shape[dim] - 1}. Set ignore_index to skip rows with this target"
        ) from None


def _check_shapes(
    logits: Tensor,
    target: Tensor,
    dim: int,
    class_weight: Tensor | None,
    sample_weight: Tensor | None,
) -> None:
    shape = tuple(logits.shape)
    rows = shape[:dim] + shape[dim + 1 :]
    if target.shape != (shape if target.is_floating_point() else rows):
        hint = "; if the classes come last, pass dim=-1" if target.shape == shape[:-1] else ""
        raise ValueError(
            f"logits of shape {shape} with classes on dim={dim} need integer targets of shape "
            f"{rows} or floating-point probabilities of shape {shape}, "
            f"not {target.dtype} of shape {tuple(target.shape)}{hint}"
        )
    if class_weight is not None and class_weight.shape != (shape[dim],):
        raise ValueError(f"weight needs shape ({shape[dim]},), not {tuple(class_weight.shape)}")
    if sample_weight is not None and sample_weight.shape != rows:
        raise ValueError(f"sample_weight needs shape {rows}, not {tuple(sample_weight.shape)}")
