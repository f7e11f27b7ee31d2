"""Which classes a sampled loss looks at."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# The tickets in one stratum. Whole numbers keep the odds exact on devices that lack float64.
_TICKETS = 1 << 36


class Proposal:
    """Draws `num_samples` classes, uniformly or in proportion to `frequencies`.

    The classes are cut into strata of equal probability, and each gives one draw. A class that
    would be drawn more than once on average has a stratum to itself, so its term is exact.
    Only construction takes time in proportion to the number of classes.
    """

    def __init__(self, classes: int, num_samples: int, frequencies: Tensor | None = None) -> None:
        if not isinstance(num_samples, int | np.integer) or num_samples < 1:
            raise ValueError(f"num_samples must be an integer of at least 1, not {num_samples!r}")
        self.classes, self.num_samples = classes, min(int(num_samples), classes)
        # Not a module's buffers, which DDP would broadcast at every step.
        self._table: list[Tensor] | None = None
        if frequencies is not None:
            self._table = _allot(_checked(frequencies, classes), self.num_samples)

    def draw(self, sets: int, device: torch.device) -> Tensor:
        """Classes of shape (sets, num_samples)."""
        size = self.classes if self._table is None else _TICKETS
        strata = torch.arange(self.num_samples, device=device)
        # Spaced evenly round each stratum, the sets between them cover as many classes as they can.
        spacing = torch.arange(sets, device=device)[:, None] * size // sets
        tickets = strata * size + (torch.randint_like(strata, size) + spacing) % size
        if self._table is None:
            return tickets // self.num_samples
        order, edges, _ = self._table = [each.to(device) for each in self._table]
        return order[torch.searchsorted(edges, tickets, right=True) - 1]

    def rates(self, classes: Tensor) -> Tensor:
        """How often a set holds each of `classes`, on average."""
        if self._table is None:
            return torch.full_like(classes, self.num_samples / self.classes, dtype=torch.float32)
        return self._table[2].to(classes.device)[classes]


def draw_rates(frequencies: NDArray[np.float64], draws: int) -> NDArray[np.float64]:
    """How often each class is among the `draws`: in proportion to its frequency, but at most 1."""
    remaining = np.sort(frequencies).cumsum()[::-1]
    # Draws for each unit of frequency, were the 0, 1, 2, ... commonest classes to take one each.
    scales = (draws - np.arange(draws)) / remaining[:draws]
    return np.minimum(1, frequencies * scales.max())


def _allot(frequencies: NDArray[np.float64], draws: int) -> list[Tensor]:
    """The classes from the commonest down, the edges of their runs of tickets, and all rates."""
    order = np.argsort(-frequencies, kind="stable")
    rates = draw_rates(frequencies, draws)
    ends = rates[order].cumsum()
    edges = np.append(0, ends / ends[-1] * (draws * _TICKETS)).round().astype(np.int64)
    return [torch.from_numpy(each) for each in (order, edges, rates.astype(np.float32))]


def _checked(frequencies: Tensor, classes: int) -> NDArray[np.float64]:
    values = torch.as_tensor(frequencies, device="cpu").detach().double().numpy()
    if values.shape != (classes,):
        raise ValueError(f"frequencies needs shape ({classes},), not {values.shape}")
    for extreme in values.min(), values.max():
        if not 0 < extreme < math.inf:
            raise ValueError(
                f"frequencies must be finite and above 0, not {extreme:g}: a class that is never "
                "drawn is never penalised. Add 1 to counts"
            )
    return values
