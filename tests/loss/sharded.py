"""The JAX loss on four devices, in a process of its own: their number is fixed at start-up."""

import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from loss import oracle

from penex.jax import penex_loss

rng = np.random.default_rng(0)
LOGITS, LABELS = rng.normal(size=(16, 6)).astype(np.float32), rng.integers(6, size=16)
LABELS[:5] = -100  # the whole of the first shard, and more


def total(logits, labels):
    return penex_loss(logits, labels, where=labels >= 0).sum()


def check(loss, mesh, spec, *expected):
    logits = jax.device_put(LOGITS, NamedSharding(mesh, spec))
    labels = jax.device_put(LABELS, NamedSharding(mesh, P(spec[0])))
    with jax.set_mesh(mesh):
        value, gradient = jax.jit(jax.value_and_grad(loss))(logits, labels)
    np.testing.assert_allclose(value, sum(part[0] for part in expected), rtol=2e-6)
    np.testing.assert_allclose(gradient, np.vstack([part[1] for part in expected]), atol=1e-6)
    assert gradient.sharding.is_equivalent_to(logits.sharding, 2)


def all_devices_share_one_normalizer_under_jit():
    whole = oracle.evaluate(LOGITS, LABELS, reduction="sum")
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((2, 2), ("rows", "classes"), (kind, kind))
        check(total, mesh, P("rows", "classes"), whole)


def each_device_has_its_own_under_shard_map():
    mesh = jax.make_mesh((4,), ("rows",))
    local = jax.shard_map(
        lambda *shard: jax.lax.psum(total(*shard), "rows"),
        mesh=mesh,
        in_specs=P("rows"),
        out_specs=P(),
    )
    shards = zip(np.split(LOGITS, 4), np.split(LABELS, 4), strict=True)
    check(local, mesh, P("rows"), *(oracle.evaluate(*shard, reduction="sum") for shard in shards))


if __name__ == "__main__":
    all_devices_share_one_normalizer_under_jit()
    each_device_has_its_own_under_shard_map()
    assert "torch" not in sys.modules
