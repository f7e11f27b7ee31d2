"""`penex reproduce` in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from penex.cli import display
from penex.options import Reproducing
from penex.reproduction import running
from penex.reproduction.published import EXPERIMENTS
from penex.runs.store import open_store
from penex.training.objectives import OBJECTIVES

_HEADINGS = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "brier": "Brier",
    "batch_ece": "Batch ECE",
    "ece": "ECE",
}


def reproduce(name: str, out: Path | None, options: Reproducing) -> None:
    for each in ["theory", *EXPERIMENTS] if name == "all" else [name]:
        if out is None:
            preset = "" if each == "theory" else f"-{running.choose_preset(options)}"
            folder = Path("penex-runs", each + preset)
        else:
            folder = out.expanduser() / (each if name == "all" else "")
        if each == "theory":
            _theory(folder)
        else:
            with display.progress() as progress:
                results = running.reproduce(each, folder, options, progress)
            _experiment(results, folder)


def _theory(out: Path) -> None:
    from penex import theory

    console = display.terminal()
    with open_store(out, {"command": "reproduce theory"}), console.status("Testing the claims"):
        results = theory.run(out)
    for claim in results["claims"]:
        verdict = Text("Holds: ", "green") if claim["holds"] else Text("Does not hold: ", "red")
        console.print(Text("\n") + verdict + Text(claim["claim"], "bold"))
        console.print(claim["finding"])
    console.print(f"\nReport:  {out / 'report.html'}", soft_wrap=True)


def _experiment(results: Mapping[str, Any], out: Path) -> None:
    console, differences = display.terminal(), results["differences"]
    scale = "the published protocol" if results["preset"] == "full" else "the small CPU preset"
    console.print(f"\n{results['title']}, {scale}", style="bold")
    if differences:
        console.print(f"Not the paper's set-up: {'; '.join(differences)}.", style="yellow")
    console.print("\nLast epoch, with the paper's figures in brackets", style="bold")
    console.print(_table(results["methods"], "last_epoch", results["published"]))
    console.print("\nEarly stopping and a temperature, which the paper leaves out", style="bold")
    console.print(_table(results["methods"], "early_stopped", {}))
    seeds = len(next(iter(results["methods"].values()))["runs"])
    console.print(
        f"\nSeeds: {seeds}. The paper's ECE is a mean over batches, which is biased upward.",
        style="dim",
    )
    console.print(f"Results, with intervals and each seed: {out / 'results.json'}", soft_wrap=True)


def _table(methods: Mapping[str, Any], ending: str, published: Mapping[str, Any]) -> Table:
    table = Table(
        "Method", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False
    )
    for heading in _HEADINGS.values():
        table.add_column(heading, no_wrap=True)

    def cell(method: str, metric: str) -> Text:
        ours, theirs = methods[method][ending], published.get(method, {}).get(metric)
        text = Text(_short(ours[metric]["mean"]) if ours else "diverged")
        return text if theirs is None else text + Text(f" ({_short(theirs)})", "dim")

    for method in methods:
        table.add_row(OBJECTIVES[method].title, *(cell(method, metric) for metric in _HEADINGS))
    return table


def _short(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")
