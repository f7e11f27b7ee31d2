"""Fill the page's template."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from penex.report import figures, labels


def render(results: Mapping[str, Any]) -> str:
    """The HTML page for the content of a results.json. It has no scripts and loads nothing."""
    environment = Environment(
        loader=PackageLoader("penex.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        results,
        headline=labels.headline(results),
        titles=results["methods"] | results["references"],
        figures=figures,
        labels=labels,
    )
