"""PENEX: a drop-in for cross-entropy that overfits less."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from penex import baselines, metrics, paper, plots
    from penex.errors import InputError
    from penex.losses.functional import is_shared, penex_loss
    from penex.losses.module import PENEXLoss

__all__ = [
    "InputError",
    "PENEXLoss",
    "baselines",
    "is_shared",
    "metrics",
    "paper",
    "penex_loss",
    "plots",
]

# Names load on first use, so that the command line starts without torch.
_HOMES = {
    "InputError": "penex.errors",
    "PENEXLoss": "penex.losses.module",
    "is_shared": "penex.losses.functional",
    "penex_loss": "penex.losses.functional",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'penex' has no attribute {name!r}")
    home = _HOMES.get(name)
    globals()[name] = getattr(import_module(home), name) if home else import_module(f"penex.{name}")
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
