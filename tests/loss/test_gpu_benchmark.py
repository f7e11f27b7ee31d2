"""The GPU benchmark runs from end to end, at tiny sizes in Triton's interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "speed" / "gpu.py"


def test_a_run_is_recorded_with_its_verdicts(tmp_path):
    pytest.importorskip("triton")
    out = tmp_path / "gpu.jsonl"
    command = [sys.executable, SCRIPT, "--device", "cpu", "--no-compiled", "--out", out]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)
    record = json.loads(out.read_text())
    for results in *record["dense"].values(), *record["head"].values():
        assert {"penex, Triton", "penex, plain torch"} < results.keys()
    assert len(record["targets"]) == 4
