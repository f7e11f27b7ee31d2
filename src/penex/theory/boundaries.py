"""How far from the training points each loss puts the decision boundary, in two dimensions."""

from functools import partial

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.svm import SVC

from penex import baselines, paper
from penex.theory.experiment import ALPHA, Claim, Measured, Panels
from penex.theory.networks import Rows, fit, network

POINTS, STEPS, SEEDS = 60, 400, 8
TITLE = "Decision boundaries"
METHOD = (
    f"A network with two layers of 32 units learns {POINTS} points from two noisy half moons, in "
    f"{STEPS} full-batch steps, from the same weights with each loss. The SVM has C = 100, and "
    "maximises the margin in the space of its Gaussian kernel. Margins here are distances to the "
    "boundary in the plane, negative on the wrong side, averaged over the tenth of the points "
    f"where they are least. This is repeated on {SEEDS} samples, of which the first is drawn."
)
LEGEND = {"Cross-entropy": "#30343b", "PENEX": "#0072b2", "SVM": "#009e73"}
_GRID = np.meshgrid(np.linspace(-1.7, 2.7, 177), np.linspace(-1.2, 1.7, 117))


def measure() -> Measured:
    return {"samples": [_sample(seed) for seed in range(SEEDS)]}


def _sample(seed: int) -> Measured:
    x, y = make_moons(POINTS, noise=0.15, random_state=seed)
    test_x, test_y = make_moons(2000, noise=0.15, random_state=SEEDS + seed)
    queries = np.concatenate([x, test_x, np.stack(_GRID, -1).reshape(-1, 2)])
    rows = Rows(torch.from_numpy(x).float(), torch.from_numpy(y).long())

    decisions = {}
    for name in "Cross-entropy", "PENEX":
        loss = paper.RunningPENEX(ALPHA) if name == "PENEX" else baselines.cross_entropy
        model = fit(network(2, 32, 32, 2, seed=seed), rows, loss, STEPS)
        decisions[name] = model(torch.from_numpy(queries).float()).diff()[:, 0].numpy()
    decisions["SVM"] = SVC(C=100).fit(x, y).decision_function(queries)

    models = {}
    for name, decision in decisions.items():
        own, test, grid = np.split(decision, [len(x), len(x) + len(test_x)])
        lines = _boundary(grid)
        distances = cdist(x, np.concatenate(lines)).min(1) * np.sign(own * (2 * y - 1))
        models[name] = {
            "margin": float(np.sort(distances)[: POINTS // 10].mean()),
            "test_error": float(((test > 0) != test_y).mean()),
            "boundary": [line.round(3).tolist() for line in lines] if seed == 0 else None,
        }
    return {"points": x.round(3).tolist(), "labels": y.tolist(), "models": models}


def _boundary(decisions: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    contours = Figure().add_subplot().contour(*_GRID, decisions.reshape(_GRID[0].shape), [0])
    return contours.allsegs[0]


def _across(measured: Measured, key: str) -> dict[str, NDArray[np.float64]]:
    samples = measured["samples"]
    return {name: np.array([each["models"][name][key] for each in samples]) for name in LEGEND}


def judge(measured: Measured) -> list[Claim]:
    margins, errors = _across(measured, "margin"), _across(measured, "test_error")
    gains = margins["PENEX"] - margins["Cross-entropy"]
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    verdict = "Wider" if low > 0 else "Narrower" if high < 0 else "No clear difference"
    each = "; ".join(
        f"{name} {margins[name].mean():.3f} and {errors[name].mean():.1%}" for name in LEGEND
    )
    return [
        Claim(
            claim="PENEX leaves a wider margin around its boundary than cross-entropy",
            holds=bool(low > 0),
            finding=f"{verdict}: {gains.mean():+.3f} on average (95% interval {low:+.3f} to "
            f"{high:+.3f}), and wider on {(gains > 0).sum()} of {len(gains)} samples. "
            f"Mean margin and test error: {each}.",
        )
    ]


def panels(measured: Measured) -> Panels:
    first = measured["samples"][0]

    def plane(ax: Axes) -> None:
        points, labels = np.array(first["points"]), np.array(first["labels"])
        for label, marker, colour in (0, "o", "#e69f00"), (1, "^", "#cc79a7"):
            x, y = points[labels == label].T
            ax.scatter(x, y, s=16, c=colour, marker=marker, linewidths=0)
        for name, model in first["models"].items():
            for line in model["boundary"]:
                ax.plot(*np.transpose(line), LEGEND[name])
        ax.set(aspect="equal", xlabel="First feature", ylabel="Second feature")
        ax.update_datalim([[axis.flat[end] for axis in _GRID] for end in (0, -1)])
        ax.margins(0)

    def paired(values: dict[str, NDArray[np.float64]], ax: Axes) -> None:
        ax.plot(list(values), list(values.values()), color="#b8bdc6", linewidth=0.8, zorder=1)
        for name, each in values.items():
            ax.scatter([name] * len(each), each, s=20, c=LEGEND[name])
        ax.set(ylabel="Distance to the boundary", xmargin=0.2)

    return {
        "The three boundaries": plane,
        "Margins, with a line for each sample": partial(paired, _across(measured, "margin")),
    }
