"""Plots of calibration, margins and training.

Each function draws on `ax`, or on a new pyplot figure, and returns the Axes. Pass that to the next
call to compare models. Other keywords, such as `label` and `color`, go to `Axes.plot`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from penex import metrics
from penex.errors import needs_extra

with needs_extra("cli", "penex.plots"):
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, PercentFormatter


def reliability_diagram(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    bins: int = 15,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Accuracy against confidence, for `target` (rows,) and scores (rows, classes).

    A calibrated model follows the diagonal. Larger dots hold more rows.
    """
    binned = metrics.reliability(target, logits=logits, probabilities=probabilities, bins=bins)
    return draw_reliability(*binned, ax=ax, **style)


def margin_distribution(
    target: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The share of rows with a margin up to x, for `target` (rows,) and scores (rows, classes).

    The height at 0 is the error rate.
    """
    margins = metrics.margins(target, logits=logits, probabilities=probabilities)
    return draw_margins(margins, ax=ax, **style)


def learning_curves(
    curves: Mapping[str, ArrayLike],
    *,
    ylabel: str = "Validation log loss",
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A line for each name in `curves`, from one value an epoch. None and NaN leave gaps."""
    ax = _axes(ax, xlabel="Epoch", ylabel=ylabel)
    for name, curve in curves.items():
        values = np.asarray(curve, dtype=float)
        dot = {"marker": "o"} if len(values) == 1 else {}  # one point makes no line
        _line(ax, np.arange(1, len(values) + 1), values, label=name, **dot | style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return ax


def draw_reliability(
    confidence: ArrayLike,
    accuracy: ArrayLike,
    rows: ArrayLike,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A reliability diagram from the bins of `metrics.reliability`."""
    ax = _axes(ax, xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.03), ylim=(-0.03, 1.03))
    _guide(ax, (0, 0), (1, 1))
    colour = _line(ax, confidence, accuracy, **style)
    share = np.divide(rows, np.asarray(rows).sum())
    ax.scatter(confidence, accuracy, s=4 + 150 * share, color=colour, linewidths=0, zorder=3)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    return ax


def draw_margins(margins: ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """A margin distribution from margins, or from evenly spaced quantiles of them."""
    ax = _axes(ax, xlabel="Margin", ylabel="Rows with at most this margin", ylim=(0, 1.03))
    _guide(ax, (0, 0), (0, 1))
    ordered = np.sort(np.asarray(margins, dtype=float))
    _line(ax, ordered, np.arange(1, len(ordered) + 1) / len(ordered), **style)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _axes(ax: Axes | None, **properties: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(**properties)
    return ax


def _guide(ax: Axes, start: tuple[int, int], end: tuple[int, int]) -> None:
    if not ax.lines:  # else an earlier model drew it
        ax.axline(start, end, color="0.6", linestyle="--", linewidth=0.8)


def _line(ax: Axes, x: ArrayLike, y: ArrayLike, *, label: str | None = None, **style: Any) -> Any:
    """Draw a line, add its label to the legend as plain text, and return its colour."""
    (line,) = ax.plot(x, y, label=label, **style)
    if label:
        # Left to itself, `legend` drops "_a" and typesets "$x$".
        named = [each for each in ax.lines if not str(each.get_label()).startswith("_child")]
        for text in ax.legend(handles=named).get_texts():
            text.set_parse_math(False)
    return line.get_color()
