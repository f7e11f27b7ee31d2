"""The kernels compile for the A100 and the H100, which needs neither."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


def test_kernels_compile(tmp_path):
    # In a process of its own, because Triton either interprets or compiles.
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "80", "90"]
    output = subprocess.check_output(command, env=environment, text=True)
    kernels = [json.loads(line) for line in output.splitlines()]
    compiled = {(kernel["name"], kernel["target"]) for kernel in kernels}
    names = ["_sums_kernel", "_rule_kernel", "_gradient_kernel"]
    assert compiled == set(itertools.product(names, ["80", "90"]))
    for kernel in kernels:
        assert kernel["spilled"] <= 8, kernel  # ptxas may trade two words for occupancy
        reads_every_logit = kernel["name"] != "_rule_kernel"
        assert kernel["vectorised"] or kernel["shape"][-1] % 16 or not reads_every_logit, kernel
