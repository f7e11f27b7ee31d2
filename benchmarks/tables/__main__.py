"""Rebuild the docs' tables from the recorded runs.

    python benchmarks/tables

results/reproduce holds copies of the results.json of `penex reproduce`, each named for its
experiment and preset. The other records are written by the scripts of the same name.
"""

import re

import of_checks
import of_fit
import of_losses
import of_paper
import of_speed
from cells import DOCS

TABLES = of_checks.TABLES | of_fit.TABLES | of_losses.TABLES | of_paper.TABLES | of_speed.TABLES


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def rebuilt(page):
    """`page`, with the table after each comment `<!-- NAME -->` made anew."""
    return re.sub(
        r"(<!-- (.*) -->\n\n)(\|.*\n)*", lambda each: each[1] + markdown(*TABLES[each[2]]()), page
    )


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(rebuilt(page.read_text("utf-8")), "utf-8")
