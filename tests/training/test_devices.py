import os
import subprocess
import sys

from penex.options import Reproducing
from penex.reproduction.running import choose_preset

WORKER = "from penex.training.devices import worker_number as n; print(n()[0], flush=True); input()"


def test_live_workers_have_numbers_of_their_own(tmp_path):
    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        worker = subprocess.Popen([sys.executable, "-c", WORKER], env=environment, **pipes)
        return worker, int(worker.stdout.readline())

    (first, zero), (second, one) = start(), start()
    first.communicate(b"\n")
    third, reused = start()
    for worker in second, third:
        worker.communicate(b"\n")
    assert (zero, one, reused) == (0, 1, 0)


def test_a_clusters_gpu_need_not_be_on_this_machine():
    options = Reproducing(scheduler="tcp://127.0.0.1:1", device="cuda:63")
    assert choose_preset(options) == "full"
    assert options.local_device is None
