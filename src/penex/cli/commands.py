"""Each command's arguments and help."""

import json as json_module
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from penex.errors import InputError
from penex.options import Auditing, Comparing, Correcting, Notation, Reading, Reproducing

_FLAT = Parameter(name="*")
_Experiment = Literal[
    "theory", "cifar10", "noisy-cifar10", "cifar100", "pathmnist", "bbc-news", "all"
]


def run(arguments: list[str], started: float) -> None:
    try:
        make_app(started)(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise InputError(" ".join(str(error).split())) from None


def make_app(started: float) -> App:
    """`started` is when the program began, which is where `--time-limit` counts from."""
    app = App(
        name="penex",
        help="Train classifiers on too little or badly labelled data.",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=(), show_default=False),
        suppress_keyboard_interrupt=False,
    )

    @app.command
    def compare(
        data: Path | None = None,
        /,
        *,
        out: Path | None = None,
        options: Annotated[Comparing | None, _FLAT] = None,
    ) -> None:
        """Train one model with each loss, and say which did best.

        The same command resumes an unfinished run.

        Args:
            data: A table, an .npz file or a folder of class folders. By default, noisy digits.
            out: The folder for the results and the report. By default, one under penex-runs.
        """
        from penex.cli import display
        from penex.workflows.compare import run_comparison

        with display.progress() as progress:
            results, out = run_comparison(data, out, options or Comparing(), started, progress)
        display.comparison(results, out)

    @app.command
    def fit(
        data: Path, /, *, out: Path, options: Annotated[Correcting | None, _FLAT] = None
    ) -> None:
        """Train a PENEX network and other models, blend the best, and save that.

        Args:
            data: A table, an .npz file or a folder of class folders.
            out: A new folder for the model.
        """
        from penex.cli import display
        from penex.workflows.fit import run_fit

        with display.progress() as progress:
            model = run_fit(data, out, options or Correcting(), started, progress)
        display.model(model, out)

    @app.command
    def audit(
        data: Path, /, *, out: Path, options: Annotated[Auditing | None, _FLAT] = None
    ) -> None:
        """Find the wrong labels, and choose the rows that are most worth checking.

        Run it again with the checked rows, or give them to penex fit.

        Args:
            data: A table, an .npz file or a folder of class folders.
            out: The folder for labels.csv, to-check.csv, review.html and report.html.
        """
        from penex.cli import display
        from penex.workflows.audit import run_audit

        with display.progress() as progress:
            found = run_audit(data, out, options or Auditing(), started, progress)
        display.audit(found.summary, out)

    @app.command
    def predict(
        model: Path,
        data: Path,
        /,
        *,
        id: str | None = None,
        threshold: float | None = None,
        device: str | None = None,
        notation: Annotated[Notation | None, _FLAT] = None,
    ) -> None:
        """Write a prediction and probabilities for each input, as CSV on standard output.

        Args:
            model: A folder made by penex fit or penex compare.
            data: A table, an .npz file, an image, a text file or a folder of them.
            id: A column to copy beside the predictions, such as a customer number.
            threshold: With two classes, predict the positive one from this probability upward.
            device: Such as cpu or cuda:1.
        """
        from penex.cli.predictions import write_csv
        from penex.learners.model import load

        loaded = load(model) if threshold is None else load(model).with_threshold(threshold)
        frames = loaded.stream(data, id=id, device=device, **vars(notation or Notation()))
        write_csv(frames, sys.stdout.buffer)

    @app.command
    def inspect(
        data: Path, /, *, json: bool = False, options: Annotated[Reading | None, _FLAT] = None
    ) -> None:
        """Show how the data was understood. Trains nothing.

        Args:
            data: A table, an .npz file or a folder of class folders.
            json: Print JSON instead of tables.
        """
        from penex.workflows.inspect import inspect

        description = inspect(data, **vars(options or Reading()))
        if json:
            print(json_module.dumps(description, indent=2))
        else:
            from penex.cli import display

            display.description(description)

    @app.command
    def reproduce(
        name: _Experiment,
        /,
        *,
        out: Path | None = None,
        options: Annotated[Reproducing | None, _FLAT] = None,
    ) -> None:
        """Run the PENEX paper's experiments, and show the results beside the published ones.

        The same command resumes an unfinished run.

        Args:
            name: The experiment. theory takes under a minute and needs no data.
            out: The folder for the results. By default, one under penex-runs.
        """
        from penex.cli.reproducing import reproduce

        reproduce(name, out, options or Reproducing())

    return app
