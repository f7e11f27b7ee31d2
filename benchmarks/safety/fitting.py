"""The plain training loop, networks and scores that the jobs share."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn


def train(model, batch_loss, rows, *, batch, epochs, adam=None, sgd=None):
    """Minimise `batch_loss(row numbers)` at a constant rate, and leave `model` in eval mode."""
    if sgd:
        optimizer = torch.optim.SGD(model.parameters(), sgd, momentum=0.9, fused=True)
    else:
        optimizer = torch.optim.Adam(model.parameters(), adam, fused=True)
    model.train()
    for _ in range(epochs):
        for chosen in torch.randperm(rows).tensor_split(-(-rows // batch)):
            optimizer.zero_grad()
            batch_loss(chosen).backward()
            optimizer.step()
    model.eval().requires_grad_(False)


def classify(model, loss, x, y, **schedule):
    train(model, lambda rows: loss(model(x[rows]), y[rows]), len(x), **schedule)
    return model


def mlp(*widths):
    layers = [each for pair in pairwise(widths) for each in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def accuracy(logits, y):
    return 100 * (logits.argmax(1) == y).float().mean().item()


def perplexity(logits, y):
    return F.cross_entropy(logits.float(), y).exp().item()


def overlap(predicted, y, classes):
    """The mean intersection over union of these classes, and their mean F1."""
    both = torch.stack([((predicted == each) & (y == each)).sum() for each in classes])
    either = torch.stack([((predicted == each) | (y == each)).sum() for each in classes])
    return 100 * (both / either).mean().item(), 100 * (2 * both / (both + either)).mean().item()
