"""The JAX loss beside Optax's cross-entropy under jit: alone, and in a Flax training step."""

import functools

import jax
import optax
from flax import linen as nn
from timing import by, median_seconds, result

from penex.jax import penex_loss

SHAPES = [(64, 10), (1024, 1000), (65536, 20), (2048, 32000), (13001, 50021)]
KEY = jax.random.key(0)
LOSSES = {"penex": penex_loss, "Optax": optax.softmax_cross_entropy_with_integer_labels}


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


def measure(step, losses, *arguments, seconds=0.5):
    """Time `step(loss, *arguments)`. Peak memory is XLA's plan: temporaries and outputs."""
    compiled = {
        name: jax.jit(functools.partial(step, loss)).lower(*arguments).compile()
        for name, loss in losses.items()
    }
    runs = {name: lambda f=f: jax.block_until_ready(f(*arguments)) for name, f in compiled.items()}
    spent, plans = median_seconds(runs, seconds), (f.memory_analysis() for f in compiled.values())
    sizes = (plan.temp_size_in_bytes + plan.output_size_in_bytes for plan in plans)
    return {name: result(spent[name], size / 2**20) for name, size in zip(runs, sizes, strict=True)}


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
    return measure(step, LOSSES, *arguments, seconds=3.0)


def cases():
    unshared = {"penex, with a fixed normaliser": functools.partial(penex_loss, normalizer=0.0)}
    for shape in SHAPES:
        logits = jax.random.normal(KEY, shape)
        labels = jax.random.randint(KEY, shape[:1], 0, shape[1])
        yield by(shape), measure(loss_alone, LOSSES | unshared, logits, labels)
    logits = jax.random.normal(KEY, (1024, 1000))
    losses, soft = LOSSES | {"Optax": optax.softmax_cross_entropy}, jax.nn.softmax(logits[::-1])
    yield f"{by(logits.shape)}, soft labels", measure(loss_alone, losses, logits, soft)

    images, labels = jax.random.normal(KEY, (64, 32, 32, 3)), jax.random.randint(KEY, (64,), 0, 100)
    yield "a step of a convolutional network", training_step(ConvNet(), images, labels)
    tokens = jax.random.randint(KEY, (8, 65), 0, 8000)
    yield (
        "a step of a language model",
        training_step(LanguageModel(), tokens[:, :-1], tokens[:, 1:]),
    )
