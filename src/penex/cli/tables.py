"""The scores of a model and of a comparison, in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from penex.cli.text import message
from penex.report import labels
from penex.report.model import contribution, score_rows

_COLOURS = {"better": "green", "worse": "red", "": ""}
_DIVERGED_SHOWN = 5


def print_model(model: Any, console: Console) -> None:
    """Print what it is made of, its scores and last, where the eye lands, the verdict."""
    about, verdict = model.about, model.about["verdict"]
    if about["without_penex"]:
        table = _plain_table("Model", "Share", "Accuracy", "Log loss")
        for each in about["learners"]:
            scores = f"{each['share']:.0%}", f"{each['accuracy']:.1%}", f"{each['log_loss']:.3f}"
            table.add_row(each["title"], *scores)
        console.print()
        console.print(table)
    else:
        console.print(f"\nTrained {about['model']}.")
    console.print(contribution(about))

    parts, rows = score_rows(model)
    table = _plain_table("Score", *(name for part in parts for name in (part, "guessing")))
    for title, pairs in rows:
        table.add_row(title, *(cell for own, guess in pairs for cell in (own, Text(guess, "dim"))))
    console.print()
    console.print(table)
    console.print()
    style = "bold" if verdict["outcome"] == "better" else "bold red"
    console.print(verdict["headline"], style=style)
    for warning in verdict["warnings"]:
        console.print(warning, style="yellow")
    console.print(verdict["summary"])
    if model.decision.threshold or model.decision.weights:
        console.print(verdict["decision"])


def print_results(results: Mapping[str, Any], console: Console) -> None:
    """Print the scores, the diverged runs and last, where the eye lands, the verdict."""
    titles, verdict = results["methods"] | results["references"], results["verdict"]

    def say(text: str = "", style: str = "") -> None:
        console.print(Text(message(text), style))  # a `Text` is never read as markup

    for protocol, rows in results["protocols"].items():
        say(f"\n{labels.PROTOCOLS[protocol]}", "bold")
        console.print(_table(rows, titles))
    say("\n± is a 95% interval. 'vs CE' is the log loss minus cross-entropy's, row by row.", "dim")

    if diverged := results["diverged"]:
        say(f"\nDiverged runs: {len(diverged)}", "bold yellow")
        for run in sorted(diverged, key=lambda run: run["stage"] != "final")[:_DIVERGED_SHOWN]:
            say(f"- {labels.divergence(run, titles)}")
        if len(diverged) > _DIVERGED_SHOWN:
            say(f"- and {len(diverged) - _DIVERGED_SHOWN} more, listed in the report")

    say(f"\nVerdict: {labels.headline(results)}", "bold")
    say("\n\n".join(verdict[part] for part in ("summary", "last_epoch", "overall")))
    for note in verdict["caveats"] + results["settings"].get("notes", []):
        say(f"\n{note}", "yellow")


def _plain_table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _table(rows: Mapping[str, Any], titles: Mapping[str, str]) -> Table:
    table = _plain_table("Method", "Accuracy", "Log loss", "vs CE", "Brier", "ECE")
    for method, row in rows.items():
        accuracy, log_loss, brier, ece = (
            labels.score(row["scores"][metric], metric) for metric in labels.METRICS
        )
        table.add_row(
            Text(titles[method], "bold" if method.startswith("penex") else ""),
            Text(accuracy) + _radius(row["scores"], "accuracy"),
            Text(log_loss) + _radius(row["scores"], "log_loss"),
            _versus(row["versus_cross_entropy"]),
            brier,
            ece,
        )
    return table


def _versus(differences: Mapping[str, Any] | None) -> Text:
    if differences is None:
        return Text()
    difference = differences["log_loss"]
    colour = _COLOURS[labels.direction(difference, "log_loss")]
    mean = labels.number(difference["mean"], "log_loss", "+")
    return Text(mean, colour) + _radius(differences, "log_loss")


def _radius(estimates: Mapping[str, Any], metric: str) -> Text:
    return Text(labels.radius(estimates[metric], metric), "dim")
