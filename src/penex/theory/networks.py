"""Small networks, trained on all of their data at once by any function of their outputs."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

type Loss = Callable[[Tensor, Tensor], Tensor]


class Rows(NamedTuple):
    x: Tensor
    y: Tensor


def digits(training_rows: int, seed: int) -> tuple[Rows, Rows]:
    """scikit-learn's 1,797 images of digits, split for training and testing."""
    pixels, labels = load_digits(return_X_y=True)
    x, y = torch.from_numpy(pixels / 16).float(), torch.from_numpy(labels).long()
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(seed))
    train, test = order[:training_rows], order[training_rows:]
    return Rows(x[train], y[train]), Rows(x[test], y[test])


def network(*widths: int, seed: int) -> nn.Module:
    torch.default_generator.manual_seed(seed)
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def descend(model: nn.Module, rows: Rows, loss: Loss, steps: int) -> Iterator[int]:
    """Take steps of Adam, yielding the number of each when it is done."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss(model(rows.x), rows.y).backward()
        optimizer.step()
        yield step


def fit(model: nn.Module, rows: Rows, loss: Loss, steps: int) -> nn.Module:
    for _ in descend(model, rows, loss, steps):
        pass
    return model.requires_grad_(False)
