"""The losses that a network can train with, and the settings of each that are worth trying.

Losses are named and not imported, so that reports and saved models need no torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

Settings = Mapping[str, float]


@dataclass(frozen=True)
class Objective:
    """`loss` is the "module:name" of a function `(logits, target, **settings)`.

    A loss with state is instead an `nn.Module`, made with `(rows, classes, **settings)` and
    called with `(logits, target, row_numbers)`. Its buffers go into checkpoints.
    """

    title: str
    colour: str
    loss: str
    grid: Sequence[Settings] = ({},)  # in the order that tuning tries them, the usual one first
    compared: bool = True  # whether `compare` trains with it
    logit_scale: Callable[[Settings], float] = lambda settings: 1.0  # turns outputs into logits

    def build(self, settings: Settings, rows: int, classes: int) -> Callable[[Any, Any, Any], Any]:
        loss = resolve_name(self.loss)
        if isinstance(loss, type):
            return loss(rows, classes, **settings)
        return lambda logits, target, row_numbers: loss(logits, target, **settings)


def _grid(**values: Sequence[float]) -> list[Settings]:
    return [dict(zip(values, each, strict=True)) for each in zip(*values.values(), strict=True)]


# The most promising first. `fit` and the estimator try the first few; `compare` tries each sign.
PENEX_GRID = _grid(
    alpha=(-0.6, 0.0, -0.3, -0.8, 0.0, 0.1, -0.6, 0.0, -0.15, 0.4, -0.45, 0.025, -0.7, 0.2),
    strength=(2.0, 1.0, 1.0, 2.0, 3.0, 2.0, 1.0, 0.3, 2.0, 1.0, 3.0, 1.5, 4.0, 0.5),
)
BASELINE = "cross_entropy"
PENEX = ("penex_positive", "penex_negative")
AUTHORS = "penex_authors"

# The colours are Okabe and Ito's, and Tol's, which colour-blind readers can tell apart.
OBJECTIVES = {
    BASELINE: Objective("Cross-entropy", "#30343b", "penex.baselines:cross_entropy"),
    "label_smoothing": Objective(
        "Label smoothing",
        "#009e73",
        "penex.baselines:label_smoothing",
        _grid(smoothing=(0.1, 0.3, 0.02, 0.2, 0.5, 0.05, 0.005)),
    ),
    "confidence_penalty": Objective(
        "Confidence penalty",
        "#cc79a7",
        "penex.baselines:confidence_penalty",
        _grid(strength=(0.25, 0.75, 0.1, 0.5, 1.5, 0.03, 1.0)),
    ),
    "focal": Objective(
        "Focal loss",
        "#e69f00",
        "penex.baselines:focal",
        _grid(gamma=(2.0, 0.5, 4.0, 1.0, 3.0, 0.2, 5.0)),
    ),
    "generalized_cross_entropy": Objective(
        "Generalised CE",
        "#56b4e9",
        "penex.baselines:generalized_cross_entropy",
        _grid(q=(0.7, 0.3, 0.5, 0.1, 0.9, 0.2, 0.4)),
    ),
    "early_learning": Objective(
        "Early-learning",
        "#999933",
        "penex.baselines:EarlyLearning",
        _grid(strength=(3, 1, 7, 0.3, 3, 1, 12), momentum=(0.7, 0.7, 0.9, 0.7, 0.9, 0.9, 0.9)),
    ),
    "penex_positive": Objective(
        "PENEX, alpha >= 0",
        "#0072b2",
        "penex.loss.dense.functional:penex_loss",
        [settings for settings in PENEX_GRID if settings["alpha"] >= 0],
    ),
    "penex_negative": Objective(
        "PENEX, alpha < 0",
        "#d55e00",
        "penex.loss.dense.functional:penex_loss",
        [settings for settings in PENEX_GRID if settings["alpha"] < 0],
    ),
    AUTHORS: Objective(
        "PENEX, authors' rule",
        "#882255",
        "penex.training.authors:AuthorsLoss",
        _grid(alpha=[0.1]),
        compared=False,
        logit_scale=lambda settings: 1 + settings["alpha"],
    ),
}
COMPARED = [method for method, objective in OBJECTIVES.items() if objective.compared]


@dataclass(frozen=True)
class Trial:
    """All that differs between a learner's fits on one split.

    For a network, `method` is a key of `OBJECTIVES`, and `settings` are its loss's and
    "learning_rate". Other learners give both their own meaning.
    """

    method: str
    settings: Settings = field(default_factory=dict)

    @classmethod
    def penex(cls, **settings: float) -> "Trial":
        return cls(PENEX[settings["alpha"] < 0], settings)

    def but(self, **settings: float) -> "Trial":
        return Trial(self.method, {**self.settings, **settings})

    @property
    def loss_settings(self) -> Settings:
        return {name: value for name, value in self.settings.items() if name != "learning_rate"}

    @property
    def logit_scale(self) -> float:
        objective = OBJECTIVES.get(self.method)
        return objective.logit_scale(self.settings) if objective else 1.0

    def __hash__(self) -> int:
        return hash((self.method, frozenset(self.settings.items())))


def scaled_rate(rate: float, factor: float) -> float:
    """A multiple of a learning rate, to two digits."""
    return float(f"{rate * factor:.2g}")
