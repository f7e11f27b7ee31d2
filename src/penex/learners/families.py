"""Which learner suits which data, and each one's name in a saved model."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from penex.learners.base import Learner
from penex.learners.defaults import choose_frontend, has_columns, has_text
from penex.learners.frontends import Frontend, Pixels, Pretrained, Terms
from penex.learners.network import Network

if TYPE_CHECKING:
    from penex.data import Dataset
    from penex.options import Fitting

# Imported on demand, so that a model loads only the libraries of its own members.
LEARNERS = {
    "mlp": "penex.learners.mlp:MLP",
    "conv": "penex.learners.conv:Conv",
    "fine_tuned": "penex.learners.fine_tuned:FineTuned",
    "head": "penex.learners.heads:Head",
    "joint_mlp": "penex.learners.heads:JointMLP",
    "probe": "penex.learners.heads:Probe",
    "means": "penex.learners.means:Means",
    "words": "penex.learners.words:Words",
    "linear": "penex.learners.linear:Linear",
    "trees": "penex.learners.trees:Trees",
}
FRONTENDS = {each.name: each for each in (Frontend, Pixels, Pretrained, Terms)}
_ROWS_FOR_A_MEAN = 50  # training rows in the average class


def choose_learners(dataset: "Dataset", options: "Fitting") -> tuple[Network, list[Learner]]:
    """What `fit` chooses among: the network that PENEX trains, and the others."""
    network = choose_learner(dataset, options.model, options.fine_tune)
    others = _for_tables(len(dataset.classes)) if has_columns(dataset) else []
    if isinstance(network.frontend, Pretrained) and network.frontend.frozen:
        others.append(_family("probe")(frontend=network.frontend))
        rows = len(dataset.labels) if dataset.parts is None else (dataset.parts == "train").sum()
        if rows >= _ROWS_FOR_A_MEAN * len(dataset.classes) and not has_columns(dataset):
            others.append(_family("means")(frontend=network.frontend))
    if has_text(dataset) and not options.fine_tune:
        others.append(_family("words")())
    return network, others


def _for_tables(classes: int) -> list[Learner]:
    from penex.learners import booster, linear, trees

    if classes > trees.MOST_CLASSES:  # the linear model, too, holds every row's logits at once
        return []
    return [trees.Trees(), linear.Linear()] if booster.is_available() else [linear.Linear()]


def choose_learner(
    dataset: "Dataset", model: str | None = None, fine_tune: bool = False
) -> Network:
    """The network that PENEX trains, given the user's options."""
    frontend = choose_frontend(dataset, model, fine_tune)
    if frontend is None:
        return _family("mlp" if dataset.kind == "table" else "conv")()
    if fine_tune:
        return _family("fine_tuned")(frontend=frontend)
    return _family("joint_mlp" if dataset.kind == "table" else "head")(frontend=frontend)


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
