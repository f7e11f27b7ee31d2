"""Train a Flax network with PENEX on three noisy spirals."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from penex.jax import penex_loss


def spirals(rngs, size):
    labels, radii = jnp.arange(size) % 3, rngs.uniform((size,), minval=0.2)
    angles = 2 * jnp.pi * labels / 3 + 4 * radii + 0.3 * rngs.normal((size,))
    return 3 * radii[:, None] * jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1), labels


@nnx.jit
def train_step(model, optimizer, points, labels):
    def loss(model):
        # In place of optax.softmax_cross_entropy_with_integer_labels.
        return penex_loss(model(points), labels).mean()

    optimizer.update(model, nnx.grad(loss)(model))


rngs = nnx.Rngs(0)
model = nnx.Sequential(nnx.Linear(2, 64, rngs=rngs), nnx.relu, nnx.Linear(64, 3, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)
points, labels = spirals(rngs, 300)
for _ in range(300):
    train_step(model, optimizer, points, labels)

points, labels = spirals(rngs, 300)
probabilities = jax.nn.softmax(model(points))
print(f"test accuracy {(probabilities.argmax(1) == labels).mean():.3f}")
