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

from penex.models.ensemble import restore
from penex.training import recipes
from penex.training.loop import Examples, _draw, predict, train
from penex.training.methods import METHODS, Trial
from penex.training.networks import build
from penex.training.optimizer import StackedAdamW

CPU = torch.device("cpu")
RECIPE = replace(recipes.MLP, epochs=3, batch_size=32, widths=(16, 16))


@pytest.fixture(scope="module")
def examples():
    x, y = make_classification(200, 8, n_informative=5, n_classes=3, random_state=0)
    return Examples(x.astype("float32"), y, 3, np.arange(150), np.arange(150, 200))


def test_a_stack_trains_each_member_as_if_alone(examples):
    trials = [
        Trial(key, 0.002 * (place + 1), method.usual)
        for place, (key, method) in enumerate(METHODS.items())
    ]
    for trial, stacked in zip(trials, train(RECIPE, examples, trials, 1, CPU), strict=True):
        (alone,) = train(RECIPE, examples, [trial], 1, CPU)
        torch.testing.assert_close(stacked.last, alone.last, atol=1e-4, rtol=0)


def test_a_diverged_member_leaves_the_others_unharmed(examples):
    sound = Trial.penex(0.01, 0.1)
    wild, kept = train(RECIPE, examples, [Trial.penex(1e30, 0.1), sound], 0, CPU)
    assert (wild.history.diverged_at, wild.last, wild.history.last_log_loss) == (1, None, math.inf)
    alone = train(RECIPE, examples, [sound], 0, CPU)[0]
    torch.testing.assert_close(kept.last, alone.last, atol=1e-4, rtol=0)


def test_the_kept_weights_are_those_of_the_best_epoch(examples):
    recipe = replace(RECIPE, epochs=60, dropout=0, patience=5)
    (fit,) = train(recipe, examples, [Trial("cross_entropy", 0.05)], 0, CPU)
    assert len(fit.history.log_losses) == fit.history.best_epoch + 5
    logits = predict(
        restore(recipe, 8, 3, fit.best), recipe, examples.features, examples.validation
    )
    probabilities = softmax(logits[0].astype(float) / fit.history.temperature, 1)
    expected = log_loss(examples.labels[examples.validation], probabilities)
    assert fit.history.best_log_loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "recipe", [replace(RECIPE, dropout=0), recipes.conv(100)], ids=["mlp", "conv"]
)
def test_the_optimizer_is_adamw_with_warm_up_and_cosine_decay(recipe):
    torch.manual_seed(0)
    ours = build(recipe, 8, 3).eval()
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
    drawn = _draw(np.arange(len(weights)), weights, np.random.default_rng(seed))
    counts = np.bincount(drawn, minlength=len(weights))
    assert np.abs(counts - weights / weights.mean()).max() < 1
