"""The JAX loss beside Optax's cross-entropy under jit: alone, and in a Flax training step.

python benchmarks/jax_speed.py
"""

import functools

import jax
import optax
from flax import linen as nn
from loss_speed import median_seconds

from penex.jax import penex_loss

SHAPES = [(64, 10), (256, 100), (1024, 1000), (65536, 20), (2048, 32000)]
KEY = jax.random.key(0)


class ConvNet(nn.Module):
    """The network of the paper's image experiments, without its dropout."""

    @nn.compact
    def __call__(self, x):
        for channels in (32, 64, 128):
            x = nn.max_pool(nn.relu(nn.Conv(channels, (3, 3))(x)), (2, 2), (2, 2))
        return nn.Dense(100)(nn.relu(nn.Dense(256)(x.reshape(len(x), -1))))


class LanguageModel(nn.Module):
    """Two transformer blocks under a large head, so that the loss is much of the work."""

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(8000, 256)(tokens)
        for _ in range(2):
            x += nn.MultiHeadAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
            x += nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x))))
        return nn.Dense(8000)(nn.LayerNorm()(x))


def report(title, step, peer, *arguments, seconds=1.0):
    """Time `step(loss, *arguments)`. Peak memory is XLA's plan: temporaries and outputs."""
    compiled = {
        name: jax.jit(functools.partial(step, loss)).lower(*arguments).compile()
        for name, loss in {"penex": penex_loss, "optax": peer}.items()
    }
    runs = {name: lambda f=f: jax.block_until_ready(f(*arguments)) for name, f in compiled.items()}
    spent = median_seconds(runs, seconds)
    print(title)
    for name, function in compiled.items():
        plan = function.memory_analysis()
        megabytes = (plan.temp_size_in_bytes + plan.output_size_in_bytes) / 2**20
        ratio = spent[name] / spent["penex"]
        print(f"  {name:8}{spent[name] * 1e3:10.3f} ms {ratio:6.2f}x {megabytes:7.1f} MB")


def loss_alone(loss, logits, labels):
    return jax.value_and_grad(lambda z: loss(z, labels).mean())(logits)


def training_step(model, inputs, labels):
    optimizer = optax.adam(1e-3)

    def step(loss, weights, state, inputs, labels):
        objective = jax.value_and_grad(lambda w: loss(model.apply(w, inputs), labels).mean())
        value, gradients = objective(weights)
        updates, state = optimizer.update(gradients, state)
        return value, optax.apply_updates(weights, updates), state

    weights = jax.jit(model.init)(KEY, inputs)
    arguments = weights, optimizer.init(weights), inputs, labels
    peer = optax.softmax_cross_entropy_with_integer_labels
    report(f"training step, {type(model).__name__}", step, peer, *arguments, seconds=4.0)


if __name__ == "__main__":
    print(f"jax {jax.__version__} on {jax.default_backend()}; ratios are to penex")
    for shape in SHAPES:
        logits, labels = (
            jax.random.normal(KEY, shape),
            jax.random.randint(KEY, shape[:1], 0, shape[1]),
        )
        report(shape, loss_alone, optax.softmax_cross_entropy_with_integer_labels, logits, labels)
    logits = jax.random.normal(KEY, (1024, 1000))
    soft = jax.nn.softmax(logits[::-1])
    report(f"{logits.shape}, soft labels", loss_alone, optax.softmax_cross_entropy, logits, soft)

    images, tokens = (
        jax.random.normal(KEY, (64, 32, 32, 3)),
        jax.random.randint(KEY, (8, 65), 0, 8000),
    )
    training_step(ConvNet(), images, jax.random.randint(KEY, (64,), 0, 100))
    training_step(LanguageModel(), tokens[:, :-1], tokens[:, 1:])
