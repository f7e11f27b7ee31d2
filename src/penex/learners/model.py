"""A trained model with its preprocessing, as users hold it."""

import logging
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from penex.data import stream
from penex.data.dataset import without_quotations
from penex.data.tables.encoding import Category, TableEncoder
from penex.errors import InputError
from penex.learners import saved
from penex.learners.decision import Decision
from penex.learners.ensemble import Ensemble
from penex.training.devices import choose_device

_PROBABILITIES_AT_ONCE = 4_000_000
_UNSEEN = "Values under %r, such as %r, were rare or absent in training, and are ignored."
_LOG = logging.getLogger("penex")


@dataclass
class Model:
    """Made by `penex.fit` or `penex.load`."""

    classes: list[str]
    about: dict[str, Any]  # the loss, its settings and its scores
    schema: dict[str, Any]
    ensemble: Ensemble
    decision: Decision = field(default_factory=Decision)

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
        self, data: Any, *, id: str | None = None, device: str | None = None, **notation: Any
    ) -> Iterator[pd.DataFrame]:
        """`predict`, piece by piece for data of any size, with the classes as text.

        `id` names a column of a table, which is copied as text to a first column "id".
        `decimal`, `date_order`, `header`, `sheet` and `images` settle a file that is ambiguous.
        """
        choose_device(device, prefer_gpu=False)  # refuses one that is not there
        warned: set[str] = set()
        for batch in stream(data, self.schema, id=id, **notation):
            for name, value in self._unseen(batch.inputs) if self.schema["kind"] == "table" else ():
                if name not in warned:
                    warned.add(name)
                    _LOG.warning(_UNSEEN, name, value)
            for note in batch.notes:
                if note not in warned:
                    warned.add(note)
                    _LOG.warning("%s", note)
            for what in dict.fromkeys(batch.skipped.values()):
                _LOG.warning("No prediction for %s.", what)
            skipped = np.isin(np.arange(len(batch.inputs)), list(batch.skipped))
            # Files come in short batches, and only rows in batches that may need cutting.
            size = max(256, _PROBABILITIES_AT_ONCE // len(self.classes))
            for start in range(0, len(skipped) or 1, size):
                part = slice(start, start + size)
                inputs = batch.inputs[part] if len(skipped) > size else batch.inputs
                predictions = self._predictions(inputs, skipped[part], device)
                if batch.names is not None:
                    predictions.insert(0, "id" if id else "file", batch.names[part])
                yield predictions

    def probabilities(self, inputs: Any, device: str | None = None) -> np.ndarray:
        """For inputs of the type that `Dataset.inputs` has."""
        if not len(inputs):
            return np.empty((0, len(self.classes)))
        return self.ensemble.probabilities(inputs, device)

    def with_threshold(self, threshold: float) -> "Model":
        """A copy that predicts the positive one of two classes from this probability upward.

        Its `about` still describes the original.
        """
        return replace(self, decision=self.decision.at(threshold, len(self.classes)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new folder, which appears whole or not at all."""
        about = without_quotations(self.about)
        facts = {"classes": self.classes, "about": about, "schema": self.schema}
        facts["decision"] = asdict(self.decision)
        saved.write(Path(folder).expanduser(), facts, self.ensemble)

    def _unseen(self, frame: pd.DataFrame) -> Iterator[tuple[str, str]]:
        """Each column with a category that no member knows, and the first such one."""
        encoders = [m.encoder for m in self.ensemble.members if isinstance(m.encoder, TableEncoder)]
        for name, column in frame.select_dtypes("category").items():
            values = column.drop_duplicates()
            encodings = (encoder.columns[name] for encoder in encoders)
            unseen = [each.unseen(values) for each in encodings if isinstance(each, Category)]
            if unseen and (strange := values[np.all(unseen, axis=0)]).size:
                yield name, strange.iloc[0]

    def _predictions(self, inputs: Any, skipped: np.ndarray, device: str | None) -> pd.DataFrame:
        probabilities = self.probabilities(inputs, device)
        chosen = self.decision.choose(probabilities)
        probabilities[skipped], chosen[skipped] = np.nan, -1
        frame = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in self.classes])
        frame.insert(0, "prediction", pd.array(self.classes, "str").take(chosen, allow_fill=True))
        return frame


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a model's folder, or that of a comparison. Nothing outside it is read."""
    folder = Path(folder).expanduser()
    if (folder / "run.json").exists() and (folder / "model").exists():
        folder /= "model"
    if not (folder / "model.json").is_file():
        raise InputError(f"{folder} is not a model: it has no model.json. Make one with penex fit.")
    facts, ensemble = saved.read(folder)
    return Model(**facts, ensemble=ensemble)
