"""What the commands say about wrong labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from penex import noise
from penex.data import Dataset
from penex.data.checked import Checks
from penex.data.dataset import Indices
from penex.noise.corrector import can_teach
from penex.shares import percent

TRUSTED_TEST = "Scores take the test labels as right; wrong ones would inflate the log loss."
_CONFUSIONS = 12
_HARDLY_BETTER = 0.9  # a model's errors, as a share of those of guessing


def floor_note(share: float, stated: float | None) -> str:
    """`share` is what the probabilities allow for."""
    allowing = "Probabilities are of the true class"
    if stated == share:
        return f"{allowing}, given that {percent(share)} of the labels are wrong."
    if stated:
        return (
            f"The model agrees with too many labels for {percent(stated)} to be wrong at random, "
            f"so probabilities allow for only {percent(share)}. The other errors follow a pattern, "
            "which a few checks reveal: run penex audit."
        )
    return (
        f"About {percent(share)} of the labels look wrong at random, and systematic errors would "
        f"come on top; penex audit finds them. {allowing}; `wrong_share=0` trusts the labels."
    )


def correction_note(checks: Checks, corrected: Indices, rows: Indices) -> str:
    """For a model trained on these `rows`."""
    changed = (corrected != checks.labels)[rows].sum()
    return (
        f"{(checks.classes[rows] >= 0).sum():,} checked rows led to another class for {changed:,} "
        f"of {len(rows):,} labels."
    )


def findings(
    dataset: Dataset,
    checks: Checks,
    correction: noise.Correction,
    predicted: Indices,
    floor_share: float,
    stated: bool,
) -> dict[str, Any]:
    """An audit's figures, as plain JSON. `predicted` is out of fold, from before any correction."""
    labels, answered = dataset.labels, checks.classes >= 0
    random = noise.random_rows(checks.classes, unsure=checks.unsure)
    rates = {
        "random_checks": noise.wrong_share(labels, checks.classes, random),
        "true_accuracy": noise.true_accuracy(predicted, checks.classes, random),
    }
    corrected = int((checks.classes != labels)[answered].sum())
    if can_teach(labels, checks.classes):
        basis, share = "checks", float(correction.p_wrong.mean())
    else:
        basis = "stated" if stated else "lower bound"
        share = max(floor_share, corrected / len(labels))
    if rate := rates["random_checks"]:  # which assumes nothing, unlike the corrector
        share = min(max(share, rate.low), rate.high)
    rows = pd.DataFrame({"label": labels, "suggestion": correction.suggestions})
    doubted = rows[rows["label"] != rows["suggestion"]]
    sizes, names = np.bincount(labels, minlength=len(dataset.classes)), dataset.classes
    pairs = doubted.groupby(["label", "suggestion"]).size().nlargest(_CONFUSIONS)
    by_class = np.bincount(doubted["label"], minlength=len(names))
    return {
        "wrong_share": share,
        "basis": basis,
        "doubted": len(doubted),
        "checked": int(answered.sum()),
        "corrected": corrected,
        "unsure": len(checks.unsure),
        "agreement": float((predicted == labels).mean()),
        "guessing": float(sizes.max() / len(labels)),
        **{name: rate and rate._asdict() for name, rate in rates.items()},
        "confusions": [
            {
                "label": names[label],
                "suggestion": names[other],
                "rows": count,
                "of": int(sizes[label]),
            }
            for (label, other), count in pairs.items()
        ],
        "doubted_by_class": dict(zip(names, by_class.tolist(), strict=True)),
    }


def headline(found: Mapping[str, Any]) -> str:
    share = percent(found["wrong_share"])
    if found["basis"] == "stated":
        return f"{share} of the labels are wrong, as you stated"
    if found["basis"] == "checks":
        return f"About {share} of the labels are wrong"
    if found["wrong_share"]:
        return f"At least {share} of the labels look wrong"
    return "No sign of labels that are wrong at random"


def sentences(found: Mapping[str, Any]) -> list[str]:
    """What follows the headline."""
    said = []
    if found["basis"] == "lower bound":
        said.append(
            "This is a lower bound: errors that follow a pattern look right to a model, "
            "and only checks reveal them."
        )
    if rate := found["random_checks"]:
        said.append(
            f"{rate['rows']:,} rows checked at random put the share at {percent(rate['estimate'])} "
            f"({_interval(rate)})."
        )
    elif found["checked"]:
        said.append("There is no interval, since the checked rows include no random sample.")
    if found["checked"]:
        unsure = f", and {found['unsure']:,} more had no answer" if found["unsure"] else ""
        said.append(
            f"Of {found['checked']:,} checked labels, {found['corrected']:,} were wrong{unsure}."
        )
    said.append(f"Labels for which another class is likelier: {found['doubted']:,}.")
    model = (
        f"A model trained on the labels as given agrees with {percent(found['agreement'])} of them"
    )
    if rate := found["true_accuracy"]:
        model += f"; its true accuracy is {percent(rate['estimate'])} ({_interval(rate)})"
    said.append(f"{model}.")
    if 1 - found["agreement"] > _HARDLY_BETTER * (1 - found["guessing"]):
        said.append(
            f"Always giving the commonest label would agree with {percent(found['guessing'])}, "
            "so this model is a weak judge of them."
        )
    return said


def _interval(rate: Mapping[str, float]) -> str:
    return f"95% interval {percent(rate['low'])} to {percent(rate['high'])}"
