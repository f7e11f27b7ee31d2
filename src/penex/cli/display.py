"""What the commands show in the terminal. Users' text is never read as markup or escapes."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from penex.cli.text import escaped, message
from penex.workflows import notes

_ROWS_SHOWN = 40


class _Terminal(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """Every string passes through here, in a table's cell too."""
        return super().render_str(escaped(text), **options)


def terminal(stderr: bool = False) -> Console:
    return _Terminal(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextmanager
def progress() -> Iterator[Callable[[str, float, int], None]]:
    """Bars on a terminal; elsewhere a line for each quarter of a stage."""
    console = terminal(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:
        stages: dict[str, Any] = {}
        quarters: dict[str, float] = {}

        def update(stage: str, done: float, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total)
            bars.update(stages[stage], completed=done)
            if not console.is_terminal and quarters.get(stage) != 4 * done // total:
                quarters[stage] = 4 * done // total
                console.print(f"{stage}: {round(done, 2):g}/{total}")

        yield update


def description(data: Mapping[str, Any]) -> None:
    console = terminal()
    console.print(_headline(data), style="bold")
    missing = data["missing"]
    columns = {
        name: kind + (f", {missing[name]:,} missing" if name in missing else "")
        for name, kind in data["columns"].items()
    }
    sections = [
        (("Class", "Rows"), data["classes"]),
        (("Column", "Read as"), columns),
        (("Part", "Rows"), data["parts"]),
        (("Left out", "Why"), data["left_out"]),
    ]
    for headers, rows in sections:
        if rows:
            console.print(_table(headers, rows))
    _say(console, notes.on_reading({**data, "left_out": {}}))


def comparison(results: Mapping[str, Any], out: Path) -> None:
    from penex.cli.tables import print_results

    console, data, settings = terminal(), results["data"], results["settings"]
    console.print(f"\n{_headline(data)}", style="bold")
    if noise := settings["label_noise"]:
        console.print(f"{100 * noise:g}% of the labels were changed, except in the test rows.")
    if size := settings["train_size"]:
        console.print(f"Training and validation used {size:,} rows.")
    _say(console, notes.on_reading(data) + notes.on_comparison(results, out))
    print_results(results, console)
    console.print(
        f"\nReport:  {out / 'report.html'}\nResults: {out / 'results.json'}", soft_wrap=True
    )
    if "saved_model" in settings:
        _say_how_to_predict(console, out / "model")
    else:
        console.print("Model:   none is saved from this study; penex fit makes one.")


def model(trained: Any, out: Path) -> None:
    from penex.cli.tables import print_model

    console, about = terminal(), trained.about
    warnings = about["verdict"]["warnings"].values()  # they come last, with the verdict
    _say(console, [note for note in notes.on_reading(about) if note not in warnings])
    _say(console, notes.on_model(trained.schema["columns"], out))
    print_model(trained, console)
    console.print(f"\nReport:  {out / 'report.html'}", soft_wrap=True)
    _say_how_to_predict(console, out)


def audit(summary: Mapping[str, Any], out: Path) -> None:
    console = terminal()
    console.print(f"\n{_headline(summary['data'])}", style="bold")
    _say(console, notes.on_reading(summary["data"]))
    console.print(f"\n{summary['headline']}.", style="bold")
    console.print("\n".join([*summary["sentences"], ""]))
    lines = [f"Report:  {out / 'report.html'}", f"Labels:  {out / 'labels.csv'}"]
    if summary["checked"]:
        lines.append(f"Model:   {summary['commands']['fit_now']}")
    if rows := summary["to_check"]:
        lines.append(f"Check:   {rows:,} rows, in {out / 'review.html'} or to-check.csv")
        lines.append(f"Save as: {out / summary['saved_as']}")
        lines.append(f"Then:    {summary['commands']['audit']}")
    console.print("\n".join([*lines, *summary["notes"]]), soft_wrap=True)


def _say(console: Console, lines: list[str]) -> None:
    for line in lines:
        console.print(message(line))


def _say_how_to_predict(console: Console, folder: Path) -> None:
    console.print(f"Model:   penex predict {shlex.quote(str(folder))} NEW_DATA", soft_wrap=True)


def _headline(data: Mapping[str, Any]) -> str:
    things = {"table": "rows", "images": "images", "text": "texts"}[data["kind"]]
    size = " of about {1} x {0} pixels".format(*data["image_size"]) if data["image_size"] else ""
    target = f" (column {data['target']})" if data["target"] else ""
    return (
        f"{data['name']}: {data['rows']:,} {things}{size} in {len(data['classes'])} classes{target}"
    )


def _table(headers: tuple[str, str], rows: Mapping[str, Any]) -> Table:
    table = Table(*headers, box=box.SIMPLE_HEAD)
    for name, value in islice(rows.items(), _ROWS_SHOWN):
        table.add_row(name, f"{value:,}" if isinstance(value, int) else message(value))
    if len(rows) > _ROWS_SHOWN:
        table.add_row(f"and {len(rows) - _ROWS_SHOWN:,} more", "penex inspect --json lists all")
    return table
