"""The paper's network and optimiser against torch's own."""

import copy
from dataclasses import replace

import torch
import torch.nn.functional as F

from penex.learners.frontends import Pixels
from penex.reproduction.published import EXPERIMENTS
from penex.training.optimizer import StackedAdamW

PUBLISHED = EXPERIMENTS["cifar10"].protocols["full"].learner
PAPER = replace(PUBLISHED, widths=(4, 6, 8, 10), frontend=Pixels(16))


def test_a_step_is_clipped_adam_on_the_papers_layers():
    torch.manual_seed(0)
    # Adam magnifies rounding errors where a gradient is 0.
    ours = PAPER.build(3, 5, 1).eval().double()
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
    network = replace(PAPER, widths=(16, 16, 16, 32)).build(3, 5, 1).eval()
    pixels, target = torch.randint(256, (64, 16, 16, 3), dtype=torch.uint8), torch.arange(64) % 2

    def gradient(mixed):
        network.body.mixed = mixed
        logits = network(pixels)[0]
        assert logits.dtype == torch.float32
        parts = torch.autograd.grad(F.cross_entropy(logits, target), network.parameters())
        return torch.cat([part.flatten() for part in parts])

    assert 0 < (gradient(True) - gradient(False)).norm() < 0.05 * gradient(False).norm()
