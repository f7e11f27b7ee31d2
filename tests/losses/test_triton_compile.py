"""The kernels compile for the A100 and the H100, which needs neither."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_kernels_compile(architecture, tmp_path):
    # In a process of its own, because Triton either interprets or compiles.
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), architecture]
    output = subprocess.check_output(command, env=environment, text=True)
    kernels = [json.loads(line) for line in output.splitlines()]
    assert {kernel["name"] for kernel in kernels} == {"_sums_kernel", "_gradient_kernel"}
    for kernel in kernels:
        assert kernel["target"] == architecture
        assert not kernel["spilled"], kernel
        assert kernel["vectorised"] or kernel["shape"][-1] % 16, kernel
