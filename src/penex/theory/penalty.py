"""The multiclass exponential loss needs a constraint, or PENEX's penalty in its place."""

from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from penex import baselines, metrics, paper
from penex.loss.targets import at_target
from penex.theory.experiment import ALPHA, Claim, Measured, Panels, count_along
from penex.theory.networks import Loss, descend, digits, network

ROWS, STEPS, SEEDS = 200, 500, 3
TITLE = "Why a penalty"
METHOD = (
    f"A network with 32 hidden units learns scikit-learn's digits from {ROWS} images, in {STEPS} "
    "full-batch steps of Adam. The exponential loss, the mean of exp(-f) at the true class, is "
    "left free, or its outputs are made to sum to zero in one of three ways. PENEX has the "
    f"authors' rule and alpha {ALPHA}. Nothing is tuned. Curves are means over {SEEDS} seeds. "
    "The free loss falls whenever all outputs rise together, so it has no minimum; its climb "
    "slows only because its gradient shrinks with it."
)
FREE, PENEX = "Unconstrained", "PENEX"
CONSTRAINED = ["Zero sum built in", "Squared penalty", "Augmented Lagrangian"]
LEGEND = dict(
    zip(
        [FREE, *CONSTRAINED, PENEX],
        ["#30343b", "#009e73", "#e69f00", "#cc79a7", "#0072b2"],
        strict=True,
    )
)
_LEARNT = 0.5  # a test accuracy; guessing gets 0.1
_CHECKED = sorted({round(step) for step in np.geomspace(1, STEPS, 25).tolist()})


class _Lagrangian:
    """The squared penalty plus a multiplier a row, which ascends after every tenth step."""

    def __init__(self) -> None:
        self.multipliers, self.steps = torch.zeros(()), 0

    def __call__(self, f: Tensor, y: Tensor) -> Tensor:
        self.steps += 1
        if self.steps % 10 == 0:
            self.multipliers = self.multipliers + f.detach().mean(1)
        return _squared_penalty(f, y) + (self.multipliers * f.mean(1)).mean()


def _exponential(f: Tensor, y: Tensor) -> Tensor:
    return at_target(f, y).neg().exp().mean()


def _squared_penalty(f: Tensor, y: Tensor) -> Tensor:
    return _exponential(f, y) + f.mean(1).square().mean() / 2


def measure() -> Measured:
    runs: Measured = {name: [] for name in LEGEND}
    for seed in range(SEEDS):
        constrained: list[Loss] = [baselines.zero_sum_exponential, _squared_penalty, _Lagrangian()]
        losses: list[Loss] = [_exponential, *constrained, paper.RunningPENEX(ALPHA)]
        for name, loss in zip(LEGEND, losses, strict=True):
            runs[name].append(_run(name, loss, seed))
    return {"steps": _CHECKED, "runs": runs}


def _run(name: str, loss: Loss, seed: int) -> Measured:
    (train, test), model = digits(ROWS, seed), network(64, 32, 10, seed=seed)
    records = []
    for step in descend(model, train, loss, STEPS):
        if step in _CHECKED:
            f, logits = model(train.x).detach(), model(test.x).detach()
            if name == CONSTRAINED[0]:
                f = f - f.mean(1, keepdim=True)
            if name == PENEX:
                logits = logits * (1 + ALPHA)
            records.append(
                {
                    "loss": _exponential(f, train.y).item(),
                    "own_output": at_target(f, train.y).mean().item(),
                    "mean_output": f.mean().item(),
                    "accuracy": metrics.accuracy(test.y, logits=logits),
                    "log_loss": metrics.log_loss(test.y, logits=logits),
                }
            )
    return {key: [record[key] for record in records] for key in records[0]}


def _curves(measured: Measured, key: str) -> Measured:
    """For each method, an array of shape (seeds, steps)."""
    return {name: np.array([run[key] for run in runs]) for name, runs in measured["runs"].items()}


def judge(measured: Measured) -> list[Claim]:
    def last(key: str) -> dict[str, float]:
        return {name: float(runs[:, -1].mean()) for name, runs in _curves(measured, key).items()}

    accuracy, level, log_loss = last("accuracy"), last("mean_output"), last("log_loss")
    rising = (np.diff(_curves(measured, "mean_output")[FREE]) > 0).mean()
    drift, loss = max(abs(level[name]) for name in CONSTRAINED), last("loss")[FREE]
    worst, best = (f(accuracy[name] for name in CONSTRAINED) for f in (min, max))
    curves = _curves(measured, "log_loss")
    rivals = np.min([curves[name] for name in CONSTRAINED], axis=0)
    wins = int((curves[PENEX][:, -1] < rivals[:, -1]).sum())
    return [
        Claim(
            claim="Without a constraint, the exponential loss diverges",
            holds=bool(rising == 1 and loss < 1e-3 and accuracy[FREE] < _LEARNT),
            finding=f"The mean of all outputs rose at {rising:.0%} of the checks, to "
            f"{level[FREE]:.1f}. The loss fell to {loss:.0e} with a test accuracy of "
            f"{accuracy[FREE]:.1%}.",
        ),
        Claim(
            claim="A zero sum, enforced in any of three ways, stops that climb, and so does PENEX",
            holds=drift < 0.1 and level[PENEX] < 0.1 and min(worst, accuracy[PENEX]) > _LEARNT,
            finding=f"Under the constraints the mean output ended within {drift:.3f} of zero, with "
            f"test accuracies of {worst:.1%} to {best:.1%}. PENEX reached {accuracy[PENEX]:.1%}; "
            f"its mean output ended at {level[PENEX]:.1f}, and the true class's at "
            f"{last('own_output')[PENEX]:.1f}.",
        ),
        Claim(
            claim="PENEX ends with a lower test log loss than the constrained losses",
            holds=wins == len(rivals),
            finding=f"It was the lowest with {wins} of {len(rivals)} seeds: {log_loss[PENEX]:.3f} "
            f"on average, against {rivals[:, -1].mean():.3f} for the best constraint. Each at its "
            f"best step, they scored {curves[PENEX].min(1).mean():.3f} and "
            f"{rivals.min(1).mean():.3f}.",
        ),
    ]


def panels(measured: Measured) -> Panels:
    def draw(key: str, label: str, ax: Axes) -> None:
        for name, runs in _curves(measured, key).items():
            dashes = (3, 3) if name == CONSTRAINED[2] else ()  # it covers the other two
            ax.plot(measured["steps"], runs.mean(0), LEGEND[name], dashes=dashes)
        ax.set_ylabel(label)
        count_along(ax, "Step")
        if key == "accuracy":
            ax.yaxis.set_major_formatter(PercentFormatter(1))

    return {
        "The mean of all outputs": partial(draw, "mean_output", "Output"),
        "The true class's output": partial(draw, "own_output", "Output"),
        "Test accuracy": partial(draw, "accuracy", "Accuracy"),
        "Test log loss": partial(draw, "log_loss", "Log loss"),
    }
