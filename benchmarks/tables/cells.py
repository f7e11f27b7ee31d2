"""What the tables share. Each table is a function that gives a header and rows."""

import json
from pathlib import Path

import pandas as pd
from scipy import stats

RESULTS = Path(__file__).parents[1] / "results"
DOCS = Path(__file__).parents[2] / "docs"


def records(name):
    return [json.loads(line) for line in (RESULTS / f"{name}.jsonl").read_text().splitlines()]


def signed(value, digits=1):
    return "" if pd.isna(value) else f"{value:+z.{digits}f}"


def over_data_sets(values, digits, sign=""):
    """The mean, with Student's 95% interval."""
    radius = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():{sign}.{digits}f} ± {radius:.{digits}f}"
