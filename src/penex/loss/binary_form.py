"""The binary loss and its gradient in closed form, in about half the general rule's passes.

With `T = 1 + alpha`, the less likely class has the odds `u = exp(-|z|)` under cross-entropy, and
`v = exp(-|z| / T)` under alpha's term. Everything follows from those two. Whatever the label, the
term's gradient is cross-entropy's times `(1 + v)^(alpha - 1) * (1 + u) * v / u`.
"""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from penex.loss import safeguards
from penex.loss.batch import Array, Batch
from penex.loss.rule import Rule

# Nearer to 0, `exp(x) - 1` loses too many digits; and a positive alpha needs its linear tail.
HIGHEST_ALPHA = -0.05
# Up to here NumPy's cheaper calls beat torch's faster arithmetic.
_NUMPY_ELEMENTS = 1 << 14
_LOG2E = 1 / math.log(2)


class Labels(NamedTuple):
    positive: Tensor  # the weight on the positive class
    mass: Tensor | None  # on both classes together, if not 1
    weight: Tensor | None  # in the batch's statistics, where `pos_weight` has no say


class _Parts(NamedTuple):
    """For each entry. None of them depends on the other entries."""

    cross_entropies: Array
    errors: Array  # cross-entropy's gradient
    ratios: Array  # of the term's gradient to that
    tempered: Array  # the term's value, times `alpha / T`
    expected: Array  # the weight that alpha would give it, were its label as predicted


def _parts(xp: ModuleType, alpha: float, z: Array, positive: Array, mass: Array) -> _Parts:
    """In place wherever it can be: the time goes on moving memory."""

    def exp_(values: Array, factor: float) -> Array:
        values *= factor * _LOG2E
        return xp.exp2(values, out=values)

    signs = xp.ones_like(z)
    xp.copysign(signs, z, out=signs)
    u, ratios = exp_(abs(z), -1), exp_(abs(z), alpha / (1 + alpha))
    half = 0.5 if mass is None else mass / 2
    unlikely = half - positive  # becomes the labels' weight on the less likely class
    unlikely *= signs
    unlikely += half
    cross_entropies, tempered = xp.log1p(u), abs(z)
    if mass is not None:
        cross_entropies *= mass
    tempered *= unlikely
    cross_entropies += tempered

    v = u * ratios
    lift = exp_(xp.log1p(v), alpha)  # (1 + v)^alpha
    xp.subtract(ratios, 1, out=tempered)
    tempered *= unlikely
    tempered += 1 if mass is None else mass
    tempered *= lift
    tempered -= 1 if mass is None else mass

    one_plus_u = u + 1
    u /= one_plus_u
    unlikely -= u if mass is None else u * mass
    unlikely *= signs
    v += 1
    v /= one_plus_u
    ratios *= lift
    ratios /= v
    lift *= v
    return _Parts(cross_entropies, unlikely, ratios, tempered, lift)


@np.errstate(all="ignore")
def closed_form(logits: Tensor, labels: Labels, rule: Rule) -> tuple[Tensor, Tensor]:
    """The entries' values or their sum, and each one's gradient."""
    arrays: list[Array] = [logits, *labels]
    if is_small := logits.is_cpu and 1 < logits.numel() <= _NUMPY_ELEMENTS:
        arrays = [None if each is None else each.numpy() for each in arrays]
    batch = Batch(np if is_small else torch, logits.numel(), arrays[3], logits.is_cpu)
    alpha = rule.alpha
    cross_entropies, errors, gradient, tempered, expected = _parts(batch.xp, alpha, *arrays[:3])
    share = safeguards.noisiness(batch, cross_entropies)
    first, second = safeguards.mixture(alpha, share, batch.mean(expected) + batch.empty)
    gradient *= second
    gradient += first
    gradient *= errors

    if rule.reduction != "none":
        cross_entropies, tempered = cross_entropies.sum(), tempered.sum()
    first, second = safeguards.mixture(alpha, 1.0, 1.0)
    values = cross_entropies * first + tempered * (second * (1 + alpha) / alpha)
    return torch.as_tensor(values, dtype=logits.dtype), torch.as_tensor(gradient)
