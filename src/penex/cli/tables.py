"""The scores of a model and of a comparison, in the terminal."""

from collections.abc import Mapping
from textwrap import indent
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from penex.cli.text import message
from penex.report import labels
from penex.report.advice import advise
from penex.report.model import contribution, score_rows

_COLOURS = {"better": "green", "worse": "red", "": ""}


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
    for warning in verdict["warnings"].values():
        console.print(warning, style="yellow")
    console.print(verdict["summary"])
    if model.decision.threshold or model.decision.weights:
        console.print(verdict["decision"])


def print_results(results: Mapping[str, Any], console: Console) -> None:
    """Print the early-stopped scores and last, where the eye lands, the advice."""
    advice = advise(results)

    def say(text: str = "", style: str = "") -> None:
        console.print(Text(message(text), style))  # a `Text` is never read as markup

    say()
    console.print(_table(results, advice.method))
    say("On test rows, with 95% intervals. 'vs CE' is the log loss minus cross-entropy's.", "dim")
    if diverged := results["diverged"]:
        say(f"Diverged runs: {len(diverged)}; the report lists them.", "yellow")
    for note in results["verdict"]["caveats"] + results["settings"].get("notes", []):
        say(note, "yellow")
    say(f"\nVerdict: {labels.verdict(results)}.")
    say(advice.headline, "bold" if advice.method else "bold red")
    say(advice.reason)
    if advice.code:
        console.print(indent(advice.code.replace("\n\n", "\n"), "    "), soft_wrap=True)


def _plain_table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _table(results: Mapping[str, Any], advised: str | None) -> Table:
    titles = results["methods"] | results["references"]
    table = _plain_table("Method", "Accuracy", "AUC", "Log loss", "vs CE")
    for method, row in results["protocols"]["early_stopped"].items():
        accuracy, log_loss = (
            Text(labels.score(row["scores"][metric], metric)) + _radius(row["scores"], metric)
            for metric in ("accuracy", "log_loss")
        )
        title = Text(titles[method], "bold" if method == advised else "")
        auc, versus = labels.auc(row), _versus(row["versus_cross_entropy"])
        table.add_row(title, accuracy, auc, log_loss, versus)
    if guess := results.get("guessing"):
        cells = f"{guess['accuracy']:.1%}", labels.auc(guess), f"{guess['log_loss']:.3f}"
        table.add_row("Guessing", *cells, style="dim")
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
