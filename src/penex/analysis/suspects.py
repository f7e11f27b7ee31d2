"""The rows most likely to be mislabelled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from penex.analysis.outcome import Suspect
from penex.data import Dataset, Split

_LISTED = 25


def find_suspects(dataset: Dataset, beliefs: Sequence[tuple[Split, NDArray[Any]]]) -> list[Suspect]:
    """Rank labels by their mean probability under the models of several splits.

    `beliefs` are as a `Task` gives them. A model that trained on a row may have memorised
    it, so it counts only where no other has seen that row with that label.
    """
    frames = []
    for split, values in beliefs:
        rows = np.concatenate([split.train, split.validation, split.test])
        frame = pd.DataFrame(values, columns=["own", "suggestion", "top"])
        held_out = np.arange(len(rows)) >= len(split.train)
        frames.append(frame.assign(row=rows, label=split.labels[rows], held_out=held_out))
    if not frames:
        return []
    views = pd.concat(frames, ignore_index=True)
    # Added noise differs between splits; the first split's is the one listed.
    views = views[views["label"] == beliefs[0][0].labels[views["row"]]]
    views = views[views["held_out"] == views.groupby("row")["held_out"].transform("max")]
    views = views.assign(mean=views.groupby("row")["own"].transform("mean"))
    doubted = views[views["suggestion"] != views["label"]].sort_values(
        ["mean", "own"], kind="stable"
    )
    return [
        Suspect(
            view["row"],
            view["label"],
            int(view["suggestion"]),
            view["mean"],
            view["top"],
            added_noise=bool(view["label"] != dataset.labels[view["row"]]),
        )
        for view in doubted.drop_duplicates("row").head(_LISTED).to_dict("records")
    ]
