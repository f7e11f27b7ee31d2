"""Wall time and peak memory of whole commands, as a user would run them.

    python benchmarks/commands.py "compare table.csv --out run" "predict model new.csv" ...

Memory is the peak of the command and its workers together, sampled ten times a second.
"""

import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure(line):
    program = Path(sys.executable).with_name("penex")
    start, peak = time.perf_counter(), 0
    with psutil.Popen([program, *shlex.split(line)], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error, psutil.TimeoutExpired):
                family = [command, *command.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
                command.wait(0.1)
    seconds = time.perf_counter() - start
    print(f"{seconds:8.2f} s {peak / 1e6:6.0f} MB  exit {command.wait()}  penex {line}", flush=True)


if __name__ == "__main__":
    for line in sys.argv[1:]:
        measure(line)
