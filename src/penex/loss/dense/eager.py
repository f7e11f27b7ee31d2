"""The loss with its gradient written out: one large buffer, where autograd needs several."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from penex.loss.batch import Array, Batch, identity
from penex.loss.dense.soft import attract_softly, weighted_logits
from penex.loss.dense.traced import fresh_gradient, needs_tracing, traced_loss
from penex.loss.kernels.dense import empty_like, exponentiate, try_exponentiate
from penex.loss.rule import Rule
from penex.loss.targets import Targets, pick, working_dtype

# Up to here NumPy's cheaper calls beat torch's threads on the values that a row has one of.
_NUMPY_ROWS = 8192


def can_run_eagerly(logits: Tensor, *constants: Tensor | None) -> bool:
    """Whether ordinary autograd is all that is watching, and only the logits need a gradient."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or needs_autograd([logits], *constants)
    )


def needs_autograd(inputs: Sequence[Tensor], *constants: Tensor | None) -> bool:
    """Whether a gradient that is written out, and only for `inputs`, will not do."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._get_tracing_state()
        or [each for each in inputs if type(each) not in (Tensor, torch.nn.Parameter)]
        or [each for each in constants if each is not None and each.requires_grad]
    )


class Gradient(NamedTuple):
    """In pieces: `scale * sum(tensors * factors)`, with `pull` taken off at each row's class."""

    tensors: Sequence[Tensor]  # each broadcasts to the logits
    factors: Sequence[Tensor]  # for each row
    pull: Tensor | None
    scale: Array

    def assemble(self, classes: Tensor | None, dim: int, upstream: Tensor | float) -> Tensor:
        """The gradient, which overwrites the first of the tensors."""
        scale = upstream * self.scale
        # Through `.data`, so that a second backward pass can still unpack what was saved.
        gradient = self.tensors[0].data.mul_(self.factors[0] * scale)
        for tensor, factor in zip(self.tensors[1:], self.factors[1:], strict=True):
            if tensor.shape == gradient.shape:
                gradient.addcmul_(tensor, factor * scale)
            else:
                gradient.add_(tensor * (factor * scale))
        if classes is not None and self.pull is not None:
            gradient.scatter_add_(dim, classes, self.pull * -scale)
        return gradient


class _Term:
    """Keeps `exp(scores)`, up to a factor for each row, and the slopes that `attract` found."""

    def __init__(
        self, logits: Tensor, picked: Tensor, targets: Targets, rule: Rule, batch: Batch
    ) -> None:
        self.logits, self.targets, self.rule, self.batch = logits, targets, rule, batch
        self.view, self.tensor = view, _ = _conversions(batch)
        dim, temperature = rule.dim, 1 + rule.alpha
        self.exps = exps = empty_like(logits, picked.dtype)
        if targets.spread is not None and rule.alpha == 0:
            self.spread_logits = view(weighted_logits(logits, targets.spread, dim, exps))
        sums = try_exponentiate(exps, logits, picked, dim, temperature) if logits.is_cpu else None
        if sums is not None:
            self.log_sums, self.scores = batch.xp.log(view(sums)), rule.scores(view(picked))
        else:
            sums, maxima = exponentiate(exps, logits, targets.mass, dim, temperature)
            self.log_sums = batch.xp.log(view(sums)) + rule.scores(view(maxima))
            self.scores = rule.finite_scores(batch, view(picked))
        self.sums = view(sums)

    def attract(self, normalizers: Array) -> tuple[Array, Array]:
        rule, view, (classes, weights, mass, _, spread) = self.rule, self.view, self.targets
        values = pull = 0
        if classes is not None:
            own = None if weights is None else view(weights)
            values, pull = rule.exponential(self.batch, normalizers - self.scores, own)
            self.own_slopes = pull
        if spread is None or mass is None:
            return values, pull
        rest = mass if weights is None else mass - weights
        if rule.alpha == 0:
            self.spread_slopes = spread, self.batch.xp.ones_like(self.log_sums)
            return values + normalizers * view(rest) - self.spread_logits, view(mass)
        normalizers = self.tensor(normalizers + self.batch.xp.zeros_like(self.log_sums))
        slopes = empty_like(self.logits, self.exps.dtype)
        more, more_pull, factors = attract_softly(
            self.logits, spread, rest, rule, normalizers, slopes
        )
        self.spread_slopes = slopes, view(factors)
        return values + view(more), pull + view(more_pull)


@np.errstate(all="ignore")  # like torch, pass NaN on silently
def evaluate(logits: Tensor, targets: Targets, rule: Rule) -> tuple[Tensor, Gradient]:
    dim, dtype, classes, mass = rule.dim, working_dtype(logits), targets.classes, targets.mass
    rows = logits.numel() // logits.shape[dim]
    if logits.is_cpu and rows <= _NUMPY_ROWS:
        batch = Batch(np, rows, None if mass is None else mass.numpy(), on_host=True)
    else:
        batch = Batch(torch, rows, mass, logits.is_cpu)
    _, tensor = _conversions(batch)

    # Without a class of its own, any will do to judge a row's need for a shift.
    picked = (logits.narrow(dim, 0, 1) if classes is None else pick(logits, dim, classes)).to(dtype)
    terms = [_Term(logits, picked, targets, each, batch) for each in rule.terms()]
    values, factors = rule.rows(batch, terms, lambda: targets.class_totals(rule, batch.on_host))
    pieces, pulls = [], []
    for term, (push, pull) in zip(terms, factors, strict=True):
        pieces.append((term.exps, tensor(push / term.sums)))
        if targets.spread is not None:
            slopes, factor = term.spread_slopes
            pieces.append((slopes, tensor(factor * -pull)))
        if classes is not None:
            pulls.append(term.own_slopes * pull if terms[1:] else term.own_slopes)
    scale = rule.scale(targets.divisor(batch))
    own_pull = tensor(sum(pulls[1:], pulls[0])) if pulls else None
    gradient = Gradient([each[0] for each in pieces], [each[1] for each in pieces], own_pull, scale)
    return tensor(rule.reduce(values, scale)).to(dtype), gradient


class EagerLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Targets, rule: Rule) -> Tensor:
        loss, gradient = evaluate(logits, targets, rule)
        ctx.save_for_backward(logits, *targets, *gradient.tensors)
        ctx.rule, ctx.by_row, ctx.overwritten = rule, gradient[1:], False
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (logits, *saved), rule, count = ctx.saved_tensors, ctx.rule, len(Targets._fields)
        targets = Targets(*saved[:count])
        if ctx.overwritten or needs_tracing(upstream):
            loss = traced_loss if needs_tracing(upstream) else EagerLoss.apply
            return fresh_gradient(loss, logits, upstream, targets, rule), None, None
        ctx.overwritten, gradient = True, Gradient(saved[count:], *ctx.by_row)
        return gradient.assemble(targets.classes, rule.dim, rule.by_row(upstream)), None, None


def _conversions(batch: Batch) -> tuple[Callable[[Tensor], Array], Callable[[Array], Tensor]]:
    """From a tensor to the batch's kind of array, and back."""
    if batch.xp is np:
        return Tensor.numpy, lambda array: torch.from_numpy(np.asarray(array))
    return identity, identity
