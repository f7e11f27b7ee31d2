"""The paper's protocol and results, and the smaller protocol that stands in for it on a CPU."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from penex.learners.fine_tuned import FineTuned
from penex.learners.frontends import Pixels, Pretrained
from penex.reproduction.network import PaperNet
from penex.training.objectives import AUTHORS, OBJECTIVES, Settings, Trial

Preset = Literal["full", "cpu"]

METRICS = ("accuracy", "batch_ece", "log_loss", "brier")
PAPERS_METHODS = ("cross_entropy", "label_smoothing", "confidence_penalty", "focal", AUTHORS)
OUR_SETTINGS: dict[str, Settings] = {
    "penex_positive": {"alpha": 0.0, "strength": 1.0},
    "penex_negative": {"alpha": -0.6, "strength": 2.0},
}


class Protocol(NamedTuple):
    learner: PaperNet | FineTuned
    train: int
    validation: int
    test: int | None = None  # rows to draw, if the data has no test set of its own
    seeds: int = 1


class Experiment(NamedTuple):
    title: str
    source: str
    protocols: dict[Preset, Protocol]
    values: tuple[float | None, ...]  # of the parameter of each of the paper's methods
    table: tuple[tuple[float, ...], ...]  # for each of those methods, the `METRICS`
    noise: float = 0.0  # the chance that a label is redrawn from all classes
    pool: int | None = None  # only this many of the first training rows are used
    ece_batch: int = 64

    def trial(self, method: str, learning_rate: float) -> Trial:
        papers: dict[str, Any] = {
            each: dict.fromkeys(OBJECTIVES[each].grid[0], value)
            for each, value in zip(PAPERS_METHODS, self.values, strict=True)
        }
        return Trial(method, {"learning_rate": learning_rate, **(papers | OUR_SETTINGS)[method]})

    def published(self) -> dict[str, dict[str, float]]:
        return {
            method: dict(zip(METRICS, row, strict=True))
            for method, row in zip(PAPERS_METHODS, self.table, strict=True)
        }


# Plain Adam at a constant rate, with clipped gradients.
_ADAM: dict[str, Any] = {"weight_decay": 0.0, "beta2": 0.999, "cosine": False, "clip": 5.0}
_IMAGES = PaperNet(epochs=200, batch_size=64, learning_rate=1e-4, **_ADAM)


def _text(model: str, tokens: int, epochs: int, learning_rate: float) -> Protocol:
    """The paper accumulates two batches of 8."""
    frontend = Pretrained(model, frozen=False, tokens=tokens)
    learner = FineTuned(
        frontend=frontend, epochs=epochs, batch_size=16, learning_rate=learning_rate, **_ADAM
    )
    return Protocol(learner, 200, 245, 1_000)


def _briefly(learner: PaperNet, epochs: int) -> PaperNet:
    return replace(learner, epochs=epochs, learning_rate=1e-3, frontend=Pixels(32))


def _cifar(clip: float) -> dict[Preset, Protocol]:
    learner = replace(_IMAGES, clip=clip)
    # The paper holds out 10,000. Half of them are enough to stop early by, and take half the time.
    return {
        "full": Protocol(learner, 40_000, 5_000),
        "cpu": Protocol(_briefly(learner, 35), 1_000, 250, seeds=3),
    }


_TISSUE = replace(_IMAGES, clip=10.0, frontend=Pixels(64))

EXPERIMENTS = {
    "cifar10": Experiment(
        "CIFAR-10",
        "cifar10",
        _cifar(5.0),
        (None, 0.039, 0.25, 2.74, 0.1),
        (
            (0.785, 0.162, 1.004, 0.346),
            (0.789, 0.112, 0.657, 0.300),
            (0.786, 0.130, 0.731, 0.317),
            (0.778, 0.117, 0.661, 0.313),
            (0.793, 0.109, 0.646, 0.299),
        ),
    ),
    "noisy-cifar10": Experiment(
        "Noisy CIFAR-10",
        "cifar10",
        _cifar(5.0),
        (None, 0.18, 0.39, 4.59, 0.025),
        (
            (0.724, 0.179, 1.125, 0.424),
            (0.747, 0.183, 0.889, 0.384),
            (0.733, 0.149, 0.866, 0.385),
            (0.708, 0.165, 0.905, 0.423),
            (0.766, 0.131, 0.716, 0.332),
        ),
        noise=0.1,
    ),
    "cifar100": Experiment(
        "CIFAR-100",
        "cifar100",
        _cifar(15.0),
        (None, 0.13, 0.38, 4.7, 0.085),
        (
            (0.443, 0.287, 3.072, 0.794),
            (0.451, 0.147, 2.292, 0.692),
            (0.449, 0.152, 2.254, 0.695),
            (0.428, 0.161, 2.341, 0.723),
            (0.460, 0.147, 2.140, 0.685),
        ),
    ),
    "pathmnist": Experiment(
        "PathMNIST",
        "pathmnist",
        {
            "full": Protocol(_TISSUE, 8_000, 2_000),
            "cpu": Protocol(_briefly(_TISSUE, 35), 512, 128, 360, seeds=3),
        },
        (None, 0.037, 0.25, 2.74, 0.058),
        (
            (0.826, 0.151, 2.018, 0.300),
            (0.829, 0.109, 0.589, 0.255),
            (0.828, 0.110, 0.917, 0.262),
            (0.803, 0.112, 0.939, 0.291),
            (0.833, 0.100, 1.200, 0.251),
        ),
        pool=10_000,
    ),
    "bbc-news": Experiment(
        "BBC News",
        "bbc_news",
        {
            "full": _text("FacebookAI/roberta-base", 512, 200, 5e-6),
            "cpu": _text("sentence-transformers/all-MiniLM-L6-v2", 64, 5, 1e-4),
        },
        (None, 0.0019, 0.21, 1.2, 0.0037),
        (
            (0.967, 0.032, 0.109, 0.051),
            (0.970, 0.033, 0.115, 0.049),
            (0.974, 0.050, 0.094, 0.042),
            (0.970, 0.051, 0.092, 0.042),
            (0.968, 0.034, 0.124, 0.055),
        ),
        ece_batch=8,
    ),
}
