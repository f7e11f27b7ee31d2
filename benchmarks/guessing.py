"""How much evidence `fit` finds in random labels, where all of it comes from selection.

    python benchmarks/guessing.py

Each fit, with default options, is a line of results/guessing.jsonl. The same command resumes.
"""

import json
import logging
from itertools import product
from pathlib import Path

import numpy as np

import penex

RECORD = Path(__file__).parent / "results" / "guessing.jsonl"
SEEDS = 8
# Rows, columns, and the share of each class.
TABLES = [
    (60, 10, [0.5, 0.5]),
    (200, 50, [0.5, 0.5]),
    (200, 10, [0.1] * 10),
    (600, 10, [0.5, 0.5]),
    (600, 10, [0.95, 0.05]),
]


def main() -> None:
    logging.getLogger("penex").setLevel(logging.ERROR)
    RECORD.touch()
    done = len(RECORD.read_text().splitlines())
    for number, (_, (rows, columns, shares)) in enumerate(product(range(SEEDS), TABLES)):
        if number < done:
            continue
        random = np.random.default_rng(number)
        labels = random.choice(len(shares), rows, p=shares)
        about = penex.fit(random.normal(size=(rows, columns)), target=labels, workers=1).about
        record = {"seed": number, "rows": rows, "columns": columns, "shares": shares}
        record |= {name: round(about["validation"][name], 3) for name in ("evidence", "auc")}
        record["nested"] = round(about["nested"]["evidence"], 3) if "nested" in about else None
        record["outcome"] = about["verdict"]["outcome"]
        with RECORD.open("a") as file:
            print(json.dumps(record), file=file)
    records = [json.loads(line) for line in RECORD.read_text().splitlines()]
    found = [each["evidence"] for each in records]
    passed = sum(each["outcome"] != "guessing" for each in records)
    print(f"Median {np.median(found):.1f} nats, and at most {max(found):.1f}.")
    print(f"{passed} of {len(found)} fits are called better than guessing.")


if __name__ == "__main__":
    main()
