"""Which network to train, and how: every default in one place."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    network: Literal["mlp", "conv", "paper", "pretrained"]
    epochs: int
    batch_size: int
    learning_rate: float  # the centre of the search
    weight_decay: float
    dropout: float = 0.0
    widths: tuple[int, ...] = ()
    backbone: str | None = None  # the name or folder of a pretrained network
    patience: int | None = None  # epochs without improvement before stopping; None never stops

    @property
    def stacks(self) -> bool:
        """Whether many fits run as one, in batched matrix products."""
        return self.network == "mlp"


@dataclass(frozen=True)
class PublishedRecipe(Recipe):
    """The paper's way to train: a constant learning rate, and clipped gradients."""

    clip: float = 5.0  # the largest norm of a gradient
    side: int = 32  # of the images


MLP = Recipe("mlp", 40, 128, 1e-2, 0.05, 0.1, (128, 128))


def mlp(rows: int, effort: int = 1) -> Recipe:
    """For tables, given the number of training rows.

    A final model can afford more `effort` than each of a comparison's many fits.
    """
    batch_size = 32 if rows < 200 else 64 if rows < 500 else 128 if rows < 8000 else 256
    return replace(MLP, epochs=effort * _epochs(rows, 160_000, 12, 40), batch_size=batch_size)


def head(rows: int, effort: int = 1) -> Recipe:
    """For frozen features, whose hundreds of dense columns want a lower rate."""
    return replace(mlp(rows, effort), learning_rate=3e-3)


def conv(rows: int, effort: int = 1) -> Recipe:
    epochs = effort * _epochs(rows, 24_000, 12, 40)
    return Recipe("conv", epochs, 64, 3e-3, 0.05, widths=(32, 64, 128))


def fine_tuning(rows: int, backbone: str) -> Recipe:
    return Recipe("pretrained", _epochs(rows, 6000, 3, 10), 16, 5e-5, 0.01, backbone=backbone)


def _epochs(rows: int, examples: int, fewest: int, most: int) -> int:
    """Enough passes to see about this many examples."""
    return min(max(round(examples / rows), fewest), most)
