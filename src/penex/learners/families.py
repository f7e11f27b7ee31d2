"""Which learner suits which data, and each one's name in a saved model."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from penex.errors import InputError
from penex.learners.base import Learner
from penex.learners.frontends import Frontend, Pixels, Pretrained
from penex.learners.network import Network

if TYPE_CHECKING:
    from penex.data import Dataset
    from penex.options import Fitting

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Imported on demand, so that a model loads only the libraries of its own members.
LEARNERS = {
    "mlp": "penex.learners.mlp:MLP",
    "conv": "penex.learners.conv:Conv",
    "fine_tuned": "penex.learners.fine_tuned:FineTuned",
    "linear": "penex.learners.linear:Linear",
    "trees": "penex.learners.trees:Trees",
}
FRONTENDS = {each.name: each for each in (Frontend, Pixels, Pretrained)}


def choose_learners(dataset: "Dataset", options: "Fitting") -> tuple[Network, list[Learner]]:
    """What `fit` chooses among: the network that PENEX trains, and the others."""
    network = choose_learner(dataset.kind, options.model, options.fine_tune)
    return network, _for_tables(len(dataset.classes)) if dataset.kind == "table" else []


def _for_tables(classes: int) -> list[Learner]:
    from penex.learners import booster, linear, trees

    boosted = [trees.Trees()] if classes <= trees.MOST_CLASSES and booster.is_available() else []
    return [*boosted, linear.Linear()]


def choose_learner(kind: str, model: str | None = None, fine_tune: bool = False) -> Network:
    """The network for a `Dataset.kind`, given the user's options."""
    if kind == "table" and (model or fine_tune):
        raise InputError(
            "`model` and `fine_tune` are for images and text; name a text column with `text`."
        )
    if kind == "text":
        model = model or TEXT_ENCODER
    if model is None:
        if fine_tune:
            raise InputError("`fine_tune` needs a `model`, such as microsoft/resnet-18.")
        return _family("mlp" if kind == "table" else "conv")()
    frontend = Pretrained(model, frozen=not fine_tune)
    frontend.check_reads(kind)
    return _family("fine_tuned")(frontend=frontend) if fine_tune else _family("mlp").on(frontend)


def learner_from_json(saved: dict[str, Any], folder: Path) -> Learner:
    """The inverse of `Learner.to_json`. `folder` is the one that `Learner.save` was given."""
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
    settings = dict(fields.pop("frontend"))
    frontend = FRONTENDS[settings.pop("name")]
    if frontend is Pretrained:
        settings["copy"] = folder
    return _family(fields.pop("name"))(frontend=frontend(**settings), **fields)


def _family(name: str) -> Any:
    return resolve_name(LEARNERS[name])
