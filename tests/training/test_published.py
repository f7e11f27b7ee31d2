"""The paper's network and optimiser against torch's own, and fits that are interrupted."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from penex.training import recipes
from penex.training.checkpoints import Checkpoint
from penex.training.loop import Examples, train
from penex.training.methods import AUTHORS, Trial
from penex.training.networks import build
from penex.training.optimizer import StackedAdamW
from penex.training.recipes import PublishedRecipe

CPU = torch.device("cpu")
PAPER = PublishedRecipe("paper", 4, 16, 1e-3, 0.0, 0.5, (4, 6, 8, 10), clip=5.0, side=16)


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


def test_mixed_precision_gives_nearly_the_gradient_of_float32():
    torch.manual_seed(0)
    network = build(replace(PAPER, widths=(16, 16, 16, 32)), 3, 5).eval()
    pixels, target = torch.randint(256, (64, 16, 16, 3), dtype=torch.uint8), torch.arange(64) % 2

    def gradient(mixed):
        network.body.mixed = mixed
        logits = network(pixels)[0]
        assert logits.dtype == torch.float32
        parts = torch.autograd.grad(F.cross_entropy(logits, target), network.parameters())
        return torch.cat([part.flatten() for part in parts])

    assert 0 < (gradient(True) - gradient(False)).norm() < 0.05 * gradient(False).norm()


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
