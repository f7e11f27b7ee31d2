"""Which losses are smallest at the true class probabilities."""

from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Tensor

from penex import baselines, paper
from penex.loss.dense.functional import penex_loss
from penex.theory.experiment import ALPHA, Claim, Measured, Panels
from penex.theory.networks import Loss

INPUTS, LABELS, CLASSES = 30, 100, 3
TITLE = "Fisher consistency"
METHOD = (
    f"Each of {INPUTS} inputs has known probabilities for {CLASSES} classes, and {LABELS} labels "
    "in exactly those proportions, so the training loss is the expected loss. The model has one "
    "free weight for each input and class, and L-BFGS finds the minimum. A consistent loss then "
    "predicts the known probabilities, which puts its points on the line at 0."
)
_PENEX: dict[str, Loss] = {
    "PENEX as published": lambda z, y: paper.objective(z / (1 + ALPHA), y, ALPHA, rho=0.1),
    "penex_loss": penex_loss,
    "penex_loss, alpha -0.5": partial(penex_loss, alpha=-0.5),
}
_RIVALS: dict[str, Loss] = {
    "Label smoothing 0.1": partial(baselines.label_smoothing, smoothing=0.1),
    "Confidence penalty 0.25": partial(baselines.confidence_penalty, strength=0.25),
    "L2 0.01": lambda z, y: baselines.cross_entropy(z, y) + 0.01 * z.square().sum(1).mean(),
    "Focal loss 2": partial(baselines.focal, gamma=2),
}
LEGEND = dict(
    zip(
        _PENEX | _RIVALS,
        ["#0072b2", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#30343b", "#e69f00"],
        strict=True,
    )
)


def measure() -> Measured:
    generator = np.random.default_rng(0)
    odds = generator.dirichlet([0.7] * CLASSES, INPUTS)
    counts = 1 + generator.multinomial(LABELS - CLASSES, odds)  # or a minimum would be at infinity
    labels = torch.from_numpy(np.tile(np.arange(CLASSES), INPUTS).repeat(counts.ravel()))
    minima = {name: _minimise(loss, labels) for name, loss in (_PENEX | _RIVALS).items()}
    return {"truth": (counts / LABELS).ravel().tolist(), "minima": minima}


def _minimise(loss: Loss, labels: Tensor) -> Measured:
    logits = torch.zeros(INPUTS, CLASSES, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [logits],
        max_iter=300,
        tolerance_grad=1e-8,
        tolerance_change=0,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss(logits.repeat_interleave(LABELS, 0), labels)
        value.backward()
        return value

    optimizer.step(evaluate)
    evaluate()
    assert logits.grad is not None
    return {
        "predicted": logits.softmax(1).flatten().tolist(),
        "gradient": logits.grad.abs().max().item(),
    }


def judge(measured: Measured) -> list[Claim]:
    minima = measured["minima"]
    errors = {
        name: float(np.abs(np.subtract(minimum["predicted"], measured["truth"])).max())
        for name, minimum in minima.items()
    }
    # Or the error could be the optimiser's, and not the loss's.
    gradient = max(minima[name]["gradient"] for name in _RIVALS)

    def listed(losses: dict[str, Loss], form: str) -> str:
        each = ", ".join(f"{errors[name]:{form}} ({name})" for name in losses)
        return f"The largest error in a probability was {each}."

    return [
        Claim(
            claim="PENEX recovers the true class probabilities",
            holds=all(errors[name] < 1e-3 for name in _PENEX),
            finding=listed(_PENEX, ".6f"),
        ),
        Claim(
            claim="Label smoothing, the confidence penalty, L2 and focal loss miss them",
            holds=gradient < 1e-6 and all(errors[name] > 0.01 for name in _RIVALS),
            finding=f"{listed(_RIVALS, '.3f')} No gradient was left above {gradient:.0e}.",
        ),
    ]


def panels(measured: Measured) -> Panels:
    truth = np.array(measured["truth"])
    errors = {name: each["predicted"] - truth for name, each in measured["minima"].items()}
    reach = 1.1 * np.abs(list(errors.values())).max()

    def draw(sizes: dict[str, int], ax: Axes) -> None:
        ax.axhline(0, color="0.6", linestyle="--", linewidth=0.8, zorder=1)
        for name, size in sizes.items():
            ax.scatter(truth, errors[name], size, LEGEND[name], linewidths=0)
        ax.set(xlabel="True probability", ylabel="Predicted less true", ylim=(-reach, reach))

    return {
        "PENEX": partial(draw, dict(zip(_PENEX, (50, 22, 5), strict=True))),
        "Regularised cross-entropy": partial(draw, dict.fromkeys(_RIVALS, 10)),
    }
