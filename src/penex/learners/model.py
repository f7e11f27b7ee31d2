"""A trained model with its preprocessing, as users hold it."""

import logging
import os
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.data import stream
from penex.data.dataset import without_quotations
from penex.data.tables.encoding import TableEncoder
from penex.data.tables.few_rows import read_few_rows
from penex.data.tables.numeric import NumericTable
from penex.errors import InputError
from penex.learners import notebook, saved
from penex.learners.decision import Decision
from penex.learners.ensemble import Ensemble
from penex.learners.frontends import Frontend
from penex.learners.inspection import Classifier, Inspectable
from penex.training.devices import choose_device

_PROBABILITIES_AT_ONCE = 4_000_000
_UNSEEN = "Values under %r, such as %r, were rare or absent in training, and are ignored."
_LOG = logging.getLogger("penex")


@dataclass(repr=False)
class Model(Inspectable):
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
        if not options and (probabilities := self._of_few_rows(data)) is not None:
            chosen = self._labels.take(self.decision.choose(probabilities))
            columns = {
                "prediction": chosen,
                **dict(zip(self._header, probabilities.T, strict=True)),
            }
            index = data.index if isinstance(data, pd.DataFrame) else None
            return pd.DataFrame(columns, index, copy=False)
        predictions = pd.concat(self.stream(data, **options), ignore_index=True)
        labels = dict(zip(self.classes, self.schema["labels"], strict=True))
        predictions["prediction"] = predictions["prediction"].map(labels)
        if isinstance(data, pd.DataFrame | pd.Series):
            predictions.index = data.index
        return predictions

    def predict_proba(self, data: Any, **options: Any) -> NDArray[np.float64]:
        """The probabilities of `predict` as an array, with a column for each of `classes_`."""
        if options or (probabilities := self._of_few_rows(data)) is None:
            probabilities = self.predict(data, **options)[self._header].to_numpy()
        return probabilities[:, self._sorted]

    def predict_labels(self, data: Any, **options: Any) -> NDArray[Any]:
        return self.predict(data, **options)["prediction"].to_numpy()

    def as_classifier(self) -> Classifier:
        """For scikit-learn's scorers that take labels from `predict`, such as "f1"."""
        return Classifier(self)

    @property
    def classes_(self) -> NDArray[Any]:
        return self._labels.to_numpy()[self._sorted]

    def stream(
        self, data: Any, *, id: str | None = None, device: str | None = None, **notation: Any
    ) -> Iterator[pd.DataFrame]:
        """`predict`, piece by piece for data of any size, with the classes as text.

        `id` names a column of a table, which is copied as text to a first column "id".
        `decimal`, `date_order`, `header`, `sheet` and `images` settle a file that is ambiguous.
        """
        choose_device(device, prefer_gpu=False)  # refuses one that is not there
        warned: set[Hashable] = set()
        for batch in stream(data, self.schema, id=id, **notation):
            if self.schema["kind"] == "table":
                self._name_unseen(NumericTable.of(batch.inputs.select_dtypes("category")), warned)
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

    def __repr__(self) -> str:
        return notebook.as_text(self.classes, self.about)

    def _repr_html_(self) -> str:
        return notebook.as_html(self.classes, self.about, self.schema)

    @cached_property
    def _labels(self) -> Any:
        return pd.Series(self.schema["labels"]).array

    @cached_property
    def _sorted(self) -> NDArray[np.intp]:
        return self._labels.to_numpy().argsort()

    @cached_property
    def _header(self) -> list[str]:
        return [f"p_{name}" for name in self.classes]

    @cached_property
    def _table_encoders(self) -> list[TableEncoder]:
        """Those of the members that read a table's own columns."""
        plain = (m.encoder for m in self.ensemble.members if m.learner.frontend == Frontend())
        return [encoder for encoder in plain if isinstance(encoder, TableEncoder)]

    def _of_few_rows(self, data: Any) -> NDArray[np.float64] | None:
        """The probabilities, if the short cut applies."""
        if len(self._table_encoders) < len(self.ensemble.members):
            return None
        if (table := read_few_rows(data, self.schema)) is None:
            return None
        self._name_unseen(table, set())
        return self.ensemble.vote({Frontend(): table})

    def _name_unseen(self, table: NumericTable, warned: set[Hashable]) -> None:
        """Warn of the first value in each column that no member knows."""
        unseen = set(table.levels if self._table_encoders else ())
        for encoder in self._table_encoders:
            unseen = unseen and unseen & encoder.unknown(table)
        for name, value in table.levels:
            if (name, value) in unseen and name not in warned:
                warned.add(name)
                _LOG.warning(_UNSEEN, name, value)

    def _predictions(self, inputs: Any, skipped: np.ndarray, device: str | None) -> pd.DataFrame:
        probabilities = self.probabilities(inputs, device)
        chosen = self.decision.choose(probabilities)
        probabilities[skipped], chosen[skipped] = np.nan, -1
        frame = pd.DataFrame(probabilities, columns=self._header)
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
