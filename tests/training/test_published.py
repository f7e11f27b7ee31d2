"""The paper's network and optimiser against torch's own, and fits that are interrupted."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.training import recipes
from penex.training.checkpoints import Checkpoint
from penex.training.loop import Examples, train
from penex.training.methods import AUTHORS, Trial
from penex.training.networks import build
from penex.training.optimizer import StackedAdamW
from penex.training.recipes import PublishedRecipe
from penex.training.winograd import convolve_and_pool

CPU = torch.device("cpu")
PAPER = PublishedRecipe("paper", 4, 16, 1e-3, 0.0, 0.5, (4, 6, 8, 10), clip=5.0, side=16)
SIZES = st.integers(1, 5)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(SIZES, SIZES, SIZES, SIZES)
def test_winograd_is_a_convolution_and_a_pool(tiles, rows, before, after):
    torch.manual_seed(0)
    images = torch.randn(rows, before, 4 * tiles, 4 * tiles, dtype=torch.float64).requires_grad_()
    weight = torch.randn(after, before, 3, 3, dtype=torch.float64).requires_grad_()
    ours = convolve_and_pool(images.permute(2, 3, 0, 1), weight).permute(2, 3, 0, 1)
    theirs = F.max_pool2d(F.conv2d(images, weight, padding=1), 2)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y.sin().sum(), (images, weight)) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients)


def test_a_step_is_clipped_adam_on_the_papers_layers():
    torch.manual_seed(0)
    # Adam magnifies rounding errors where a gradient is 0.
    ours = build(PAPER, 3, 5).eval().double()
    theirs = copy.deepcopy(ours)
    pixels, target = torch.randint(256, (6, 16, 16, 3)).double(), torch.arange(6) % 5

    def plain(network):
        images = (pixels.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
        for convolution in network.body.convolutions:
            images = F.max_pool2d(convolution(images).relu(), 2)
        return network.head(network.body.hidden(images.permute(0, 2, 3, 1).flatten(1)).relu())

    optimizer = StackedAdamW(ours, [1e-3], PAPER, steps=3)
    peer = torch.optim.Adam(theirs.parameters(), 1e-3)
    for size in 1, 10_000, 100:  # Adam sees clipping only if the gradients' sizes differ
        optimizer.step(size * F.cross_entropy(ours(pixels)[0], target))
        peer.zero_grad()
        (size * F.cross_entropy(plain(theirs), target)).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), PAPER.clip)
        peer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=0)


class Interrupting(Checkpoint):
    def save(self, facts, tensors):
        super().save(facts, tensors)
        if facts["epoch"] == 2:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("recipe", "shape", "trials"),
    [
        (PAPER, (16, 16, 3), [Trial(AUTHORS, 1e-2, 0.1)]),
        (replace(recipes.conv(1), epochs=4, widths=(4, 4, 4)), (32, 32, 3), [Trial.penex(0.01, 1)]),
        (replace(recipes.MLP, epochs=4), (5,), [Trial.penex(r, -0.4) for r in (1e30, 1e-3, 1e-4)]),
    ],
    ids=["paper", "conv", "stack"],
)
@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_fit_ends_as_if_it_had_never_stopped(
    tmp_path, recipe, shape, trials, damaged
):
    random, path = np.random.default_rng(0), tmp_path / "fit.safetensors"
    features = random.integers(256, size=(60, *shape), dtype=np.uint8)
    examples = Examples(features, np.arange(60) % 3, 3, np.arange(40), np.arange(40, 60))
    with pytest.raises(KeyboardInterrupt):
        train(recipe, examples, trials, 0, CPU, Interrupting(path, 0))
    if damaged:
        path.write_bytes(path.read_bytes()[:-1])
    # Starting again from the first epoch would pass the second, and be interrupted there.
    resumed = train(
        recipe, examples, trials, 0, CPU, (Checkpoint if damaged else Interrupting)(path, 0)
    )
    for fit, whole in zip(resumed, train(recipe, examples, trials, 0, CPU), strict=True):
        assert fit.history == whole.history
        torch.testing.assert_close([fit.best, fit.last], [whole.best, whole.last], atol=0, rtol=0)
