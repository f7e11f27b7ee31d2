"""Fill the page's template."""

from collections.abc import Mapping
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from penex.report import labels
from penex.report.advice import advise


def render(results: Mapping[str, Any]) -> str:
    """The HTML page for the content of a results.json. It has no scripts and loads nothing."""
    from penex.report import figures  # a model's page does without matplotlib's slow import

    return (
        environment()
        .get_template("page.html")
        .render(
            results,
            advice=advise(results),
            guessing=results.get("guessing"),
            outcome=labels.verdict(results),
            titles=results["methods"] | results["references"],
            figures=figures,
            labels=labels,
        )
    )


def environment(*packages: str) -> Environment:
    """Finds the report's templates and style, and those of other `packages`."""
    return Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in ("penex.report", *packages)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
