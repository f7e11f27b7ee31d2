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
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def start_cluster(workers, folder):
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    return LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs=50, **loopback)


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path):
    killed = []

    def kill_the_busiest(stage, done, total):
        if done and not killed:
            busiest = max(
                cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing)
            )
            killed.append(busiest.pid)
            os.kill(busiest.pid, signal.SIGKILL)

    with start_cluster(2, tmp_path) as cluster:
        options = Comparing(scheduler=cluster.scheduler_address, **OPTIONS)
        spread, _ = run_comparison(
            samples.table(), tmp_path / "spread", options, time.monotonic(), kill_the_busiest
        )
    local = penex.compare(samples.table(), out=tmp_path / "local", **OPTIONS)
    assert killed
    for key in ("trials", "protocols", "verdict", "suspects"):
        assert spread[key] == local[key]


def test_workers_fine_tune_a_network_that_is_not_on_their_disk(tmp_path, monkeypatch):
    samples.text_backbone(tmp_path / "network")
    options = {"model": "network", "fine_tune": True, "epochs": 1, "trials": 1, "workers": 1}
    with start_cluster(1, tmp_path) as cluster:
        monkeypatch.chdir(tmp_path)  # the worker stays where that name leads nowhere
        spread = penex.fit(samples.texts(), scheduler=cluster.scheduler_address, **options)
    local = penex.fit(samples.texts(), **options)
    assert spread.about["validation"]["auc"] == local.about["validation"]["auc"] != 0.5
