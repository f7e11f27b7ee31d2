"""The loss for JAX, in Optax's conventions. Importing it does not import torch."""

import math

try:
    from numpy.lib.array_utils import normalize_axis_tuple
except ImportError:  # NumPy 1
    from numpy.core.numeric import normalize_axis_tuple  # type: ignore

from penex.errors import needs_extra

with needs_extra("jax", "penex.jax"):
    import jax
    import jax.numpy as jnp
    from jax.typing import ArrayLike

from penex.loss.batch import Batch
from penex.loss.rule import Normalizer, Rule, check_options


def penex_loss(
    logits: ArrayLike,
    labels: ArrayLike,
    axis: int | tuple[int, ...] = -1,
    where: ArrayLike | None = None,
    *,
    alpha: float = 0.0,
    strength: float = 1.0,
    normalizer: Normalizer = "auto",
) -> jax.Array:
    """The PENEX loss, in place of Optax's softmax cross-entropies.

    Its mean has the value and the gradient of `penex.penex_loss`. The examples of one call share
    a normaliser, so pass the whole batch: `vmap` over single examples leaves nothing to share.
    An example's value sends gradient to its own logits alone.

    Args:
        logits: Scores whose softmax is the probability.
        labels: Class indices, shaped like `logits` without `axis`, or probabilities, shaped like
            `logits`. An index out of range gives NaN.
        axis: The class axis, or several that count as one, flattened.
        where: The examples, or the entries of `logits`, to include. Leave padding out here: masked
            afterwards, it would still enter the normaliser.
        alpha: Any number above -1; static under `jit`.
        strength: The weight of the penalty; static under `jit`.
        normalizer: As in `penex.penex_loss`; static under `jit`.

    Returns:
        One value for each example, 0 where it is left out, in float32 unless `logits` is float64.

    Example:
        >>> logits = jnp.array([[2.0, 0.0, -1.0], [0.0, 1.0, 0.5]])
        >>> print(f"{penex_loss(logits, jnp.array([0, 1])).mean():.4f}")
        0.4547
    """
    check_options(alpha, normalizer, strength=strength)
    logits, labels, where = _classes_last(jnp.asarray(logits), jnp.asarray(labels), axis, where)
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    if logits.size == 0:
        return logits.sum(-1)
    rule = Rule.of(alpha, strength, normalizer, logits.shape[-1], -1, "none")

    soft = jnp.issubdtype(labels.dtype, jnp.floating)
    labels = labels.astype(logits.dtype if soft else int)
    if where is not None:
        logits = jnp.where(where, logits, -jnp.inf)
        where = where if soft else where.any(-1, keepdims=True)
        labels = jnp.where(where, labels, 0)
    weights = labels if soft else where
    mass = None if weights is None else weights.sum(-1, dtype=logits.dtype)
    if mass is not None:
        logits = jnp.where(mass[..., None] != 0, logits, 0)

    batch = Batch(jnp, logits.size // rule.classes, mass, False, jax.lax.stop_gradient)
    terms = [_Term(logits, labels, each, batch) for each in rule.terms()]
    values, _ = rule.rows(batch, terms, lambda: _class_totals(logits, labels, mass))
    return values


class _Term:
    """Its rows have no class axis, not even of size 1: XLA vectorises only the last."""

    def __init__(self, logits: jax.Array, labels: jax.Array, rule: Rule, batch: Batch) -> None:
        self.logits, self.labels, self.rule, self.batch = logits, labels, rule, batch
        self.log_sums = _log_sums(logits, 1 / (1 + rule.alpha))

    def attract(self, normalizers: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits, labels, rule, batch = self.logits, self.labels, self.rule, self.batch
        if jnp.issubdtype(labels.dtype, jnp.floating):
            gaps = jnp.expand_dims(normalizers, -1) - rule.finite_scores(batch, logits)
            values, pulls = rule.exponential(batch, gaps, labels)
            return values.sum(-1), pulls.sum(-1)
        valid = (labels[..., 0] >= 0) & (labels[..., 0] < rule.classes)
        scores = rule.finite_scores(batch, _pick(logits, labels)) * jnp.where(valid, 1, jnp.nan)
        return rule.exponential(batch, normalizers - scores, batch.mass)


def _class_totals(logits: jax.Array, labels: jax.Array, mass: jax.Array | None) -> jax.Array:
    if not jnp.issubdtype(labels.dtype, jnp.floating):
        weights = jnp.ones_like(labels[..., 0], logits.dtype) if mass is None else mass
        if not any(jax.typeof(labels).sharding.spec):
            return jnp.bincount(labels.ravel(), weights.ravel(), length=logits.shape[-1])
        # A scatter cannot cross an explicitly sharded axis.
        labels = jax.nn.one_hot(labels[..., 0], logits.shape[-1]) * weights[..., None]
    return labels.sum(tuple(range(labels.ndim - 1)))


def _log_sums(logits: jax.Array, factor: float) -> jax.Array:
    """`logsumexp(factor * logits)`, without a buffer for the product."""
    maxima = jax.lax.stop_gradient(logits).max(-1)
    return jnp.log(jnp.exp((logits - maxima[..., None]) * factor).sum(-1)) + maxima * factor


def _pick(logits: jax.Array, labels: jax.Array) -> jax.Array:
    if jax.typeof(logits).sharding.spec[-1] is None:
        return jnp.take_along_axis(logits, labels, -1, mode="clip")[..., 0]
    # A gather cannot cross an explicitly sharded axis.
    return jnp.where(jax.nn.one_hot(labels[..., 0], logits.shape[-1], dtype=bool), logits, 0).sum(
        -1
    )


def _classes_last(
    logits: jax.Array, labels: jax.Array, axis: int | tuple[int, ...], where: ArrayLike | None
) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    """The arrays with one class axis, last. It has size 1 in those with one value an example."""
    if not jnp.issubdtype(logits.dtype, jnp.floating):
        raise TypeError(f"logits must be floating-point, not {logits.dtype}; they come first")
    axes = normalize_axis_tuple(axis, logits.ndim)
    if logits.size > 1 and all(logits.shape[each] == 1 for each in axes):
        raise ValueError(
            f"logits of shape {logits.shape} have only one class: for one logit z, "
            "use optax.sigmoid_binary_cross_entropy, or give the model two outputs"
        )
    rows = tuple(size for index, size in enumerate(logits.shape) if index not in axes)
    if labels.shape != (logits.shape if jnp.issubdtype(labels.dtype, jnp.floating) else rows):
        raise ValueError(
            f"logits of shape {logits.shape} with classes on axis={axis} need integer labels of "
            f"shape {rows} or floating-point probabilities of shape {logits.shape}, "
            f"not {labels.dtype} of shape {labels.shape}"
        )
    if where is not None and jnp.ndim(where) < logits.ndim and jnp.shape(where) != rows:
        raise ValueError(f"where needs shape {rows} or {logits.shape}, not {jnp.shape(where)}")

    def arrange(array: jax.Array) -> jax.Array:
        if array.ndim < logits.ndim:
            return array[..., None]
        array = jnp.moveaxis(jnp.broadcast_to(array, logits.shape), axes, range(-len(axes), 0))
        return array.reshape(*rows, math.prod(array.shape[len(rows) :]))

    mask = None if where is None else arrange(jnp.asarray(where, bool))
    return arrange(logits), arrange(labels), mask
