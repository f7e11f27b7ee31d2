"""A model's folder: model.json, a safetensors file for each member, and any pretrained network."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from penex.errors import InputError
from penex.learners.base import Learner
from penex.learners.decision import Decision
from penex.learners.ensemble import Ensemble, Member
from penex.learners.families import learner_from_json
from penex.storage import check_version, checksums, new_folder, write_json

FORMAT_VERSION = 2


def write(folder: Path, facts: dict[str, Any], ensemble: Ensemble) -> None:
    members = list(ensemble.members)
    learners = list(dict.fromkeys(member.learner for member in members))
    with new_folder(folder) as draft:
        for place, learner in enumerate(learners):
            own = {n: each.weights for n, each in enumerate(members) if each.learner == learner}
            rest = list(own.values())
            if _keeper([each.frontend.to_json() for each in learners], place) == place:
                rest = learner.save(_shared_folder(draft, place), rest)
            for number, weights in zip(own, rest, strict=True):
                # safetensors would write a transposed array's bytes in the wrong order.
                arrays = {name: np.asarray(each, order="C") for name, each in weights.items()}
                _member_file(draft, number).write_bytes(save(arrays))
        description = {
            "format_version": FORMAT_VERSION,
            **facts,
            "learners": [learner.to_json() for learner in learners],
            "members": [
                {
                    "learner": learners.index(member.learner),
                    "vote": member.vote,
                    "temperature": member.temperature,
                    "encoder": member.encoder and member.encoder.to_json(),
                }
                for member in members
            ],
            "checksums": checksums(draft),
        }
        write_json(draft / "model.json", description)


def read(folder: Path) -> tuple[dict[str, Any], Ensemble]:
    try:
        saved = json.loads((folder / "model.json").read_bytes())
        check_version(folder, saved["format_version"], FORMAT_VERSION)
        if saved["format_version"] == 1:
            saved = _from_format_1(saved)
        found = checksums(folder, saved["checksums"])
        for name, checksum in saved["checksums"].items():
            if found.get(name) != checksum:
                raise ValueError(f"{name} has changed" if name in found else f"{name} is missing")
        facts = {name: saved[name] for name in ("classes", "about", "schema")}
        return facts | {"decision": Decision(**saved.get("decision", {}))}, _read(folder, saved)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The model in {folder} is damaged ({cause}); copy or fit it again."
        ) from error


def _read(folder: Path, saved: dict[str, Any]) -> Ensemble:
    learners: list[Learner] = []
    for place, each in enumerate(saved["learners"]):
        learners.append(learner_from_json(each, _shared_folder(folder, place)))
        keeper = learners[_keeper([each["frontend"] for each in saved["learners"]], place)]
        learners[place] = replace(learners[place], frontend=keeper.frontend)
    members = []
    for number, each in enumerate(saved["members"]):
        learner, weights = learners[each["learner"]], load_file(_member_file(folder, number))
        if any(np.isnan(array).any() for array in weights.values()):  # format 1 has no checksums
            raise ValueError(f"the weights of member {number} are not numbers")
        encoder = learner.encoder and learner.encoder.from_json(each["encoder"])
        member = Member(learner, encoder, weights, each["temperature"], each["vote"])
        # Both load on first use. Whatever is wrong with them should show now.
        _ = member.predictor, learner.frontend.rows_at_once
        members.append(member)
    return Ensemble(members)


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It had one "recipe" for all its members, the name of any "backbone", and no checksums."""
    recipe, backbone = saved["recipe"], saved["backbone"]
    name, own = {
        "mlp": ("mlp", ["widths", "dropout"]),
        "conv": ("conv", ["widths"]),
        "pretrained": ("fine_tuned", []),
    }[recipe["network"]]
    frontend: dict[str, Any] = {"name": "pixels" if name == "conv" else "table"}
    if backbone or name == "fine_tuned":
        frontend = {"name": "pretrained", "model": backbone, "frozen": name == "mlp"}
    kept = ["epochs", "batch_size", "learning_rate", "weight_decay", "patience", *own]
    vote = {"learner": 0, "vote": 1 / len(saved["members"])}
    return saved | {
        "learners": [{"name": name, "frontend": frontend} | {key: recipe[key] for key in kept}],
        "members": [member | vote for member in saved["members"]],
        "checksums": {},
    }


def _keeper(frontends: list[dict[str, Any]], learner: int) -> int:
    """Learners on one frozen network share the first one's copy of it."""
    return frontends.index(frontends[learner]) if frontends[learner].get("frozen") else learner


def _shared_folder(folder: Path, learner: int) -> Path:
    return folder / (f"backbone-{learner}" if learner else "backbone")


def _member_file(folder: Path, number: int) -> Path:
    return folder / f"member-{number}.safetensors"
