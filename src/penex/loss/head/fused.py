"""The loss of an output layer, with gradients written out so that no logits are kept.

Where it can, the forward pass sums the gradients as it goes: three matrix products in all.
Otherwise the backward pass computes the logits again, which makes four.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from penex.loss.batch import Batch
from penex.loss.dense.traced import needs_tracing
from penex.loss.kernels import triton
from penex.loss.kernels.sweeps import Swept, guess_shifts, strips, sweep_strips, sweep_tiles
from penex.loss.kernels.tiled import LN2, Gradients, Head, Tile, log_sums, target_scores, tiles
from penex.loss.rule import Rule

# Whether "auto" will share is guessed from this many rows, and checked on all of them afterwards.
_PROBE_ROWS = 32


class Labels(NamedTuple):
    """The targets of the live rows."""

    classes: Tensor
    weights: Tensor  # of each row's own class
    mass: Tensor  # the sum of a row's weights
    smoothing: Tensor | None  # every row's further weight on each class
    divisor: Tensor  # of the mean


class Rows(NamedTuple):
    """What `Rule.rows` gives, with the pull of each row's own class alone, and the normalisers."""

    values: Tensor
    push: Tensor
    pull: Tensor
    normalizers: Tensor


class FusedLoss(torch.autograd.Function):
    """`unfused` gives the same loss from the full logits, for higher derivatives."""

    @staticmethod
    def forward(
        ctx: Any,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        head: Head,
        labels: Labels,
        rule: Rule,
        needs: tuple[bool, ...],
        unfused: Callable[..., Tensor],
    ) -> Tensor:
        ctx.on_triton = labels.smoothing is None and head.softcap is None and triton.covers(input)
        if ctx.on_triton:
            from penex.loss.kernels.triton.head import sweep_keeping  # imports Triton

            ctx.swept, sums, picked = sweep_keeping(head, labels.classes, needs)
            scores = rule.finite_scores(_batch(labels.mass), picked)
        else:
            picked = target_scores(head, labels.classes) * head.temperature
            scores = rule.finite_scores(_batch(labels.mass), picked)
            ctx.swept, sums = _sweep(head, labels, rule, scores, needs)
        rows = _rows(head, labels, rule, scores, sums)
        ctx.save_for_backward(input, weight, bias)
        ctx.head = head._replace(input=None, weight=None, bias=None)  # type: ignore[arg-type]
        ctx.unfused = unfused
        ctx.problem = labels, rule, scores, sums, rows
        values = rows.values.new_zeros(len(input)).index_copy_(0, head.live, rows.values)
        return rule.reduce(values[:, None], rule.gradient_scale(labels.divisor))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, bias = ctx.saved_tensors
        needs, swept = ctx.needs_input_grad[:3], ctx.swept
        ctx.swept = None  # its buffers become the gradients
        if needs_tracing(upstream):
            return *_unfused_gradients(ctx.unfused, (input, weight, bias), upstream), *[None] * 5

        labels, rule, scores, sums, rows = ctx.problem
        if rule.reduction == "none":
            upstream = upstream[ctx.head.live]
        scale = upstream * rule.gradient_scale(labels.divisor)
        head = ctx.head._replace(input=input, weight=weight, bias=bias)
        with torch.autocast(input.device.type, enabled=False):
            if ctx.on_triton:
                from penex.loss.kernels.triton.head import kept_gradients

                by_row = labels.classes, sums, rows.push * scale, rows.pull * scale
                return *kept_gradients(head, swept, *by_row, needs), *[None] * 5
            if swept is None:
                gradients = Gradients(head, needs)
                _recompute(gradients, labels, rule, sums, rows, scale.expand(len(sums)))
            else:
                gradients = swept.push(rows.push, scale)
                gradients.add_targets(labels.classes, scores, rows.pull * -scale)
        return *gradients.finish(), *[None] * 5


def _batch(mass: Tensor) -> Batch:
    return Batch(torch, len(mass), mass, on_host=mass.is_cpu)


def _sweep(
    head: Head, labels: Labels, rule: Rule, scores: Tensor, needs: tuple[bool, ...]
) -> tuple[Swept | None, Tensor]:
    """The log sums, and the gradients too if they can be had on the way."""
    mixes_rows = needs[1] or needs[2]
    if (
        not any(needs)
        or labels.smoothing is not None
        or head.operands == torch.float16  # too narrow for exponentials that are not yet scaled
        or (mixes_rows and rule.reduction == "none")
        or (needs[1] and head.weight.dtype != head.dtype)  # must be rounded once, at the end
    ):
        return None, log_sums(head)

    def push(rows: slice, sums: Tensor) -> Tensor:
        own = labels._replace(weights=labels.weights[rows], mass=labels.mass[rows])
        alone = rule if len(sums) == len(scores) else rule._replace(normalizer="row")
        return _rows(head, own, alone, scores[rows], sums).push

    blocks, shifts = strips(head), guess_shifts(scores)
    shared = None  # what the sweep takes for granted
    if mixes_rows and not (blocks and len(blocks) == 1 and rule.normalizer == "auto"):
        probe = slice(None, None, 1 + len(scores) // _PROBE_ROWS)
        shared = _shares(rule, labels.mass[probe], lambda: log_sums(head.take(probe)))
    if shared or not mixes_rows:
        swept = sweep_tiles(Gradients(head, needs, labels.classes), shifts, labels.mass)
    elif blocks:
        swept = sweep_strips(Gradients(head, needs, labels.classes), shifts, blocks, push)
    else:
        return None, log_sums(head)

    if not swept.is_safe():
        return None, log_sums(head)
    wrong = shared is not None and shared != _shares(rule, labels.mass, swept.log_sums)
    return None if wrong else swept, swept.log_sums()


def _shares(rule: Rule, mass: Tensor, sums: Callable[[], Tensor]) -> bool:
    """Whether all rows have one normaliser. Only "auto" needs their log sums to tell."""
    if rule.normalizer != "auto":
        return rule.normalizer != "row"
    return bool(rule.sharing(_batch(mass), sums())[0])


def _rows(head: Head, labels: Labels, rule: Rule, scores: Tensor, sums: Tensor) -> Rows:
    batch, found = _batch(labels.mass), []

    def attract(normalizers: Tensor | float) -> tuple[Tensor, Tensor]:
        normalizers = normalizers + torch.zeros_like(sums)
        values, pull = rule.exponential(batch, normalizers - scores, labels.weights)
        found.extend([pull.clone(), normalizers])
        if labels.smoothing is not None:
            for tile in tiles(head, normalizers):
                terms, pulls = _attract_all(tile, rule, labels.smoothing)
                values[tile.rows].add_(terms.sum(1))
                pull[tile.rows].add_(pulls.sum(1))
        return values, pull

    values, push, _ = rule.rows(batch, sums, attract)
    return Rows(values, push, *found)


def _attract_all(
    tile: Tile, rule: Rule, smoothing: Tensor, offsets: Tensor | float = 0.0
) -> tuple[Tensor, Tensor]:
    """`Rule.exponential` for every class, from a tile shifted by the normalisers less `offsets`."""
    batch = Batch(torch, len(tile.values), None, tile.values.is_cpu)
    gaps = rule.finite_scores(batch, tile.values * (-LN2 * (1 + rule.alpha))).add_(offsets)
    return rule.exponential(batch, gaps, smoothing[tile.classes].expand_as(gaps))


def _recompute(
    gradients: Gradients, labels: Labels, rule: Rule, sums: Tensor, rows: Rows, scale: Tensor
) -> None:
    """Add the whole gradient of every tile of logits."""
    offsets, push, pull = rows.normalizers - sums, rows.push * scale, rows.pull * -scale
    for tile in tiles(gradients.head, sums):
        block, values, pulls = (tile.rows, None), tile.values, None
        if labels.smoothing is not None:
            _, pulls = _attract_all(tile, rule, labels.smoothing, offsets[block])
        values.exp2_().mul_(push[block])
        if pulls is not None:
            values.addcmul_(pulls, scale[block], value=-1)
        columns = labels.classes[block] - tile.classes.start
        nearest = columns.clamp(0, values.shape[1] - 1)
        values.scatter_add_(1, nearest, pull[block].where(columns == nearest, 0))
        gradients.add(tile)


def _unfused_gradients(
    unfused: Callable[..., Tensor], tensors: tuple[Tensor | None, ...], upstream: Tensor
) -> list[Tensor | None]:
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        views = [None if tensor is None else tensor.view_as(tensor) for tensor in tensors]
        value = unfused(*views)
    wanted = {i: view for i, view in enumerate(views) if view is not None and view.requires_grad}
    found = torch.autograd.grad(value, list(wanted.values()), upstream, create_graph=create_graph)
    return [dict(zip(wanted, found, strict=True)).get(i) for i in range(len(views))]
