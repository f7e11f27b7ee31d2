"""What `normalizer="auto"` makes of a batch: weights for the loss's parts, without gradients.

benchmarks/safety has the jobs that settled these constants.
"""

from penex.loss.batch import Array, Batch

# The penalty fades below this mean cross-entropy, and a negative alpha below the next.
EASY_LOSS = 0.15
_NOISY_LOSS = 0.25
_WORST_LOSS = 100.0  # a masked target's huge loss would drown the others' in rounding
# The weight of cross-entropy beside a negative alpha's term, so that every row is learned.
_FLOOR = 0.1
# A temperature below 1 sharpens the loss, so SGD needs smaller steps: by this factor at most.
_LEAST_SCALE = 0.8


def agreement(batch: Batch, offsets: Array, limit: float) -> Array:
    """From 1 to 0 as the offsets' standard deviation rises from half of `limit` to all of it.

    A pretrained head's offsets scatter, and so do those of a run that is becoming unstable.
    """
    deviation = batch.detach(batch.mean(offsets * offsets)) ** 0.5
    return batch.saturate(2 - deviation * (2 / limit))


def hardness(batch: Batch, cross_entropies: Array) -> Array:
    """From 1 to 0 as rows become easy. Unlike cross-entropy, the penalty would not shrink."""
    return batch.detach(batch.saturate(batch.sum(cross_entropies) / (batch.total * EASY_LOSS)))


def balance(batch: Batch, class_totals: Array, classes: int) -> Array:
    """From 1 to 0 as one class takes over, and 0 for a contrastive or a dense batch.

    The penalty is 0 at the optimum, so its weight may depend on the labels without a bias.
    """
    commonest = batch.max(class_totals)
    share = commonest / batch.total
    # The penalty on a background class's many rows would swamp the others.
    evenness = batch.saturate(2 - 2 * share) ** 2
    # Many rows with no class twice are similarities, whose offsets are not free.
    repeats = commonest > 1.5 * (1 if batch.mass is None else batch.max(batch.mass))
    by_chance = share > (8 * classes) ** -0.5
    return batch.detach(evenness * (repeats | by_chance) * has_few_rows(batch, classes))


def has_few_rows(batch: Batch, classes: int) -> Array:
    return batch.count() <= most_rows(classes)


def most_rows(classes: int) -> int:
    """The largest batch that gets the penalty.

    A larger one is dense: its rows are pixels or tokens, which are not memorised one by one.
    """
    return 1024 + 64 * classes


def noisiness(batch: Batch, cross_entropies: Array) -> Array:
    """For each row, from 1 to 0 as the other rows become easy.

    A hard row among easy ones is more often rare than mislabelled. A row's own label must not
    choose its weights, which would bias the minimiser.
    """
    mass = 1 if batch.mass is None else batch.mass
    if batch.on_host and batch.mass is None and (worst := batch.max(cross_entropies)) < _WORST_LOSS:
        losses, total = cross_entropies, batch.sum(cross_entropies)
        if total - worst >= _NOISY_LOSS * batch.total:
            return 1.0
    else:
        losses = batch.detach(cross_entropies.clip(max=_WORST_LOSS * mass))
        total = batch.sum(losses)
    prior = 1e-4 * batch.total  # for a row that is alone
    others = (total + prior * _NOISY_LOSS - losses) / ((batch.total - mass + prior) * _NOISY_LOSS)
    return batch.detach(others.clip(0, 1) ** 2)


def mixture(alpha: float, share: Array, expected: Array) -> tuple[Array, Array]:
    """The weights of cross-entropy and of alpha's term, for a gradient of the usual size.

    Alpha applies by `share`, and gives a row the weight `expected` on average.
    """
    # A positive alpha's weights have heavy tails, so its term gets half the gradient at most.
    floor = _FLOOR if alpha < 0 else max(1, alpha) * expected
    unit = min(max(1 + alpha, _LEAST_SCALE), 1) / (floor + share * expected)
    return floor * unit, share * unit
