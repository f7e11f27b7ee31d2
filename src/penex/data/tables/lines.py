"""Text files without a separator: a label and a text on each line, or columns set with spaces."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

import pyarrow as pa

from penex.data.files import blocks
from penex.data.tables.layout import HEAD_ROWS, Layout
from penex.errors import InputError

PREFIX = "__label__"  # fastText's
CELL = re.compile(r'"[^"\n]*"|[^ \t]+')


def are_labelled(sample: str, evenness: float, layout: Layout) -> bool:
    """Whether lines begin with one of a few words, and go on in prose.

    `evenness` is the share of lines that a separator splits into the same number of cells.
    """
    if layout.trained:
        header = re.split(r"[\t;,|]", sample.partition("\n")[0].replace('"', "").lower())
        return (
            layout.trained.get("layout") == "lines" and not layout.header and "text" not in header
        )
    rows = [line.split() for line in sample.split("\n") if line.strip()]
    counts = Counter(row[0] for row in rows)
    if rows and all(word.startswith(PREFIX) for word in counts):
        return True
    repeated = sum(count for count in counts.values() if count > 1)
    numbered = all(map(str.isdigit, counts)) and "\t" not in sample
    plain = (numbered or evenness < 0.9) and not layout.header and len(counts) > 1
    return plain and counts[rows[0][0]] > 1 and repeated > 0.9 * len(rows) and _is_prose(rows)


def read_lines(file: TextIO, name: str, layout: Layout) -> Iterator[pa.Table]:
    """The columns "label" and "text". New data need not have the labels."""
    about = {"layout": "lines", "notes": f"Each line of {name} is read as a label and a text."}
    for block in blocks(file):
        rows = [[*line.split(maxsplit=1), ""] for line in block.split("\n") if line.strip()]
        labels, texts = [row[0].removeprefix(PREFIX) for row in rows], [row[1] for row in rows]
        if not layout.trained and any(text.startswith(PREFIX) for text in texts):
            raise InputError(f"Lines of {name} have several labels; penex needs one for each.")
        if layout.trained and not _begin_with_labels(rows, layout.trained["labels"]):
            texts = [" ".join(row) for row in rows]
        yield pa.table({"label": labels, "text": texts}, metadata=None if layout.trained else about)


def _begin_with_labels(rows: list[list[str]], classes: list[object]) -> bool:
    known = set(map(str, classes))
    return all(row[0].startswith(PREFIX) or row[0] in known for row in rows)


def are_aligned(sample: str, name: str, layout: Layout) -> bool:
    """Whether spaces split nearly all lines into the same number of cells, other than words."""
    if re.search(r"(?i)\.[ct]sv", name) or len(layout.trained.get("columns", ())) == 1:
        return False
    rows = [cells for line in sample.split("\n")[:HEAD_ROWS] if (cells := CELL.findall(line))]
    widths = Counter(map(len, rows[1:])).most_common(1)
    return any(width > 1 and n >= 0.9 * len(rows) - 1 for width, n in widths) and not _is_prose(
        rows
    )


def with_tabs(text: str) -> str:
    split = CELL.findall if '"' in text else str.split
    return "\n".join("\t".join(split(line)) for line in text.split("\n"))


def _is_prose(rows: list[list[str]]) -> bool:
    words = [word for row in rows[:HEAD_ROWS] for word in row[1:]]
    return sum(word[0].isalpha() and not word[-1].isdigit() for word in words) > len(words) / 2
