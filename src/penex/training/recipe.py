"""What the loop must know of a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    epochs: int
    batch_size: int
    learning_rate: float  # the centre of the search
    weight_decay: float
    patience: int | None = None  # epochs without improvement before stopping; None never stops
    beta2: float = 0.99  # Adam's
    cosine: bool = True  # a short warm-up and a cosine decay, or else a constant rate
    clip: float | None = None  # the largest norm of a gradient

    prediction_rows: ClassVar[int]  # the batch size when predicting

    @abstractmethod
    def build(self, inputs: int, classes: int, members: int) -> "nn.Module":
        """A fresh network from a batch to logits of shape (members, rows, classes).

        With several members, the first axis of every parameter is the member.
        """
