"""Real Keras: on torch in this process, and on JAX in another, as a process has one backend."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import torch

import penex
from penex.keras import PENEXLoss

pytestmark = pytest.mark.filterwarnings(  # from within Keras
    "ignore:__array__ implementation", "ignore:Explicitly requested dtype int64"
)

ON_TORCH = keras.config.backend() == "torch"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4)).astype("float32")
Y = np.arange(12) % 3
ONE_HOT = np.eye(3, dtype="float32")[Y]
COPIES = np.arange(12, dtype="float32") % 4


def network(loss=None, **dense):
    keras.utils.set_random_seed(0)
    small = keras.initializers.RandomNormal(stddev=0.3)
    layers = [keras.Input((4,)), keras.layers.Dense(3, kernel_initializer=small, **dense)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.SGD(1.0), loss or PENEXLoss())
    return model


def assert_step_descends(model, loss, x, y, **arguments):
    """One step of SGD at rate 1 subtracts the gradient of `loss`, a function of torch weights."""
    weights = [torch.tensor(each, requires_grad=True) for each in model.get_weights()]
    value = loss(*weights)
    value.backward()
    history = model.fit(x, y, batch_size=len(x), verbose=0, **arguments).history
    assert history["loss"] == [pytest.approx(value.item(), rel=1e-5)]
    for after, before in zip(model.get_weights(), weights, strict=True):
        np.testing.assert_allclose(after, (before - before.grad).detach(), atol=2e-6)


def repeated(copies, **options):
    """The loss of each row repeated `copies` times, over the number of rows, as Keras divides."""
    x, y = (torch.tensor(each.repeat(copies.astype(int), 0)) for each in (X, Y))
    return lambda w, b: penex.penex_loss(x @ w + b, y, reduction="sum", **options) / len(X)


@pytest.mark.parametrize("y", [Y, Y[:, None].astype(float), ONE_HOT], ids=["flat", "column", "hot"])
def test_every_form_of_label(y):
    assert_step_descends(network(), repeated(np.ones(12)), X, y)


@pytest.mark.parametrize("y", [Y, ONE_HOT], ids=["sparse", "one-hot"])
def test_options_and_sample_weights(y):
    options = {"alpha": -0.3, "strength": 1.5, "label_smoothing": 0.1}
    model = network(loss=PENEXLoss(**options))
    assert_step_descends(model, repeated(COPIES, **options), X, y, sample_weight=COPIES)


def test_class_weights():
    loss = repeated(np.array([1, 2, 5])[Y])
    assert_step_descends(network(), loss, X, Y, class_weight={0: 1, 1: 2, 2: 5})


@pytest.mark.parametrize("masks", [True, False], ids=["mask", "ignore_class"])
def test_padding_counts_for_nothing(masks):
    words = RNG.integers(1, 6, (4, 5)) * (np.arange(5) <= np.arange(1, 5)[:, None])
    tags = np.where(words > 0, words % 3, -1)
    embedding = keras.layers.Embedding(6, 3, mask_zero=masks)
    model = keras.Sequential([keras.Input((5,), dtype="int32"), embedding])
    model.set_weights([np.vstack([[50.0] * 3, X[:5, :3] / 2]).astype("float32")])
    model.compile(keras.optimizers.SGD(1.0), PENEXLoss(ignore_class=None if masks else -1))
    live = torch.tensor(words[words > 0])
    assert_step_descends(model, lambda table: penex.penex_loss(table[live], live % 3), words, tags)


@pytest.mark.parametrize("reduction", ["sum", "mean", "mean_with_sample_weight", None])
def test_reductions_divide_as_keras_does(reduction):
    logits, labels, weights = X.reshape(4, 3, 4), Y.reshape(4, 3), COPIES.reshape(4, 3)
    labels = np.where(labels == 2, 255, labels).astype("uint8")

    def ratio(kind, **options):
        reduced, total = (
            kind(reduction=each, ignore_class=255, **options)(labels, logits, weights)
            for each in (reduction, "sum")
        )
        return tuple(reduced.shape), float(keras.ops.sum(reduced) / total)

    shape, expected = ratio(keras.losses.SparseCategoricalCrossentropy, from_logits=True)
    assert ratio(PENEXLoss) == (shape, pytest.approx(expected))


def test_classes_first():
    logits, labels = X.reshape(3, 4, 4), Y.reshape(3, 4)
    expected = penex.penex_loss(torch.tensor(logits), torch.tensor(labels)).item()
    assert float(PENEXLoss(axis=1)(labels, logits)) == pytest.approx(expected, rel=1e-5)


def test_a_saved_model_keeps_its_loss(tmp_path):
    options = {"alpha": -0.3, "normalizer": 0.5, "label_smoothing": 0.1}
    model = network(loss=PENEXLoss(**options))
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_step_descends(loaded, repeated(np.ones(12), **options), X, Y)


@pytest.mark.parametrize(
    ("activation", "dtype", "rows"),
    [("softmax", "float32", 1), ("softmax", "mixed_bfloat16", 12), ("log_softmax", "float32", 12)],
)
def test_a_model_that_ends_in_a_softmax_is_refused(activation, dtype, rows):
    model = network(activation=activation, dtype=dtype)
    before = model.get_weights()
    with pytest.raises(Exception, match="ends in a softmax"):  # JAX wraps it in its own error
        model.fit(X[:rows], Y[:rows], verbose=0)
    if ON_TORCH:
        np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize(
    ("logits", "dtype"),
    [([[0.3, 0.705]], "bfloat16"), (np.log([[0.2, 0.3, 0.5]] * 12), "float32")],
    ids=["nearly probabilities by chance", "the priors of a new head"],
)
def test_logits_are_not_taken_for_a_softmax(logits, dtype):
    assert float(PENEXLoss()(Y[: len(logits)], keras.ops.cast(np.float32(logits), dtype))) > 0


@pytest.mark.parametrize(
    ("options", "labels", "logits", "message"),
    [
        ({"from_logits": False}, Y, X, "needs logits"),
        ({"alpha": -1}, Y, X, "alpha"),
        ({}, Y % 2, X[:, :1], r"Dense\(2\)"),
        ({}, ONE_HOT, X, r"4 classes .* shape \(12, 3\)"),
        ({"ignore_class": 0}, ONE_HOT, X[:, :3], "ignore_class"),
    ],
)
def test_bad_input(options, labels, logits, message):
    with pytest.raises(ValueError, match=message):
        PENEXLoss(**options)(labels, logits)


@pytest.mark.parametrize("activation", [None, "softmax"])
@pytest.mark.parametrize("y", [Y, Y[:, None], ONE_HOT], ids=["flat", "column", "hot"])
def test_the_torch_loss_is_refused_and_names_this_one(y, activation):
    model = network(loss=penex.PENEXLoss(), activation=activation)
    with pytest.raises((TypeError, ValueError, RuntimeError), match=r"penex\.keras\.PENEXLoss"):
        model.fit(X, y, verbose=0)


def test_a_label_out_of_range_is_not_skipped():
    if ON_TORCH:
        with pytest.raises(IndexError, match="target 4"):
            PENEXLoss()(Y * 2, X)
    else:
        assert np.isnan(PENEXLoss()(Y * 2, X))


def test_the_example_learns_the_true_probabilities():
    result = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "keras_example.py"))
    assert float(keras.ops.mean(abs(result["probabilities"] - result["truth"]))) < 0.03


@pytest.mark.skipif(not ON_TORCH, reason="this is that process")
def test_all_of_this_on_jax():
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", __file__]
    subprocess.run(
        command,
        env=os.environ | {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        check=True,
    )


@pytest.mark.skipif(not ON_TORCH, reason="once is enough")
def test_the_default_backend_is_refused_with_the_remedy():
    script = "import sys; sys.modules['tensorflow'] = None; import penex.keras"
    environment = os.environ | {"KERAS_BACKEND": "tensorflow"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"set the environment variable KERAS_BACKEND" in result.stderr.splitlines()[-1]
