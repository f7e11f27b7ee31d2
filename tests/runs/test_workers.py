import os
import sys
import time

import numpy as np
import pytest

from penex.errors import InputError
from penex.learners.mlp import MLP
from penex.options import Computing
from penex.reproduction.published import EXPERIMENTS
from penex.runs import workers


@pytest.fixture
def call(tmp_path):
    np.save(path := tmp_path / "features.npy", np.arange(3))
    local = workers.LocalWorkers(Computing(workers=1))
    return lambda work: dict(local.run(MLP(), [(work, path)], None, lambda: None))[0]


def test_work_that_arrives_as_idle_workers_end_is_done(call, monkeypatch):
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0)
    assert [call(lambda features, context: features.sum()) for _ in "ab"] == [3, 3]


@pytest.mark.parametrize(("preset", "is_shared"), [("full", False), ("cpu", True)])
def test_a_fit_of_the_full_protocol_has_all_the_cores(monkeypatch, preset, is_shared):
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 4)
    learner = EXPERIMENTS["cifar10"].protocols[preset].learner
    assert workers.LocalWorkers(Computing(device="cpu")).count(learner) == (4 if is_shared else 1)


def test_a_worker_that_dies_is_reported(call):
    with pytest.raises(InputError, match="A worker process died"):
        call(lambda features, context: os._exit(1))


def test_a_worker_that_grows_as_if_importing_torch_is_kept(call):
    def grow(features, context):
        sys.ballast = np.ones(50_000_000)
        time.sleep(1.1)  # loky looks for leaks once a second

    before = call(lambda features, context: os.getpid())
    call(grow)
    assert call(lambda features, context: (delattr(sys, "ballast"), os.getpid())[1]) == before
