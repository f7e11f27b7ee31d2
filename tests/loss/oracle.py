"""The loss and its gradient in float64 NumPy, straight from the formula and without the package."""

import numpy as np

SCALE = 0.7
MAX_SPREAD = 1.0


def tail_start(alpha, classes):
    return abs(alpha) * np.log(classes) + max(1, 7 * alpha / (1 + alpha))


def evaluate(
    logits,
    target,
    upstream=1.0,
    *,
    weight=None,
    alpha=0.1,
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
        values[live], gradient[live] = _rows(logits[live] / (1 + alpha), q[live], alpha, normalizer)
    scale = SCALE / (count or 1) if reduction == "mean" else SCALE
    values *= scale * (1 + alpha)
    gradient *= scale * np.asarray(upstream)[..., None]
    return (values if reduction == "none" else values.sum()), np.moveaxis(gradient, -1, dim)


def _rows(f, q, alpha, normalizer):
    """Each row's value, and its gradient in `f` with what the rows share held constant."""
    mass = q.sum(1)
    log_sums = np.logaddexp.reduce(f, axis=1)
    if normalizer == "auto":
        spread = (1 + alpha) * np.sqrt(np.cov(log_sums, aweights=mass, ddof=0))
        normalizer = "batch" if spread < MAX_SPREAD else "row"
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
    return values, penalty_weight[:, None] * np.exp(f - c[:, None]) - pulls


def _exponential(gaps, alpha, classes):
    if alpha == 0:
        return gaps, np.ones_like(gaps)
    exponents = np.minimum(alpha * gaps, tail_start(alpha, classes))
    slopes = np.exp(exponents)
    return (np.expm1(exponents) + slopes * (alpha * gaps - exponents)) / alpha, slopes
