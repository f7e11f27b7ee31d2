"""A network's margins, against the published bound and the sharper one."""

from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from penex import metrics, paper
from penex.theory.experiment import ALPHA, Claim, Measured, Panels
from penex.theory.networks import digits, fit, network

ROWS, STEPS = 1000, 500
TITLE = "Bounds on the margins"
METHOD = (
    f"PENEX trains a network with 64 hidden units on {ROWS:,} digits, at alpha {ALPHA}. A row's "
    "margin is its true class's output less the largest other one. Each bound turns the mean loss "
    "on some rows into a ceiling on the share of them with a small margin. Above 100%, in the "
    "shaded band, a bound says nothing. The sharper bound is this project's, not the paper's."
)
LEGEND = {"Observed": "#30343b", "Published bound": "#d55e00", "Sharper bound": "#0072b2"}


def measure() -> Measured:
    (train, test), criterion = digits(ROWS, seed=0), paper.RunningPENEX(ALPHA)
    model = fit(network(64, 64, 10, seed=0), train, criterion, STEPS)
    gammas = torch.arange(-80, 161, dtype=torch.float64) / 20

    def shares(x: Tensor, y: Tensor) -> Measured:
        f = model(x).double()
        margins = torch.from_numpy(metrics.margins(y, logits=f))
        given = gammas, paper.objective(f, y, ALPHA, criterion.rho), ALPHA, criterion.rho
        return {
            "Observed": (margins <= gammas[:, None]).double().mean(1).tolist(),
            "Published bound": paper.margin_bound(*given).tolist(),
            "Sharper bound": paper.sharp_margin_bound(*given).tolist(),
        }

    return {"gammas": gammas.tolist(), "training": shares(*train), "test": shares(*test)}


def judge(measured: Measured) -> list[Claim]:
    gammas = np.array(measured["gammas"])
    observed, published, sharper = (
        np.array([measured[rows][name] for rows in ("training", "test")]) for name in LEGEND
    )
    zero, lowest = measured["gammas"].index(0), published[:, gammas >= 0].min()

    def breaches(bound: metrics.Floats) -> str:
        return (
            f"The observed share exceeded it at {(observed > bound).sum()} of {bound.size} "
            "thresholds on the training and test rows."
        )

    return [
        Claim(
            claim="The published margin bound is never exceeded",
            holds=bool((observed <= published).all()),
            finding=breaches(published),
        ),
        Claim(
            claim="The published bound guarantees that some rows have a positive margin",
            holds=bool(lowest < 1),
            finding=f"Its lowest value at a margin of 0 or more was {lowest:.0%}, and no share can "
            "be above 100%.",
        ),
        Claim(
            claim="The sharper bound is never exceeded, and does give such a guarantee",
            holds=bool((observed <= sharper).all() and (sharper[:, zero] < 1).all()),
            finding=f"{breaches(sharper)} It limits training error to {sharper[0, zero]:.1%} "
            f"(observed: {observed[0, zero]:.1%}) and test error to {sharper[1, zero]:.1%} "
            f"(observed: {observed[1, zero]:.1%}).",
        ),
    ]


def panels(measured: Measured) -> Panels:
    def draw(rows: str, ax: Axes) -> None:
        ax.axhspan(1, 2, color="#eceef1", zorder=0)
        for name, shares in measured[rows].items():
            ax.plot(measured["gammas"], shares, LEGEND[name])
        ax.set(xlabel="Margin", ylabel="Rows with at most this margin", ylim=(-0.04, 2), xmargin=0)
        ax.yaxis.set_major_formatter(PercentFormatter(1))

    return {"Training rows": partial(draw, "training"), "Test rows": partial(draw, "test")}
