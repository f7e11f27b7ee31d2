"""Which network to train, and how: every default in one place."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    network: Literal["mlp", "conv", "pretrained"]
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


def mlp(rows: int) -> Recipe:
    """For tables and frozen features. `rows` is the number of training rows."""
    batch_size = 64 if rows < 1500 else 128 if rows < 8000 else 256
    return Recipe("mlp", _epochs(rows, 200_000, 15, 60), batch_size, 6e-3, 0.05, 0.1, (128, 128))


def conv(rows: int) -> Recipe:
    return Recipe("conv", _epochs(rows, 24_000, 12, 40), 64, 3e-3, 0.05, 0.0, (32, 64, 128))


def fine_tuning(rows: int, backbone: str) -> Recipe:
    return Recipe("pretrained", _epochs(rows, 6000, 3, 10), 16, 5e-5, 0.01, backbone=backbone)


def _epochs(rows: int, examples: int, fewest: int, most: int) -> int:
    """Enough passes to see about this many examples."""
    return min(max(round(examples / rows), fewest), most)
