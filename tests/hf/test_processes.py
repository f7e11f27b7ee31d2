"""Two real processes, launched once by torchrun, against one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hf import ranks


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run(
        [*torchrun, *loopback, "-m", "hf.ranks", str(folder)],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]},
        check=True,
    )
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.fixture(scope="module")
def one_process():
    model, x, y, held_out = ranks.problem()
    ranks.fit(model, x, y)
    best_possible = ranks.log_loss(lambda inputs: 2 * inputs[:, :3], *held_out)
    assert ranks.log_loss(model, *held_out) < best_possible + 0.02
    return ranks.log_loss(model, *held_out)


@pytest.mark.parametrize(("wrapper", "trouble"), ranks.CASES)
def test_quality_is_that_of_one_process(wrapper, trouble, findings, one_process):
    first, second = (each[f"{wrapper} {trouble}"] for each in findings)
    assert first == second
    assert first == pytest.approx(one_process, abs=0.001 if trouble == "none" else 0.01)


def test_trainer_weighs_targets_equally_across_processes(findings):
    for each in findings:
        assert each["trainer"]["processes"] == 2
        assert each["trainer"]["eval_loss"] == pytest.approx(each["trainer"]["log_loss"], rel=1e-5)


def test_trainer_resumes_each_process_from_its_own_rows(findings):
    assert all(each["resumes"] for each in findings)
