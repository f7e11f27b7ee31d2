"""The loss of an output layer, with gradients written out so that no logits are kept.

Where it can, the forward pass sums the gradients as it goes: three matrix products in all.
Otherwise the backward pass computes the logits again, which makes four.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from penex.loss.dense.traced import needs_tracing
from penex.loss.head.terms import HeadTerm, Labels, Solved, is_linear, smoothed, solve
from penex.loss.kernels import triton
from penex.loss.kernels.sweeps import Swept, guess_shifts, strips, sweep_strips, sweep_tiles
from penex.loss.kernels.tiled import LN2, Gradients, Head, log_sums, target_scores, tiles
from penex.loss.rule import Rule
from penex.loss.safeguards import balance

# The penalty's weight under "auto" is guessed from this many rows, and checked on all afterwards.
_PROBE_ROWS = 32
# A guess must hold with this factor on the limit of the offsets' spread, either way.
_PROBE_MARGIN = 1.2

# Judged from some rows, their log sums and a `Rule.tolerance`, and from the classes of all rows.
PenaltyWeight = Callable[[slice, Tensor, float], float]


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
        temperatures = [1 + term.alpha for term in rule.terms()]
        ctx.on_triton = labels.smoothing is None and head.softcap is None and triton.covers(input)
        if ctx.on_triton:
            from penex.loss.kernels.triton.head import sweep_keeping  # imports Triton

            ctx.swept, sums, picked = sweep_keeping(head, labels.classes, temperatures, needs)
        else:
            picked = target_scores(head, labels.classes) * head.temperature
            ctx.swept, found = _sweep(head, labels, rule, picked, needs)
            sums = log_sums(head, temperatures) if found is None else [found]
        values, terms = solve(head, labels, rule, picked, sums)
        ctx.save_for_backward(input, weight, bias)
        ctx.head = head._replace(input=None, weight=None, bias=None)  # type: ignore[arg-type]
        ctx.unfused, ctx.problem = unfused, (labels, rule, picked, terms)
        values = values.new_zeros(len(input)).index_copy_(0, head.live, values)
        return rule.reduce(values[:, None], rule.scale(labels.divisor))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        input, weight, bias = ctx.saved_tensors
        needs, swept = ctx.needs_input_grad[:3], ctx.swept
        ctx.swept = None  # its buffers become the gradients
        if needs_tracing(upstream):
            return *_unfused_gradients(ctx.unfused, (input, weight, bias), upstream), *[None] * 5

        labels, rule, picked, terms = ctx.problem
        if rule.reduction == "none":
            upstream = upstream[ctx.head.live]
        scale = (upstream * rule.scale(labels.divisor)).expand(len(picked))
        pull = sum(term.slopes * term.factors.pull for term in terms) * scale
        head = ctx.head._replace(input=input, weight=weight, bias=bias)
        with torch.autocast(input.device.type, enabled=False):
            if ctx.on_triton:
                from penex.loss.kernels.triton.dense import Softmax
                from penex.loss.kernels.triton.head import kept_gradients

                softmaxes = [
                    Softmax(sums * (1 + term.alpha), factors.push * scale, 1 + term.alpha)
                    for term, sums, _, _, factors in terms
                ]
                found = kept_gradients(head, swept, labels.classes, softmaxes, pull, needs)
                return *found, *[None] * 5
            if swept is None:
                gradients = Gradients(head, needs)
                _recompute(gradients, labels, terms, pull, scale)
            else:
                gradients = swept.push(terms[0].factors.push, scale)
                scores = rule.finite_scores(labels.batch(), picked)
                gradients.add_targets(labels.classes, scores, -pull)
                if labels.smoothing is not None:
                    gradients.add_outer(-scale, labels.smoothing)
        return *gradients.finish(), *[None] * 5


def _sweep(
    head: Head, labels: Labels, rule: Rule, picked: Tensor, needs: tuple[bool, ...]
) -> tuple[Swept | None, Tensor | None]:
    """The gradients and the log sums, as far as one computation of the logits can give them."""
    mixes_rows = needs[1] or needs[2]
    if (
        not any(needs)
        or len(rule.terms()) > 1
        or (labels.smoothing is not None and not is_linear(head, rule))
        or head.operands == torch.float16  # too narrow for exponentials that are not yet scaled
        or (mixes_rows and rule.reduction == "none")
        or (needs[1] and head.weight.dtype != head.dtype)  # must be rounded once, at the end
    ):
        return None, None

    def push(rows: slice, sums: Tensor) -> Tensor:
        alone = rule if len(sums) == len(picked) else rule._replace(normalizer="row")
        _, (term,) = solve(head.take(rows), labels.take(rows), alone, picked[rows], [sums])
        return term.factors.push

    blocks, shifts = strips(head), guess_shifts(rule.finite_scores(labels.batch(), picked))
    sharing = weigh = None
    if rule.normalizer != "auto":
        sharing = float(rule.normalizer != "row")
    elif mixes_rows and not (blocks and len(blocks) == 1):
        weigh = _penalty_weight(head, labels, rule, picked)
        sharing = _guess_sharing(head, weigh)
    if sharing == 1 or not mixes_rows:
        swept = sweep_tiles(Gradients(head, needs, labels.classes), shifts, labels.mass)
    elif blocks and (sharing == 0 or len(blocks) == 1):
        swept = sweep_strips(Gradients(head, needs, labels.classes), shifts, blocks, push)
    else:
        return None, None

    if not swept.is_safe():
        return None, None
    sums = swept.log_sums()
    if weigh and sharing is not None and sharing != weigh(slice(None), sums, rule.tolerance):
        return None, sums
    return swept, sums


def _penalty_weight(head: Head, labels: Labels, rule: Rule, picked: Tensor) -> PenaltyWeight:
    by_labels = balance(labels.batch(), labels.class_totals(rule.classes), rule.classes)

    def weigh(rows: slice, sums: Tensor, tolerance: float) -> float:
        some = labels.take(rows)
        term = HeadTerm(head.take(rows), some, rule, picked[rows], sums)
        return float(rule._replace(tolerance=tolerance).fade(some.batch(), term, by_labels))

    return weigh


def _guess_sharing(head: Head, weigh: PenaltyWeight) -> float | None:
    """The penalty's weight, if a few rows leave little doubt about it."""
    rows = slice(None, None, 1 + len(head.live) // _PROBE_ROWS)
    (sums,) = log_sums(head.take(rows))
    strict, lenient = (weigh(rows, sums, limit) for limit in (1 / _PROBE_MARGIN, _PROBE_MARGIN))
    return strict if strict == lenient else None


def _recompute(
    gradients: Gradients, labels: Labels, terms: Sequence[Solved], pull: Tensor, scale: Tensor
) -> None:
    """Add the whole gradient of every tile of logits."""
    head, first = gradients.head, terms[0]
    for tile in tiles(head, first.log_sums):
        rows, total = (tile.rows, None), None
        for term in reversed(terms):  # the first overwrites the tile, which the others read
            log_shares = tile.values
            if term is not first:
                ratio = head.temperature / (1 + term.rule.alpha)
                shifts = (first.log_sums[rows] * ratio - term.log_sums[rows]) / LN2
                log_shares = torch.add(shifts, log_shares, alpha=ratio)
            slopes = None if labels.smoothing is None else labels.smoothing[tile.classes]
            if labels.smoothing is not None and term.rule.alpha:
                gaps = (term.normalizers[rows] - term.log_sums[rows]).sub(log_shares, alpha=LN2)
                _, slopes = smoothed(tile, gaps, term.rule, labels.smoothing)
            values = log_shares.exp2_().mul_(term.factors.push[rows] * scale[rows])
            if slopes is not None:
                values.addcmul_(slopes, (scale * term.factors.pull)[rows], value=-1)
            total = values if total is None else values.add_(total)
        columns = labels.classes[rows] - tile.classes.start
        nearest = columns.clamp(0, tile.values.shape[1] - 1)
        tile.values.scatter_add_(1, nearest, -pull[rows].where(columns == nearest, 0))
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
