"""Time every feature beside its peers, with peak memory. It needs Linux and a C++ compiler.

    python benchmarks/speed [SUITE ...]

Each suite replaces its file in results/speed, the source of the docs' tables.
"""

import argparse
import json
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import torch
from timing import keep_freed_memory

SUITES = [
    "loss",
    "options",
    "compiled",
    "head",
    "frameworks",
    "xla",
    "training",
    "scores",
    "commands",
    "audit",
    "scale",
]
RESULTS = Path(__file__).parents[1] / "results" / "speed"


def run(suite):
    keep_freed_memory()
    torch.manual_seed(0)
    cases = {}
    for title, results in import_module(suite).cases():
        cases[title] = results
        ours = next(iter(results.values()))["ms"]
        print(f"{suite}: {title}")
        for name, each in results.items():
            figures = f"{each['ms']:12.3f} ms{each['ms'] / ours:7.2f}x{each['mb']:7.0f} MB"
            print(f"  {name:36}{figures}", flush=True)
    machine = {"cpu": torch.cpu.get_capabilities()["cpu_name"], "threads": torch.get_num_threads()}
    machine |= {name: version(name) for name in ("torch", "jax", "scikit-learn", "transformers")}
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{suite}.json").write_text(json.dumps(machine | {"cases": cases}, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if len(suites) == 1:
        run(*suites)
    else:  # each in a new process, free of the others' threads and buffers
        for suite in suites:
            subprocess.run([sys.executable, Path(__file__).parent, suite], check=True)
