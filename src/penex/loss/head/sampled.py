"""The loss of a linear head, with the penalty estimated from a sample of the classes.

`sum_j exp(f_j)` is linear in its terms, so importance sampling estimates it without bias. The
sample, reweighted, is a small matrix of logits, to which the dense loss applies as it stands.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from penex.loss.dense.eager import EagerLoss, can_run_eagerly
from penex.loss.dense.traced import loss_of_terms
from penex.loss.head.proposal import Proposal
from penex.loss.rule import Rule
from penex.loss.targets import Targets, working_dtype

# Groups of rows draw their own samples, which takes no more arithmetic than one sample for all and
# spreads the penalty over more classes. There are enough groups to fetch this many classes a row.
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
    own = targets.classes
    temperatures = [1 + term.alpha for term in rule.terms()]
    by_term = sampled_logits(hidden, weight, bias, own, proposal, temperatures, sparse)

    ranks = torch.searchsorted(own.flatten().sort().values, own.flatten())
    targets = targets._replace(classes=torch.zeros_like(own), ranks=ranks)
    # A sample that misses a row's likeliest classes understates its offset. The errors span about
    # `log(classes / samples)`, so their deviation is at most half of that.
    rule = rule._replace(tolerance=1 + math.log(proposal.classes / proposal.num_samples) / 2)
    if len(by_term) == 1 and can_run_eagerly(by_term[0], *targets):
        return EagerLoss.apply(by_term[0], targets, rule)
    return loss_of_terms(by_term, targets, rule)


def sampled_logits(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    own: Tensor,
    proposal: Proposal,
    temperatures: Sequence[float],
    sparse: bool,
) -> list[Tensor]:
    """Each row's logit for its `own` class (rows, 1), then reweighted logits for drawn classes.

    At each temperature, a row's sum of `exp(logits / temperature)` estimates that over all classes.
    Its own class is often the largest, so it is counted exactly, and masked where it is also drawn.
    """
    rows, dtype = len(own), working_dtype(hidden)
    groups = min(rows, math.ceil(rows * _DRAWS_PER_ROW / proposal.num_samples))
    drawn, rates = proposal.draw(groups, weight.device)
    used, parts = torch.cat([own.flatten(), drawn.flatten()]), [rows, drawn.numel()]

    # Only `embedding` has a sparse gradient, but its dense one is the slower.
    fetched = F.embedding(used, weight, sparse=True) if sparse else weight.index_select(0, used)
    own_weight, drawn_weight = fetched.split(parts)
    first = (hidden.to(dtype) * own_weight).sum(1, keepdim=True)
    log_rates = rates.to(dtype).log()
    shifts = -temperatures[0] * log_rates
    if bias is not None:
        own_bias, drawn_bias = bias.gather(0, used, sparse_grad=sparse).split(parts)
        first, shifts = first + own_bias[:, None], shifts + drawn_bias.view_as(drawn)

    if spare := -rows % groups:
        hidden, own = (F.pad(each, (0, 0, 0, spare)) for each in (hidden, own))
    products = hidden.unflatten(0, (groups, -1)) @ drawn_weight.unflatten(0, drawn.shape).mT
    others = products.to(dtype).add_(shifts[:, None])
    # Unseen by autograd, which would mask again a gradient that is 0 there already.
    others.detach().masked_fill_(own.view(groups, -1, 1) == drawn[:, None], -math.inf)
    by_temperature = [others] + [
        others + (temperatures[0] - each) * log_rates[:, None] for each in temperatures[1:]
    ]
    flat = (each.flatten(0, 1) for each in by_temperature)
    return [torch.cat([first, each[:rows] if spare else each], 1) for each in flat]
