import os
import signal
import time

import pytest
import samples
from distributed import LocalCluster

import penex
from penex.options import Comparing
from penex.workflows.compare import run_comparison

OPTIONS = {"epochs": 4, "trials": 6, "seeds": 2}


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path):
    killed = []

    def kill_the_busiest(stage, done, total):
        if done and not killed:
            busiest = max(
                cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing)
            )
            killed.append(busiest.pid)
            os.kill(busiest.pid, signal.SIGKILL)

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster:
        options = Comparing(scheduler=cluster.scheduler_address, **OPTIONS)
        spread, _ = run_comparison(
            samples.table(), tmp_path / "spread", options, time.monotonic(), kill_the_busiest
        )
    local = penex.compare(samples.table(), out=tmp_path / "local", **OPTIONS)
    assert killed
    for key in ("trials", "protocols", "verdict", "suspects"):
        assert spread[key] == local[key]
