"""The loss and its gradient in float64 NumPy, straight from the formula and without the package."""

import numpy as np

MAX_SPREAD = 1.0


def tail_start(alpha, classes):
    return abs(alpha) * np.log(classes) + max(1, 7 * alpha / (1 + alpha))


def evaluate(
    logits,
    target,
    upstream=1.0,
    *,
    weight=None,
    alpha=0.0,
    strength=1.0,
    normalizer="auto",
    ignore_index=-100,
    reduction="mean",
    label_smoothing=0.0,
    dim=1,
    sample_weight=None,
):
    """The loss, and the gradient of `sum(upstream * loss)` in the logits."""
    logits = np.moveaxis(np.asarray(logits, np.float64), dim, -1)
    rows, classes = logits.shape[:-1], logits.shape[-1]
    weight = np.ones(classes) if weight is None else weight.astype(np.float64)
    copies = np.ones(rows) if sample_weight is None else sample_weight.astype(np.float64)
    if target.dtype.kind == "f":
        q = np.moveaxis(target.astype(np.float64), dim, -1)
        count = copies.sum()
    else:
        copies = copies * (target.astype(np.int64) != ignore_index)
        q = target[..., None] == np.arange(classes)
        count = (copies * (q @ weight)).sum()
    q = ((1 - label_smoothing) * q + label_smoothing / classes) * weight * copies[..., None]

    live = q.sum(-1) > 0
    values, gradient = np.zeros(rows), np.zeros(logits.shape)
    if live.any():
        if normalizer == "auto":
            values[live], gradient[live] = _guarded(logits[live], q[live], alpha, strength)
        else:
            values[live], gradient[live] = _bare(logits[live], q[live], alpha, normalizer)
    scale = 1 / (count or 1) if reduction == "mean" else 1
    values *= scale
    gradient *= scale * np.asarray(upstream)[..., None]
    return (values if reduction == "none" else values.sum()), np.moveaxis(gradient, -1, dim)


def weights(logits, q, alpha=0.0, strength=1.0):
    """Under "auto": the weights of cross-entropy, of alpha's term and of the penalty."""
    mass, totals = q.sum(1), q.sum(0)
    spread = np.sqrt(np.cov(np.logaddexp.reduce(logits, axis=1), aweights=mass, ddof=0))
    agreement = np.clip(2 * (1 - spread * max(1, strength) / MAX_SPREAD), 0, 1)
    losses = _bare(logits, q, 0, "row")[0]
    hardness = min(1, losses.sum() / mass.sum() / 0.15)
    share = totals.max() / mass.sum()
    contrastive = totals.max() <= 1.5 * mass.max() and share**-2 >= 8 * q.shape[1]
    dense = len(q) > 1024 + 64 * q.shape[1]
    fade = agreement * hardness * min(1, 2 * (1 - share)) ** 2 * (not contrastive and not dense)
    if abs(alpha) < 1e-20:
        return 1, 0, strength * fade

    # The mean of s_y^-alpha, for y drawn from the prediction.
    log_p, log_s = _log_softmax(logits), _log_softmax(logits / (1 + alpha))
    exponents = log_p - alpha * np.where(np.isfinite(log_s), log_s, 0)
    expected = np.average(np.exp(exponents).sum(1), weights=mass)
    losses, prior = np.minimum(losses, 100 * mass), 1e-4 * mass.sum()
    noisiness = (4 * (losses.sum() - losses) + prior) / (mass.sum() - mass + prior)
    part = agreement if alpha > 0 else np.minimum(noisiness, 1) ** 2
    floor = max(1, alpha) * expected if alpha > 0 else 0.1
    unit = np.clip(1 + alpha, 0.8, 1) / (floor + part * expected)
    return floor * unit, part * unit, strength * fade


def _log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _guarded(logits, q, alpha, strength):
    *mixture, penalty = weights(logits, q, alpha, strength)
    floor = max(1, alpha) if alpha > 0 else 0.1
    fixed = np.array([floor, 1]) * np.clip(1 + alpha, 0.8, 1) / (floor + 1)
    plain, shared = _bare(logits, q, 0, "row"), _bare(logits, q, 0, "batch")
    tempered = _bare(logits, q, alpha, "row")
    mixture = [np.reshape(each, (-1, 1)) for each in mixture]
    # At alpha 0, the penalty is what sharing the normaliser adds to cross-entropy.
    return [
        first * plain[n] + second * tempered[n] + penalty * (shared[n] - plain[n])
        for n, (first, second) in enumerate([fixed, mixture])
    ]


def _bare(logits, q, alpha, normalizer):
    """Each row's value, and its gradient with what the rows share held constant."""
    f, mass = logits / (1 + alpha), q.sum(1)
    log_sums = np.logaddexp.reduce(f, axis=1)
    if normalizer == "batch":
        c = np.full_like(log_sums, np.logaddexp.reduce(log_sums + np.log(mass / mass.sum())))
    else:
        c = log_sums if normalizer == "row" else np.full_like(log_sums, normalizer)

    terms, slopes = _exponential(np.where(q > 0, c[:, None] - f, 0), alpha, f.shape[1])
    pulls = q * slopes
    if normalizer == "batch":
        penalty_weight = mass * pulls.sum() / mass.sum()
    else:
        penalty_weight = pulls.sum(1) if normalizer == "row" else mass
    values = (q * terms).sum(1) + penalty_weight * np.expm1(log_sums - c)
    return (1 + alpha) * values, penalty_weight[:, None] * np.exp(f - c[:, None]) - pulls


def _exponential(gaps, alpha, classes):
    if alpha == 0:
        return gaps, np.ones_like(gaps)
    exponents = np.minimum(alpha * gaps, tail_start(alpha, classes))
    slopes = np.exp(exponents)
    return (np.expm1(exponents) + slopes * (alpha * gaps - exponents)) / alpha, slopes
