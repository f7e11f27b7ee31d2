"""A model in a few lines of text or HTML. The names in it are the user's, and are escaped."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from penex.data.names import listing


def as_text(classes: Sequence[str], about: Mapping[str, Any]) -> str:
    return f"<penex.Model: {about.get('model', 'a model')}; classes {listing(classes)}>"


def as_html(classes: Sequence[str], about: Mapping[str, Any], schema: Mapping[str, Any]) -> str:
    facts = {"Classes": listing(classes)}
    if columns := schema.get("columns"):
        facts["Columns"] = listing(columns)
    for part in "validation", "test":
        if scores := about.get(part):
            facts[f"On {part} rows"] = "accuracy {}, log loss {}".format(*_figures(scores))
    parts = [f"<p><b>penex.Model</b>: {escape(about.get('model', 'a model'))}</p>"]
    if verdict := about.get("verdict"):
        parts.append(f"<p><b>{escape(verdict['headline'])}</b> {escape(verdict['summary'])}</p>")
    parts.append(_table(_row("td", fact) for fact in facts.items()))
    if about.get("without_penex"):
        rows = [(e["title"], f"{e['share']:.0%}", *_figures(e)) for e in about["learners"]]
        rows.append(("the best blend without PENEX", "", *_figures(about["without_penex"])))
        header = _row("th", ("Out of fold", "Share", "Accuracy", "Log loss"))
        parts.append(_table([header, *(_row("td", row) for row in rows)]))
    parts += [f"<p>{escape(note)}</p>" for note in about.get("notes", ())]
    # The classes stop MathJax from reading the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _figures(scores: Mapping[str, float]) -> tuple[str, str]:
    return f"{scores['accuracy']:.3f}", f"{scores['log_loss']:.3f}"


def _table(rows: Iterable[str]) -> str:
    return f"<table>{''.join(rows)}</table>"


def _row(tag: str, cells: Iterable[str]) -> str:
    inner = "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{inner}</tr>"
