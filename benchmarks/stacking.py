"""A comparison's fits, stacked, beside the same fits one after another.

    python benchmarks/stacking.py

Both sides have every core: penex as one process each, the plain PyTorch loop as threads.
"""

import resource
import time
from dataclasses import replace
from functools import partial

import loky
import numpy as np
import torch
from sklearn.datasets import make_classification
from torch import nn

from penex import metrics
from penex.training import recipes
from penex.training.loop import Examples, train
from penex.training.methods import METHODS, Trial

STACKS = [
    [Trial(key, rate, method.usual) for key, method in METHODS.items()]
    for rate in (1e-3, 3e-3, 1e-2, 3e-2)
]


def stacked(recipe, examples, trials):
    torch.set_num_threads(1)
    train(recipe, examples, trials, 0, torch.device("cpu"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def plain(recipe, examples, trial):
    """The same network, batches, schedule and validation, as one would usually write them."""
    x, y = torch.from_numpy(examples.features), torch.from_numpy(examples.labels)
    layers, width = [], x.shape[1]
    for size in recipe.widths:
        layers += [nn.Linear(width, size), nn.ReLU(), nn.Dropout(recipe.dropout)]
        width = size
    model, loss = nn.Sequential(*layers, nn.Linear(width, examples.classes)), trial.loss
    optimizer = torch.optim.AdamW(model.parameters(), trial.learning_rate, fused=True)
    batches = -(-len(examples.train) // recipe.batch_size)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, recipe.epochs * batches)
    for _ in range(recipe.epochs):
        model.train()
        for rows in torch.randperm(len(examples.train)).tensor_split(batches):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            logits, target = model.eval()(x[examples.validation]), y[examples.validation]
        metrics.log_loss(target, logits=logits / metrics.fit_temperature(target, logits=logits))


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def report(pool, rows, columns, classes):
    x, y = make_classification(rows * 5 // 4, columns, n_informative=10, n_classes=classes)
    examples = Examples(x.astype("float32"), y, classes, np.arange(rows), np.arange(rows, len(y)))
    recipe = replace(recipes.mlp(rows), epochs=max(2, 20_000 // rows))
    trials = [trial for stack in STACKS for trial in stack]
    run = partial(stacked, recipe, examples)
    list(pool.map(run, [stack[:1] for stack in STACKS]))  # warm up
    plain(recipe, examples, trials[0])

    ours, peaks = timed(lambda: list(pool.map(run, STACKS)))
    alone, _ = timed(
        lambda: [train(recipe, examples, [each], 0, torch.device("cpu")) for each in trials]
    )
    usual, _ = timed(lambda: [plain(recipe, examples, each) for each in trials])
    print(
        f"{rows} x {columns}, {classes} classes, {len(trials)} fits: stacked {ours:.1f} s; "
        f"plain PyTorch {usual / ours:.1f}x that; penex's loop unstacked {alone / ours:.1f}x; "
        f"peak {max(peaks) // 1024} MB a worker"
    )


if __name__ == "__main__":
    for shape in [(400, 20, 3), (1150, 64, 10), (4000, 36, 6)]:
        report(loky.get_reusable_executor(timeout=300), *shape)
