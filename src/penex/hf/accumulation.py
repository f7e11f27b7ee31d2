"""Weights for micro-batches, so that an accumulated step equals the step of one large batch."""

from collections.abc import Mapping
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from penex.hf.replacement import Call


def labels_of(batch: Any) -> Tensor | None:
    """The batch's class indices, if it has them under the usual name."""
    labels = batch.get("shift_labels", batch.get("labels")) if isinstance(batch, Mapping) else None
    return labels if isinstance(labels, Tensor) and not labels.is_floating_point() else None


def mean_class_counts(
    batches: list[Any], accelerator: Accelerator, across_processes: bool
) -> Tensor | None:
    """How often each class is a target in the average micro-batch, of shape (2, classes).

    The first row counts the labels as they are, the second as a causal model shifts them.
    """
    found = [labels for labels in map(labels_of, batches) if labels is not None]
    if not found:
        return None
    targets = [
        torch.cat([_live(labels, shifted) for labels in found]).to(accelerator.device)
        for shifted in (False, True)
    ]
    classes = torch.cat([targets[0], targets[0].new_zeros(1)]).max() + 1
    if across_processes:
        classes = accelerator.gather(classes).max()
    counts = torch.stack([each.bincount(minlength=int(classes)) for each in targets]) / len(found)
    return accelerator.reduce(counts, "mean") if across_processes else counts


def relative_size(call: Call, labels: Tensor, mean_counts: Tensor) -> Tensor | float:
    """The divisor of this call's mean, over the average for the step's micro-batches.

    It is 1 if the call's targets are not the batch's `labels`, shifted or not.
    """
    if call.target.is_floating_point():
        return 1.0
    labels, own = labels.to(call.target), _live(call.target)
    if torch.equal(labels.flatten(), call.target):
        counts = mean_counts[0]
    elif torch.equal(_live(labels, shifted=True), own):
        counts = mean_counts[1]
    elif torch.equal(_live(labels), own):
        counts = mean_counts[0]
    else:
        return 1.0
    counts = counts[: call.input.shape[1]].to(own.device)
    weight = torch.ones_like(counts) if call.weight is None else call.weight[: len(counts)]
    weight = weight.float() * (torch.arange(len(counts), device=own.device) != call.ignore_index)
    return (weight[own[own != call.ignore_index]].sum() / (weight * counts).sum()).nan_to_num()


def _live(labels: Tensor, shifted: bool = False) -> Tensor:
    labels = labels[..., 1:] if shifted and labels.ndim > 1 else labels
    return labels[labels >= 0].long()
