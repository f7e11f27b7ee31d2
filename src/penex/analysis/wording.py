"""A model's scores in plain sentences, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from penex.analysis.assessment import is_worse
from penex.analysis.guessing import beats_guessing
from penex.learners.decision import Decision
from penex.shares import percent

Scores = Mapping[str, Any]
_FEW_ROWS = 30  # outside the largest class
_AIMS = {
    "balanced_accuracy": "the best balanced accuracy",
    "f1": "the best F1",
    "precision": "precision, at some cost in recall",
    "recall": "recall, at some cost in precision",
}


def judge_model(
    scores: Mapping[str, Any], details: Scores, classes: list[str], decision: Decision, usual: str
) -> dict[str, Any]:
    """`scores` are those on "validation" rows, and on any "test", "nested" and "latest" ones.

    `usual` is the largest class.
    """
    main, validation = scores[details["part"]], scores["validation"]
    worse = [p for p in ("latest", "test") if p in scores and is_worse(scores[p], validation)]
    summary = _performance(main, details, classes, decision, usual)
    if not beats_guessing(scores):
        outcome, headline = "guessing", "No better than guessing"
        if main["rows"] - max(details["classes"]["actual"]) < _FEW_ROWS:
            headline += ", as far as so few examples can show"
        warnings = {
            "guessing": "The model's lead over guessing, if any, is no more than luck would give, "
            "so do not rely on it. It needs more rows, inputs that say more, or better labels."
        }
    elif worse:
        outcome, first = "worse", scores[worse[0]]
        headline = f"Worse on the {worse[0]} rows: {_drop(first, validation)}"
        if "latest" in worse:
            summary = f"The other figures mix all dates. {summary}"
        warnings = {part: _shortfall(part, scores[part], validation) for part in worse}
    else:
        outcome, headline, warnings = "better", _headline(main, classes, decision), {}
    return {
        "outcome": outcome,
        "headline": headline,
        "summary": summary,
        "decision": describe_decision(decision, classes),
        "warnings": warnings,
    }


def describe_decision(decision: Decision, classes: list[str]) -> str:
    aim = _AIMS.get(decision.aim)
    if decision.threshold is not None and decision.positive is not None:
        why = f"for {aim}" if aim else "giving up a little accuracy to find the rare class"
        name, threshold = classes[decision.positive], decision.threshold
        return f"It predicts {name!r} from a probability of {threshold:g}, {why}."
    if decision.weights:
        why = f"for {aim}" if aim else "so that it finds some of them"
        return f"It favours rare classes over a slightly likelier common one, {why}."
    return "It predicts the likeliest class."


def _headline(scores: Scores, classes: list[str], decision: Decision) -> str:
    if decision.positive is not None and 0 < scores["guessing"]["precision"] < 0.4:
        return (
            f"Finds {percent(scores['recall'])} of {classes[decision.positive]!r}, and is right "
            f"{percent(scores['precision'])} of the times it says so"
        )
    return (
        f"Right {percent(scores['accuracy'])} of the time, "
        f"against {percent(scores['guessing']['accuracy'])} by guessing"
    )


def _performance(
    scores: Scores, details: Scores, classes: list[str], decision: Decision, usual: str
) -> str:
    rows = "test rows" if details["part"] == "test" else "held-out rows"
    overall = (
        f"On {scores['rows']:,} {rows}, it is right {scores['accuracy']:.1%} of the time, give or "
        f"take {196 * scores['accuracy_error']:.1f} points; always answering {usual!r} gives "
        f"{scores['guessing']['accuracy']:.1%}."
    )
    hits, actual, predicted = (details["classes"][key] for key in ("hits", "actual", "predicted"))
    if (positive := decision.positive) is None:
        missed = sum(rows > 0 and not found for found, rows in zip(hits, actual, strict=True))
        return overall + (
            f" It never finds {missed:,} of the {len(classes):,} classes." * (missed > 0)
        )
    if not actual[positive]:
        return f"{overall} None of them is {classes[positive]!r}."
    false = predicted[positive] - hits[positive]
    return (
        f"{overall} It finds {hits[positive]:,} of the {actual[positive]:,} that are "
        f"{classes[positive]!r}, with {false:,} false alarm{'s' * (false != 1)}; picking as many "
        f"at random would find {predicted[positive] * actual[positive] / scores['rows']:,.0f}."
    )


def _shortfall(part: str, scores: Scores, usual: Scores) -> str:
    guess = f"Guessing is right on {percent(scores['guessing']['accuracy'])} of them."
    if part == "test":
        return (
            f"The model does worse on your {scores['rows']:,} test rows than on held-out training "
            f"rows: {_drop(scores, usual)}. {guess} The two sets differ; trust the test rows."
        )
    return (
        f"Trained on earlier rows, the model does worse on the latest {scores['rows']:,}, whose "
        f"{scores['column']!r} is {scores['since']} or later: {_drop(scores, usual)}. {guess} The "
        "data changes over time, so expect the lower figure on new rows. Fit again often, or on "
        "recent rows only, and try without the date."
    )


def _drop(scores: Scores, usual: Scores) -> str:
    """In accuracy, unless that hardly fell, as with a rare class."""
    fall = usual["accuracy"] - scores["accuracy"]
    if fall < 0.03 and None not in (scores["auc"], usual["auc"]):
        return f"an AUC of {scores['auc']:.2f}, down from {usual['auc']:.2f}"
    return f"{percent(scores['accuracy'])} right, down from {percent(usual['accuracy'])}"
