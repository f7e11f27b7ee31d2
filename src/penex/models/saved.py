"""A trained model with its preprocessing, and its folder of safetensors and JSON."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from penex.data import Batch, stream
from penex.data.files import reason
from penex.data.tables.encoding import Category, TableEncoder
from penex.errors import InputError
from penex.models.ensemble import Ensemble, Member
from penex.models.frontend import Frontend
from penex.storage import check_version, new_folder, write_json
from penex.training.devices import choose_device
from penex.training.networks import member_weights
from penex.training.recipes import Recipe

FORMAT_VERSION = 1
_BACKBONE = "body.model."  # fine-tuned weights are stored once, in the form that Transformers reads
_UNSEEN = "Values under %r, such as %r, were not seen in training, and are ignored."
_LOG = logging.getLogger("penex")


@dataclass
class Model:
    """Made by `penex.fit` or `penex.load`."""

    classes: list[str]
    about: dict[str, Any]  # the loss, its settings and its scores
    schema: dict[str, Any]
    frontend: Frontend
    ensemble: Ensemble

    def predict(self, data: Any, **options: Any) -> pd.DataFrame:
        """A row for each input, in order: "prediction", and a column "p_CLASS" for each class.

        `data` is a path, a DataFrame, an array or a list of texts. A folder adds a column "file".
        An unreadable file, or a file's empty row or total, keeps its row, with no prediction.
        Options are those of `stream`.
        """
        predictions = pd.concat(self.stream(data, **options), ignore_index=True)
        labels = dict(zip(self.classes, self.schema["labels"], strict=True))
        predictions["prediction"] = predictions["prediction"].map(labels)
        if isinstance(data, pd.DataFrame | pd.Series):
            predictions.index = data.index
        return predictions

    def stream(
        self,
        data: Any,
        *,
        id: str | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        device: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`predict`, piece by piece for data of any size, with the classes as text.

        `id` names a column of a table, which is copied as text to a first column "id".
        """
        on = choose_device(device, small=self.ensemble.recipe.stacks)
        for member in self.ensemble.members:
            member.network.to(on)
        batches = stream(data, self.schema, id=id, decimal=decimal, date_order=date_order)
        warned: set[str] = set()
        for batch in batches:
            for name, value in self._unseen(batch.inputs) if self.schema["kind"] == "table" else ():
                if name not in warned:
                    warned.add(name)
                    _LOG.warning(_UNSEEN, name, value)
            predictions = self._predictions(batch, device)
            if batch.names is not None:
                predictions.insert(0, "id" if id else "file", batch.names)
            yield predictions

    def _unseen(self, frame: pd.DataFrame) -> Iterator[tuple[str, str]]:
        """Each column with a category that no member knows, and the first such one."""
        encoders = [member.encoder for member in self.ensemble.members if member.encoder]
        for name, column in frame.select_dtypes("category").items():
            values = column.drop_duplicates()
            encodings = (encoder.columns[name] for encoder in encoders)
            unseen = [each.unseen(values) for each in encodings if isinstance(each, Category)]
            if unseen and (strange := values[np.all(unseen, axis=0)]).size:
                yield name, strange.iloc[0]

    def _predictions(self, batch: Batch, device: str | None) -> pd.DataFrame:
        probabilities = self.probabilities(batch.inputs, device)
        chosen = probabilities.argmax(1)
        for what in dict.fromkeys(batch.skipped.values()):
            _LOG.warning("No prediction for %s.", what)
        probabilities[[*batch.skipped]], chosen[[*batch.skipped]] = np.nan, -1
        frame = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in self.classes])
        frame.insert(0, "prediction", pd.array(self.classes, "str").take(chosen, allow_fill=True))
        return frame

    def probabilities(self, inputs: Any, device: str | None = None) -> np.ndarray:
        """For inputs of the type that `Dataset.inputs` has."""
        if not len(inputs):
            return np.empty((0, len(self.classes)))
        if self.schema["kind"] == "table":
            return self.ensemble.probabilities(inputs)
        on, rows = choose_device(device), np.arange(len(inputs))
        parts = np.array_split(rows, 1 + len(rows) // 1024)
        features = (self.frontend.features(inputs, part, on) for part in parts)
        return np.concatenate([self.ensemble.probabilities(part) for part in features])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new folder, which appears whole or not at all."""
        members = self.ensemble.members
        with new_folder(Path(folder).expanduser()) as draft:
            if self.frontend.backbone is not None:
                body: Any = (
                    self.frontend.backbone if self.frontend.frozen else members[0].network.body
                )
                try:
                    body.save(draft / "backbone")
                except Exception as error:  # the writers in Rust report a full disk their own way
                    raise OSError(getattr(error, "errno", None), reason(error)) from error
            for number, member in enumerate(members):
                weights = member_weights(member.network, 0, 1)
                own = {
                    name: each for name, each in weights.items() if not name.startswith(_BACKBONE)
                }
                (draft / f"member-{number}.safetensors").write_bytes(save(own))
            description = {
                "format_version": FORMAT_VERSION,
                "classes": self.classes,
                "about": self.about,
                "schema": self.schema,
                "backbone": self.frontend.name,
                "recipe": asdict(self.ensemble.recipe),
                "members": [
                    {"temperature": m.temperature, "encoder": m.encoder and m.encoder.to_json()}
                    for m in members
                ],
            }
            write_json(draft / "model.json", description)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a model's folder, or that of a comparison. Nothing is downloaded."""
    folder = Path(folder).expanduser()
    if (folder / "run.json").exists() and (folder / "model").exists():
        folder /= "model"
    if not (folder / "model.json").is_file():
        raise InputError(f"{folder} is not a model: it has no model.json. Make one with penex fit.")
    try:
        with torch.random.fork_rng([]):  # a backbone draws the weights that it lacks
            return _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"The model in {folder} is damaged ({cause}); copy or fit it again."
        ) from error


def _read(folder: Path) -> Model:
    saved = json.loads((folder / "model.json").read_bytes())
    check_version(folder, saved["format_version"], FORMAT_VERSION)
    recipe, frontend, tuned = Recipe(**saved["recipe"]), Frontend(), {}
    if saved["backbone"]:
        from penex.training.backbones import load_backbone  # needs transformers

        copy = str(folder / "backbone")
        backbone = load_backbone(copy)
        frontend = Frontend(saved["backbone"], backbone, frozen=recipe.backbone is None)
        if not frontend.frozen:
            recipe, tuned = (
                replace(recipe, backbone=copy),
                backbone.model.state_dict(prefix=_BACKBONE),
            )
    members = [
        Member.of(
            recipe,
            len(saved["classes"]),
            tuned | load_file(folder / f"member-{number}.safetensors"),
            member["temperature"],
            member["encoder"] and TableEncoder.from_json(member["encoder"]),
        )
        for number, member in enumerate(saved["members"])
    ]
    return Model(
        saved["classes"], saved["about"], saved["schema"], frontend, Ensemble(recipe, members)
    )
