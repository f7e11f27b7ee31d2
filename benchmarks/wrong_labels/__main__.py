"""How much of the accuracy that wrong labels cost is won back by checking a few of them.

    python benchmarks/wrong_labels DATA [--cache FOLDER] [--only SET]...

DATA is laid out as docs/wrong-labels.md describes. The rivals need cleanlab.
Each finished case is a line of results/wrong_labels.jsonl, and is not run again.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import cases
import sets
from product import product
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parents[1] / "results" / "wrong_labels.jsonl"
REAL_SEEDS, HARM_SEEDS = 2, 5


def plan():
    for case, names, noises, seeds in [
        ("checks", sets.REAL, ["real"], [0]),
        ("floor", sets.TABLES, ["uniform"], [0]),
        ("checks", sets.TABLES, sets.NOISES, [0]),
        ("floor", sets.REAL, ["real"], [0]),
        ("checks", sets.REAL, ["real"], range(1, REAL_SEEDS)),
        ("harm", sets.TABLES, ["uniform", "feature"], range(HARM_SEEDS)),
        ("product", sets.FILES, ["real"], [0]),
    ]:
        for seed, name, noise in itertools.product(seeds, names, noises):
            yield {"case": case, "data": name, "noise": noise, "seed": seed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "penex-features"))
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--only", action="append")
    arguments = parser.parse_args()
    lines = arguments.out.read_text().splitlines() if arguments.out.exists() else []
    done = [json.loads(line) for line in lines]
    for case in plan():
        if case["data"] not in (arguments.only or [case["data"]]):
            continue
        if any(case.items() <= record.items() for record in done):
            continue
        name, seed = case["data"], case["seed"]
        record = case | {"held_out": name in sets.HELD_OUT}
        if case["case"] == "product":
            record |= product(name, arguments.data)
        else:
            data = sets.load(name, case["noise"], seed, arguments.data, arguments.cache)
            record["rows"] = len(data.given)
            with threadpool_limits(1):
                record |= getattr(cases, case["case"])(data.shuffled(seed), seed)
        with arguments.out.open("a") as file:
            print(json.dumps(record), file=file)
        print(*case.values(), f"({time.process_time():.0f} s so far)", flush=True)


if __name__ == "__main__":
    main()
