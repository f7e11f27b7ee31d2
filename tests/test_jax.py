"""The JAX loss: the suite that torch also runs, then Optax's conventions and JAX's transforms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from loss import oracle
from loss.conformance import Conformance
from loss.harness import assert_close, problem, uneven

from penex.jax import penex_loss

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # moved in 0.8

# These programs are tiny and run once or twice, so compiling them is all of the cost.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture(autouse=True)
def float64():
    with enable_x64(True):
        yield


@functools.partial(quick_jit, static_argnames=["axis", "alpha", "strength", "normalizer"])
def values_and_gradient(logits, labels, upstream=1.0, where=None, **options):
    values, pull_back = jax.vjp(lambda z: penex_loss(z, labels, where=where, **options), logits)
    return values, *pull_back(jnp.broadcast_to(upstream, values.shape).astype(values.dtype))


class TestJax(Conformance):
    @pytest.fixture
    def loss(self):
        def evaluate(logits, target, upstream=1.0, *, reduction="mean", dim=1, **options):
            live = np.ones(np.delete(logits.shape, dim), bool)
            if target.ndim < logits.ndim:
                live = target.astype(int) != -100
            share = 1 / max(int(live.sum()), 1) if reduction == "mean" else 1.0
            where = None if live.all() else live
            outputs = values_and_gradient(
                logits, target, upstream * share, where, axis=dim, **options
            )
            values, gradient = map(np.asarray, outputs)
            return (
                values if reduction == "none" else values.sum() * values.dtype.type(share)
            ), gradient

        return evaluate


def assert_matches(actual, logits, target, tolerance=1e-12, **options):
    expected = oracle.evaluate(logits, target, reduction="none", **options)
    for ours, truth in zip(actual, expected, strict=True):
        assert_close(ours, truth, tolerance)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("axis", [(0, 2), (-1, 1)])
def test_several_axes_mean_what_they_do_in_optax(axis, soft):
    logits = problem((2, 3, 4))[0]
    rows = tuple(np.delete(logits.shape, axis))
    labels = uneven(logits.shape) if soft else np.arange(5, 5 + rows[0])
    peer = optax.softmax_cross_entropy if soft else optax.softmax_cross_entropy_with_integer_labels
    values, _ = values_and_gradient(logits, labels, axis=axis, alpha=0.0, normalizer="row")
    assert_close(values, quick_jit(peer, static_argnums=2)(logits, labels, axis))


@pytest.mark.parametrize("soft", [False, True])
def test_masking_entries_equals_slicing(soft):
    logits, labels = problem(soft=soft)
    labels = labels if soft else labels % 4
    kept = logits[1:, :4].copy(), labels[1:, :4].copy() if soft else labels[1:].copy()
    where = np.ones(logits.shape, bool)
    where[0] = where[:, 4] = False
    logits[~where] = np.nan
    if soft:
        labels[~where] = np.nan
    values, gradient = map(np.asarray, values_and_gradient(logits, labels, where=where))
    assert_matches((values[1:], gradient[1:, :4]), *kept)
    assert values[0] == 0
    assert not gradient[~where].any()


def test_masking_examples_with_soft_labels():
    logits, labels = problem(soft=True)
    where = np.arange(12) % 3  # any truthy value includes an example
    actual = values_and_gradient(logits, labels, where=where)
    assert_matches(actual, logits, labels, sample_weight=where > 0)


@pytest.mark.parametrize("bad", [-1, 5, -100])
def test_labels_out_of_range_give_nan(bad):
    logits, labels = problem()
    labels[2] = bad
    values, gradient = map(np.asarray, values_and_gradient(logits, labels))
    assert np.isnan(values[2])
    assert np.isnan(gradient[2]).any()


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision(dtype):
    logits, labels = problem()
    logits[0, 0] = 12
    logits = logits.astype(dtype)
    with enable_x64(False):
        values, gradient = values_and_gradient(logits, labels)
    assert (values.dtype, gradient.dtype) == (jnp.float32, dtype)
    true_values, true_gradient = oracle.evaluate(logits, labels, reduction="none")
    assert_close(values, true_values, 3e-6)
    assert_close(np.asarray(gradient, float), true_gradient, float(jnp.finfo(dtype).eps))


def test_vmap_treats_each_batch_apart():
    logits, labels = problem((2, 12, 5), dim=2)
    logits[1] += np.arange(12)[:, None]  # only the first batch shares
    values = quick_jit(jax.vmap(penex_loss))(logits, labels)
    gradients = quick_jit(jax.vmap(jax.grad(lambda *batch: penex_loss(*batch).sum())))(
        logits, labels
    )
    for batch in range(2):
        assert_matches((values[batch], gradients[batch]), logits[batch], labels[batch])


def test_vmap_over_single_examples_leaves_nothing_to_share():
    logits, labels = problem()
    actual = quick_jit(jax.vmap(jax.value_and_grad(penex_loss)))(logits, labels)
    assert_matches(actual, logits, labels, normalizer="row")


def test_forward_mode_in_logits_and_labels():
    logits, labels = problem(soft=True)
    batch = logits / 2, labels  # the whole penalty applies, so its weight does not move
    directions = tuple(array * uneven(array.shape) for array in batch)
    _, tangents = quick_jit(functools.partial(jax.jvp, penex_loss))(batch, directions)
    above, below = (
        oracle.evaluate(*np.add(batch, np.multiply(step, directions)), reduction="sum")[0]
        for step in (1e-6, -1e-6)
    )
    assert_close(np.sum(np.asarray(tangents)), (above - below) / 2e-6, 1e-8)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"labels": np.zeros(3, int)}, ValueError, r"integer labels of shape \(2,\)"),
        ({"labels": np.zeros(2)}, ValueError, r"probabilities of shape \(2, 3\), not float64"),
        ({"logits": np.zeros((2, 3), int)}, TypeError, "logits must be floating-point"),
        ({"where": np.ones(3, bool)}, ValueError, r"where needs shape \(2,\) or \(2, 3\)"),
        ({"axis": 2}, ValueError, "axis 2 is out of bounds"),
        ({"alpha": -1}, ValueError, "alpha must be"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        penex_loss(**{"logits": np.zeros((2, 3)), "labels": np.zeros(2, int)} | arguments)
