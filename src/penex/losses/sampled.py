"""The loss of a linear head, with the penalty estimated from a sample of the classes.

`sum_j exp(f_j)` is linear in its terms, so importance sampling estimates it without bias. The
sample, reweighted, is a small matrix of logits, to which the dense loss applies as it stands.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from penex.losses.eager import EagerLoss, can_run_eagerly
from penex.losses.proposal import Proposal
from penex.losses.rule import Rule
from penex.losses.targets import Targets, pick, working_dtype
from penex.losses.traced import traced_loss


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
    if targets.classes is None:
        raise ValueError(
            "num_samples needs one class a row: probabilities and label_smoothing put weight on "
            "every class, so leave them out or use the exact loss"
        )
    if targets.mass is not None:
        hidden = hidden.where(targets.mass != 0, 0)  # padding may hold NaN
    drawn, rates = proposal.draw(weight.device)
    corrections = -(1 + rule.alpha) * rates.log()
    logits = sampled_logits(hidden, weight, bias, targets.classes, drawn, corrections, sparse)

    targets = targets._replace(classes=torch.zeros_like(targets.classes))
    # A sample that misses a row's likeliest classes understates its offset. The errors span about
    # `log(classes / samples)`, so their deviation is at most half of that.
    rule = rule._replace(tolerance=1 + math.log(proposal.classes / proposal.num_samples) / 2)
    eager = can_run_eagerly(logits, *targets)
    return EagerLoss.apply(logits, targets, rule) if eager else traced_loss(logits, targets, rule)


def sampled_logits(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    own: Tensor,
    drawn: Tensor,
    corrections: Tensor,
    sparse: bool,
) -> Tensor:
    """Each row's logit for its `own` class (rows, 1), then the `drawn` ones plus `corrections`.

    A row's own class is often its largest term, so it is counted exactly, and masked where drawn.
    """
    rows, used = len(own), torch.cat([own[:, 0], drawn])
    pick(weight.detach()[:, 0], 0, used)  # for its error message
    own_weight, drawn_weight = F.embedding(used, weight, sparse=sparse).split([rows, len(drawn)])
    dtype = working_dtype(hidden)
    first = (hidden.to(dtype) * own_weight).sum(1, keepdim=True)
    if bias is not None:
        biases = bias.gather(0, used, sparse_grad=sparse)
        first, corrections = first + biases[:rows, None], corrections + biases[rows:]
    others = F.linear(hidden, drawn_weight).to(dtype) + corrections
    return torch.cat([first, others.masked_fill_(own == drawn, -math.inf)], 1)
