import os

import numpy as np
import pytest

from penex.errors import InputError
from penex.learners.mlp import MLP
from penex.options import Computing
from penex.runs import workers


@pytest.fixture
def call(tmp_path):
    np.save(path := tmp_path / "features.npy", np.arange(3))
    local = workers.LocalWorkers(Computing(workers=1))
    return lambda work: dict(local.run(MLP(), [(work, path)], None, lambda: None))[0]


def test_work_that_arrives_as_idle_workers_end_is_done(call, monkeypatch):
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0)
    assert [call(lambda features, context: features.sum()) for _ in "ab"] == [3, 3]


def test_a_worker_that_dies_is_reported(call):
    with pytest.raises(InputError, match="A worker process died"):
        call(lambda features, context: os._exit(1))
