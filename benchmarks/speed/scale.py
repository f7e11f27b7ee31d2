"""How the time and memory of `fit` and `compare` grow from 100,000 rows to a million."""

import tempfile
from pathlib import Path

from commands import PENEX, measure, table

# A whole comparison would take most of an hour on the larger table.
COMMANDS = ["fit", "compare --trials 2 --seeds 2 --epochs 2"]


def cases():
    for command in COMMANDS:
        for rows in 100_000, 1_000_000:
            with tempfile.TemporaryDirectory() as folder:
                table(rows).to_parquet(data := Path(folder, "table.parquet"))
                ours = measure(*PENEX, *command.split(), data, "--out", Path(folder, "out"))
            yield f"{command}, {rows:,} rows", {"penex": ours}
