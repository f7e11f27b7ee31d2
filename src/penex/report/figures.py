"""The report's plots as inline SVG. They hold no user's text: the page has the legend."""

import io
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from penex import plots
from penex.training.objectives import BASELINE, OBJECTIVES, PENEX

FEATURED = {method: OBJECTIVES[method].colour for method in (BASELINE, *PENEX)}
COLOURS = FEATURED | {method: objective.colour for method, objective in OBJECTIVES.items()}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.edgecolor": "#b8bdc6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#eceef1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


def draw(plot: str, protocols: Mapping[str, Mapping[str, Any]]) -> dict[str, Markup]:
    """One SVG of `plot` for each protocol. `plot` is "reliability", "margins" or a curve's name."""
    return {
        protocol: chart(plot + protocol, partial(_compare, plot, methods))
        for protocol, methods in protocols.items()
    }


def chart(name: str, paint: Callable[[Axes], None]) -> Markup:
    """What `paint` draws, in the report's style. Each chart on a page needs its own `name`."""
    # The salt keeps ids the same from run to run, and apart from figure to figure.
    with style.context(["default", _STYLE, {"svg.hashsalt": name}]):
        figure = Figure(figsize=(4.4, 2.9))
        paint(figure.add_axes((0.15, 0.15, 0.82, 0.82)))  # a layout engine would draw it twice
        return _svg(figure)


def _compare(plot: str, methods: Mapping[str, Any], ax: Axes) -> None:
    for method in reversed(COLOURS):  # the featured ones on top
        if method in methods and (diagnostics := methods[method]["diagnostics"]):
            _add(ax, plot, method, diagnostics)
    if plot == "validation_log_loss" and ax.dataLim.y1 > 10 * ax.dataLim.y0 > 0:
        _logarithmic(ax)  # or one runaway loss flattens all the others


def _add(ax: Axes, plot: str, method: str, diagnostics: Mapping[str, Any]) -> None:
    featured = method in FEATURED
    line: dict[str, Any] = {"color": COLOURS[method], "linewidth": 1.7 if featured else 0.8}
    if curve := diagnostics["curves"].get(plot):
        plots.learning_curves(
            {"": curve}, ylabel=plot.replace("_", " ").capitalize(), ax=ax, **line
        )
    elif featured and plot == "reliability":
        plots.draw_reliability(**diagnostics["reliability"], ax=ax, **line)
    elif featured and plot == "margins":
        plots.draw_margins(diagnostics["margin_quantiles"], ax=ax, **line)


def _logarithmic(ax: Axes) -> None:
    ax.set_yscale("log")
    ax.minorticks_off()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if ax.dataLim.y1 < 1e3 else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=metadata, transparent=True)
    svg = text.getvalue()
    return Markup(re.sub(r'(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :]))
