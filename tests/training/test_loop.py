import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from penex.learners.conv import Conv
from penex.learners.mlp import MLP
from penex.training import loop
from penex.training.examples import Examples, Targets
from penex.training.loop import train
from penex.training.objectives import AUTHORS, OBJECTIVES, Trial
from penex.training.optimizer import StackedAdamW

RECIPE = MLP(epochs=3, batch_size=32, widths=(16, 16))


def penex(rate, alpha=0.1):
    return Trial.penex(learning_rate=rate, alpha=alpha)


@pytest.fixture(scope="module")
def examples():
    x, y = make_classification(200, 8, n_informative=5, n_classes=3, random_state=0)
    return Examples(
        x.astype("float32"), y, Targets(3, wrong_share=0), np.arange(150), np.arange(150, 200)
    )


def test_a_stack_trains_each_member_as_if_alone(examples):
    trials = [
        Trial(key, {"learning_rate": 0.002 * (place + 1), **objective.grid[0]})
        for place, (key, objective) in enumerate(OBJECTIVES.items())
    ]
    for trial, stacked in zip(trials, train(RECIPE, examples, trials, 1), strict=True):
        (alone,) = train(RECIPE, examples, [trial], 1)
        torch.testing.assert_close(stacked.last, alone.last, atol=1e-4, rtol=0)


def test_a_diverged_member_leaves_the_others_unharmed(examples):
    sound = penex(0.01)
    wild, kept = train(RECIPE, examples, [penex(1e30), sound], 0)
    assert (wild.history.diverged_at, wild.last, wild.history.last_log_loss) == (1, None, math.inf)
    alone = train(RECIPE, examples, [sound], 0)[0]
    torch.testing.assert_close(kept.last, alone.last, atol=1e-4, rtol=0)


def test_the_kept_weights_are_those_of_the_best_epoch(examples):
    recipe = replace(RECIPE, epochs=60, dropout=0, patience=5)
    (fit,) = train(recipe, examples, [Trial("cross_entropy", {"learning_rate": 0.05})], 0)
    assert len(fit.history.log_losses) == fit.history.best_epoch + 5
    logits = recipe.predictor(fit.best)(examples.features[examples.validation], None)
    probabilities = softmax(logits.astype(float) / fit.history.temperature, 1)
    expected = log_loss(examples.labels[examples.validation], probabilities)
    assert fit.history.best_log_loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("recipe", [replace(RECIPE, dropout=0), Conv()], ids=["mlp", "conv"])
def test_the_optimizer_is_adamw_with_warm_up_and_cosine_decay(recipe):
    torch.manual_seed(0)
    ours = recipe.build(8, 3, 1).eval()
    theirs = copy.deepcopy(ours)
    x = (
        torch.randn(6, 8)
        if recipe.stacks
        else torch.randint(256, (6, 32, 32, 3), dtype=torch.uint8)
    )
    y = torch.arange(6) % 3
    optimizer = StackedAdamW(ours, [1e-3], replace(RECIPE, weight_decay=0.1), steps=40)
    peer = torch.optim.AdamW(theirs.parameters(), betas=(0.9, 0.99), weight_decay=0.1)
    for step in range(4):
        peer.param_groups[0]["lr"] = (
            1e-3 * min(1, (step + 1) / 2) * math.cos(math.pi * step / 80) ** 2
        )
        optimizer.step(F.cross_entropy(ours(x)[0], y))
        peer.zero_grad()
        F.cross_entropy(theirs(x)[0], y).backward()
        peer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(0, 100))
def test_rows_are_drawn_as_often_as_their_weights_say(weights, seed):
    weights = np.array(weights)
    rows = np.arange(len(weights))
    examples = Examples(None, rows, Targets(2, weights), rows, rows)
    drawn = examples.targets.draw(rows, np.random.default_rng(seed))
    counts = np.bincount(drawn, minlength=len(weights))
    assert np.abs(counts - weights / weights.mean()).max() < 1


def test_soft_targets_replace_the_labels_in_training_and_validation(examples):
    soft = np.tile(np.float32([0.7, 0.2, 0.1]), (200, 1))
    recipe = replace(RECIPE, epochs=15)
    (fit,) = train(recipe, replace(examples, targets=Targets(3, soft=soft)), [penex(0.02, 0)], 0)
    probabilities = softmax(recipe.predictor(fit.last)(examples.features, None), 1)
    np.testing.assert_allclose(probabilities.mean(0), soft[0], atol=0.03)
    assert fit.history.accuracies[-1] > 0.55  # against the given labels it would be a third


def test_sharing_is_sampled_over_all_steps_and_not_once_an_epoch(examples):
    (fit,) = train(
        replace(RECIPE, epochs=1, batch_size=3), examples, [penex(0.01)], 0, diagnose=True
    )
    assert 12 <= len(fit.history.shared) <= 24


@pytest.mark.parametrize(
    ("recipe", "shape", "trials"),
    [
        (Conv(epochs=4, widths=(4, 4, 4)), (32, 32, 3), [penex(0.01, 1)]),
        (
            MLP(epochs=4),
            (5,),
            [
                penex(1e30),
                Trial(AUTHORS, {"learning_rate": 1e-3, "alpha": 0.1}),
                Trial("early_learning", {"learning_rate": 1e-4}),
            ],
        ),
    ],
    ids=["conv", "stack with state"],
)
@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_fit_ends_as_if_it_had_never_stopped(
    tmp_path, monkeypatch, recipe, shape, trials, damaged
):
    random, path = np.random.default_rng(0), tmp_path / "fit.safetensors"
    features = random.integers(256, size=(60, *shape), dtype=np.uint8)
    examples = Examples(features, np.arange(60) % 3, Targets(3), np.arange(40), np.arange(40, 60))
    write, epochs = loop.write_arrays, []

    def write_then_interrupt(path, facts, arrays):
        write(path, facts, arrays)
        epochs.append(facts["epoch"])
        if epochs == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "write_arrays", write_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, examples, trials, 0, checkpoint=path)
    if damaged:
        path.write_bytes(path.read_bytes()[:-1])
    resumed = train(recipe, examples, trials, 0, checkpoint=path)
    assert epochs[2:] == ([1, 2, 3, 4] if damaged else [3, 4])
    for fit, whole in zip(resumed, train(recipe, examples, trials, 0), strict=True):
        assert fit.history == whole.history
        torch.testing.assert_close([fit.best, fit.last], [whole.best, whole.last], atol=0, rtol=0)
