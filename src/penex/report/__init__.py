"""Results in, one self-contained HTML page out."""

from penex.report.page import render

__all__ = ["render"]
