"""The losses that a study can train with, and the values of their parameters worth trying."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import Tensor

from penex import baselines
from penex.loss.dense.functional import penex_loss
from penex.paper import RunningPENEX


class Method(NamedTuple):
    title: str
    loss: Callable[..., Tensor]
    parameter: str | None = None
    values: tuple[float, ...] = ()  # in the order that tuning tries them, the usual one first

    @property
    def usual(self) -> float | None:
        return self.values[0] if self.values else None


METHODS = {
    "cross_entropy": Method("Cross-entropy", baselines.cross_entropy),
    "label_smoothing": Method(
        "Label smoothing",
        baselines.label_smoothing,
        "smoothing",
        (0.1, 0.3, 0.02, 0.2, 0.5, 0.05, 0.005),
    ),
    "confidence_penalty": Method(
        "Confidence penalty",
        baselines.confidence_penalty,
        "strength",
        (0.25, 0.75, 0.1, 0.5, 1.5, 0.03, 1.0),
    ),
    "focal": Method("Focal loss", baselines.focal, "gamma", (2.0, 0.5, 4.0, 1.0, 3.0, 0.2, 5.0)),
    "generalized_cross_entropy": Method(
        "Generalised CE",
        baselines.generalized_cross_entropy,
        "q",
        (0.7, 0.3, 0.5, 0.1, 0.9, 0.2, 0.4),
    ),
    "penex_positive": Method(
        "PENEX, alpha > 0", penex_loss, "alpha", (0.1, 0.025, 0.4, 0.2, 0.005, 0.05, 0.8)
    ),
    "penex_negative": Method(
        "PENEX, alpha < 0", penex_loss, "alpha", (-0.4, -0.15, -0.6, -0.3, -0.5, -0.05, -0.75)
    ),
}
# The published loss with the authors' rule for rho, which only a reproduction trains with.
AUTHORS = "penex_authors"
TITLES = {key: method.title for key, method in METHODS.items()} | {AUTHORS: "PENEX, authors' rule"}


# Worth trying when only alpha is tuned: they span validation's choices in docs/results.md.
ALPHAS = [-0.4, 0.025, -0.6, -0.15]


class Trial(NamedTuple):
    """All that differs between the fits of a study on one split."""

    method: str
    learning_rate: float
    value: float | None = None  # of the method's parameter

    @classmethod
    def penex(cls, learning_rate: float, alpha: float) -> "Trial":
        return cls("penex_negative" if alpha < 0 else "penex_positive", learning_rate, alpha)

    @property
    def options(self) -> dict[str, float]:
        parameter = "alpha" if self.method == AUTHORS else METHODS[self.method].parameter
        return {} if parameter is None or self.value is None else {parameter: self.value}

    @property
    def settings(self) -> dict[str, float]:
        return {"learning_rate": self.learning_rate} | self.options

    @property
    def loss(self) -> Callable[[Tensor, Tensor], Tensor]:
        if self.method == AUTHORS:
            return RunningPENEX(self.options["alpha"])
        return partial(METHODS[self.method].loss, **self.options)

    @property
    def logit_scale(self) -> float:
        """What turns the network's outputs into logits."""
        return 1 + self.options["alpha"] if self.method == AUTHORS else 1.0


def penex_trials(rate: float) -> list[Trial]:
    """Settings for a final model, around the usual learning rate, the most promising first."""
    first, second = ALPHAS[:2], ALPHAS[2:]
    groups = [(1, first), (1 / 3, first), (1, second), (3, first), (1 / 3, second), (1, [0.1, 0.4])]
    return [
        Trial.penex(rounded(rate * factor), alpha) for factor, alphas in groups for alpha in alphas
    ]


def rounded(rate: float) -> float:
    return float(f"{rate:.2g}")
