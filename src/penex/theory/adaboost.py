"""AdaBoost minimises the exponential loss greedily, and goes on to widen its margins."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import train_test_split

from penex import plots
from penex.theory.experiment import Claim, Measured, Panels, count_along

ROUNDS = 400
TITLE = "AdaBoost, the exponential loss and margins"
METHOD = (
    f"scikit-learn's AdaBoost adds {ROUNDS} decision stumps on half of its breast cancer data. "
    "Each stump's weight is compared with a numerical search for the weight that makes the "
    "exponential loss, the mean of exp(-y f(x)), smallest. A row's margin is the weighted vote for "
    "its class less the vote against it, as a share of all votes."
)
LEGEND: dict[str, str] = {}


def measure() -> Measured:
    features, labels = load_breast_cancer(return_X_y=True)
    x, test_x, y, test_y = train_test_split(features, 2 * labels - 1, test_size=0.5, random_state=0)
    booster = AdaBoostClassifier(n_estimators=ROUNDS, random_state=0).fit(x, y)
    votes = np.array([y * stump.predict(x) for stump in booster.estimators_])
    # scikit-learn's weights are the multiclass algorithm's, which are twice the binary ones.
    weights = booster.estimator_weights_[: len(votes), None] / 2
    scores = (weights * votes).cumsum(0)
    margins, errors = scores / weights.cumsum(0), (scores <= 0).mean(1)
    fitted = int(errors.argmin()) + 1
    return {
        "weights": weights[:, 0].tolist(),
        "best_weights": list(map(_best_weight, scores - weights * votes, votes)),
        "loss": np.exp(-scores).mean(1).tolist(),
        "training_error": errors.tolist(),
        "test_error": [1 - float(score) for score in booster.staged_score(test_x, test_y)],
        "smallest_margin": margins.min(1).tolist(),
        "fitted_round": fitted,
        "margins": {str(n): margins[n - 1].tolist() for n in (5, fitted, len(votes))},
    }


def _best_weight(scores: NDArray[np.float64], votes: NDArray[np.int64]) -> float:
    return float(minimize_scalar(lambda w: np.log(np.exp(-scores - w * votes).mean())).x)


def judge(measured: Measured) -> list[Claim]:
    loss, fitted = measured["loss"], measured["fitted_round"]
    gap = np.abs(np.subtract(measured["weights"], measured["best_weights"])).max()
    falls = int((np.diff([1, *loss]) < 0).sum())
    early, late = (measured["margins"][str(n)] for n in (fitted, len(loss)))
    error, test_error = measured["training_error"][fitted - 1], measured["test_error"]
    return [
        Claim(
            claim="AdaBoost minimises the exponential loss greedily",
            holds=bool(gap < 1e-6 and falls == len(loss)),
            finding=f"The loss fell in {falls} of {len(loss)} rounds, to {loss[-1]:.1e}. Each "
            f"stump's weight was within {gap:.0e} of the one that minimises it.",
        ),
        Claim(
            claim="AdaBoost's smallest margins keep growing after its training error reaches zero",
            holds=error == 0 and min(late) > min(early),
            finding=f"Training error fell to {error:.1%} in round {fitted}. From then to round "
            f"{len(loss)}, the smallest margin went from {min(early):.3f} to {min(late):.3f}, the "
            f"median from {np.median(early):.3f} to {np.median(late):.3f}, and test error from "
            f"{test_error[fitted - 1]:.1%} to {test_error[-1]:.1%}.",
        ),
    ]


def panels(measured: Measured) -> Panels:
    rounds = range(1, len(measured["loss"]) + 1)

    def curves(ax: Axes) -> None:
        for key, label, colour in [
            ("loss", "Exponential loss", "#0072b2"),
            ("training_error", "Training error", "#30343b"),
            ("test_error", "Test error", "#d55e00"),
        ]:
            ax.plot(rounds, measured[key], colour, label=label)
        count_along(ax, "Round")
        ax.legend()

    def weights(ax: Axes) -> None:
        ax.axline((0.5, 0.5), slope=1, color="0.6", linestyle="--", linewidth=0.8, zorder=1)
        ax.scatter(measured["best_weights"], measured["weights"], 10, "#0072b2", linewidths=0)
        ax.set(xlabel="The weight that minimises the loss", ylabel="AdaBoost's weight")

    def smallest(ax: Axes) -> None:
        ax.plot(rounds, measured["smallest_margin"], "#0072b2")
        ax.axvline(measured["fitted_round"], color="0.6", ls="--", label="Training rows fitted")
        ax.set(ylabel="Margin", ylim=(-0.3, None))
        count_along(ax, "Round")
        ax.legend(loc="lower right")

    def margins(ax: Axes) -> None:
        colours = "#b8bdc6", "#56b4e9", "#0072b2"
        for (number, values), colour in zip(measured["margins"].items(), colours, strict=False):
            plots.draw_margins(values, ax=ax, color=colour, label=f"Round {number}")

    return {
        "The loss and the errors": curves,
        "The weight of each stump": weights,
        "The smallest margin": smallest,
        "All training rows' margins": margins,
    }
