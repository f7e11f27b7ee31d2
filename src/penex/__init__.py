"""PENEX: a drop-in for cross-entropy that overfits less."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from penex.errors import InputError, needs_extra

if TYPE_CHECKING:
    from penex import baselines, metrics, noise, paper, plots
    from penex.learners.model import Model, load
    from penex.loss.binary import BinaryPENEXLoss, binary_penex_loss
    from penex.loss.dense.functional import is_shared, penex_loss
    from penex.loss.dense.module import PENEXLoss
    from penex.loss.head.linear import LinearPENEXLoss, linear_evaluate, linear_penex_loss
    from penex.workflows.audit import audit
    from penex.workflows.compare import compare
    from penex.workflows.fit import fit
    from penex.workflows.inspect import inspect

__all__ = [
    "BinaryPENEXLoss",
    "InputError",
    "LinearPENEXLoss",
    "Model",
    "PENEXLoss",
    "audit",
    "baselines",
    "binary_penex_loss",
    "compare",
    "fit",
    "inspect",
    "is_shared",
    "linear_evaluate",
    "linear_penex_loss",
    "load",
    "metrics",
    "noise",
    "paper",
    "penex_loss",
    "plots",
]

# Names load on first use, so that the command line starts without torch.
_HOMES = {
    "BinaryPENEXLoss": "penex.loss.binary",
    "LinearPENEXLoss": "penex.loss.head.linear",
    "Model": "penex.learners.model",
    "PENEXLoss": "penex.loss.dense.module",
    "audit": "penex.workflows.audit",
    "binary_penex_loss": "penex.loss.binary",
    "compare": "penex.workflows.compare",
    "fit": "penex.workflows.fit",
    "inspect": "penex.workflows.inspect",
    "is_shared": "penex.loss.dense.functional",
    "linear_evaluate": "penex.loss.head.linear",
    "linear_penex_loss": "penex.loss.head.linear",
    "load": "penex.learners.model",
    "penex_loss": "penex.loss.dense.functional",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'penex' has no attribute {name!r}")
    home = _HOMES.get(name)
    with needs_extra("cli", f"penex.{name}"):
        module = import_module(home or f"penex.{name}")
    globals()[name] = getattr(module, name) if home else module
    return globals()[name]
