"""The loss of a linear head, from a sample of the classes.

Each row's own class and the sample make a small matrix of logits, corrected for how often each
class is drawn. The dense loss applies to that as it stands.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from penex.loss.dense.eager import EagerLoss, can_run_eagerly
from penex.loss.dense.traced import traced_loss
from penex.loss.head.proposal import Proposal
from penex.loss.rule import Rule
from penex.loss.targets import Targets, working_dtype

# Groups of rows draw their own samples, which takes no more arithmetic than one sample for all and
# reaches more classes. There are enough groups to fetch this many classes a row.
_DRAWS_PER_ROW = 2


def sampled_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Targets,
    rule: Rule,
    proposal: Proposal,
    sparse: bool = False,
) -> Tensor:
    """The loss of `F.linear(hidden, weight, bias)`, for `hidden` of shape (rows, width)."""
    assert targets.classes is not None
    if targets.mass is not None:
        hidden = hidden.where(targets.mass != 0, 0)  # padding may hold NaN
    own, is_auto = targets.classes, rule.normalizer == "auto"
    temperature = 1 if is_auto else 1 + rule.alpha
    logits = sampled_logits(hidden, weight, bias, own, proposal, temperature, sparse)
    if is_auto:
        # As in sampled softmax, a row has to tell its class from the sample, so it is corrected
        # like the rest. A penalty would fit the noise in the offsets that a sample gives.
        logits.detach()[:, :1] -= proposal.rates(own).log()
        rule = rule._replace(strength=0.0)
    targets = targets._replace(classes=torch.zeros_like(own))
    evaluate = EagerLoss.apply if can_run_eagerly(logits, *targets) else traced_loss
    return evaluate(logits, targets, rule)


def sampled_logits(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    own: Tensor,
    proposal: Proposal,
    temperature: float,
    sparse: bool,
) -> Tensor:
    """Each row's logit for its `own` class (rows, 1), then reweighted logits for drawn classes.

    A row's sum of `exp(logits / temperature)` estimates that over all classes, without bias. Its
    own class is often the largest, so it is counted exactly, and masked where it is also drawn.
    """
    rows, dtype = len(own), working_dtype(hidden)
    groups = min(rows, math.ceil(rows * _DRAWS_PER_ROW / proposal.num_samples))
    drawn = proposal.draw(groups, weight.device)
    used, parts = torch.cat([own.flatten(), drawn.flatten()]), [rows, drawn.numel()]

    # Only `embedding` has a sparse gradient, but its dense one is the slower.
    fetched = F.embedding(used, weight, sparse=True) if sparse else weight.index_select(0, used)
    own_weight, drawn_weight = fetched.split(parts)
    first = (hidden.to(dtype) * own_weight).sum(1, keepdim=True)
    shifts = -temperature * proposal.rates(drawn).to(dtype).log()
    if bias is not None:
        own_bias, drawn_bias = bias.gather(0, used, sparse_grad=sparse).split(parts)
        first, shifts = first + own_bias[:, None], shifts + drawn_bias.view_as(drawn)

    if spare := -rows % groups:
        hidden, own = (F.pad(each, (0, 0, 0, spare)) for each in (hidden, own))
    products = hidden.unflatten(0, (groups, -1)) @ drawn_weight.unflatten(0, drawn.shape).mT
    others = products.to(dtype).add_(shifts[:, None])
    # Unseen by autograd, which would mask again a gradient that is 0 there already.
    others.detach().masked_fill_(own.view(groups, -1, 1) == drawn[:, None], -math.inf)
    others = others.flatten(0, 1)
    return torch.cat([first, others[:rows] if spare else others], 1)
