"""The estimator beside scikit-learn's, and the loop behind the commands beside plain PyTorch."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from timing import measure
from torch import nn

from penex import metrics
from penex.learners.mlp import MLP
from penex.reproduction.published import EXPERIMENTS
from penex.sklearn import PENEXClassifier
from penex.training.examples import Examples, Targets
from penex.training.loop import train
from penex.training.objectives import COMPARED, OBJECTIVES, Trial


def estimators(rows, widths):
    """One network, the same batches and epochs, and no early stopping."""
    x, y = make_classification(rows, 50, n_informative=20, n_classes=10, random_state=0)
    epochs = max(2, 200_000 // rows)
    ours = PENEXClassifier(0.1, hidden_layer_sizes=widths, max_epochs=epochs, batch_size=200)
    models = {
        "penex": ours.set_params(n_members=1, dropout=0, early_stopping=False),
        "MLPClassifier": MLPClassifier(widths, max_iter=epochs, batch_size=200, tol=0),
    }
    return measure({name: partial(model.fit, x, y) for name, model in models.items()}, rounds=2)


def plain_loop(model, x, recipe, examples, trial):
    """The same batches, optimiser and validation, as one would usually write them."""
    y, rate = torch.from_numpy(examples.labels), trial.settings["learning_rate"]
    loss = OBJECTIVES[trial.method].build(trial.loss_settings, len(y), examples.targets.classes)
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
    for _ in range(recipe.epochs):
        model.train()
        for rows in torch.randperm(len(examples.train)).split(recipe.batch_size):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows], rows).backward()
            optimizer.step()
        with torch.no_grad():
            logits, target = model.eval()(x[examples.validation]), y[examples.validation]
        metrics.log_loss(target, logits=logits / metrics.fit_temperature(target, logits=logits))


def loops(recipe, inputs, labels, trials, plain_model, plain_inputs):
    parts = np.split(np.arange(len(labels)), [len(labels) * 4 // 5])
    examples = Examples(inputs, labels, Targets(10), *parts)

    def one_by_one():
        for trial in trials:
            plain_loop(plain_model(), plain_inputs, recipe, examples, trial)

    ours = partial(train, recipe, examples, trials, 0)
    return measure({"penex": ours, "a plain loop": one_by_one}, rounds=2)


def stack(rows):
    x, y = make_classification(rows, 36, n_informative=10, n_classes=10, random_state=0)
    x, recipe = x.astype("float32"), replace(MLP().sized(rows), epochs=max(1, 10_000 // rows))

    def mlp():
        hidden = ([nn.Linear(n, 128), nn.ReLU(), nn.Dropout(recipe.dropout)] for n in (36, 128))
        return nn.Sequential(*(part for layer in hidden for part in layer), nn.Linear(128, 10))

    trials = [Trial(key, {"learning_rate": 1e-2, **OBJECTIVES[key].grid[0]}) for key in COMPARED]
    return loops(recipe, x, y, trials, mlp, torch.from_numpy(x))


def papers_network(rows):
    random = np.random.default_rng(0)
    pixels, labels = (
        random.integers(256, size=(rows, 32, 32, 3), dtype=np.uint8),
        np.arange(rows) % 10,
    )

    def network():
        sizes = (3, 32), (32, 64), (64, 128)
        blocks = [
            nn.Sequential(nn.Conv2d(*n, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for n in sizes
        ]
        head = nn.Dropout(0.5), nn.Flatten(), nn.Linear(2048, 256), nn.ReLU(), nn.Linear(256, 10)
        return nn.Sequential(*blocks, *head)

    recipe = replace(EXPERIMENTS["cifar10"].protocols["full"].learner, epochs=1)
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    return loops(
        recipe, pixels, labels, [Trial.penex(learning_rate=1e-4, alpha=0.1)], network, images
    )


def cases():
    warnings.simplefilter("ignore", ConvergenceWarning)
    shapes = [(2_000, (128, 128)), (20_000, (100,)), (20_000, (128, 128)), (20_000, (512, 512))]
    for rows, widths in [*shapes, (200_000, (128, 128))]:
        yield f"the estimator, {rows:,} rows, layers of {list(widths)}", estimators(rows, widths)
    torch.set_num_threads(1)  # as in a command's workers
    for rows in 500, 5_000, 50_000:
        yield f"{len(COMPARED)} losses on {rows:,} rows, one core", stack(rows)
    yield "the paper's network on 2,000 images, one core", papers_network(2_000)
