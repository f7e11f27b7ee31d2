"""Time and peak memory. A suite's `cases` yields titles with results, PENEX's first."""

import ctypes
import gc
import statistics
import time
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory():
    """Or a peer with many buffers pays for page faults in some runs and not in others."""
    ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it rises to by itself
    ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 1 << 30)


def measure(runs, seconds=0.25, rounds=5):
    megabytes = {}
    for name, run in runs.items():
        if rounds > 1:
            run()  # loads code, and compiles
        megabytes[name] = peak_megabytes(run)
    times = median_seconds(runs, seconds, rounds)
    return {name: result(times[name], megabytes[name]) for name in runs}


def result(seconds, megabytes):
    return {"ms": float(f"{1e3 * seconds:.4g}"), "mb": max(0, round(megabytes))}


def median_seconds(runs, seconds, rounds=5):
    """Peers take turns, so that a slow moment of the machine falls on all of them."""
    times = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            stop = time.perf_counter() + seconds / rounds
            while (start := time.perf_counter()) < stop:
                run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(run):
    """The rise in resident memory during a run."""

    def read(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse an earlier one's memory unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    run()
    return read("VmHWM") - before


def by(shape):
    return " x ".join(f"{size:,}" for size in shape)
