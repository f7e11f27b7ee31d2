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


def test_the_recorded_launches_are_todays(tmp_path):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    command = [sys.executable, benchmarks / "launches.py", tmp_path / "counts.json"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)
    counts = json.loads((tmp_path / "counts.json").read_text())
    assert counts == json.loads((benchmarks / "results" / "launches.json").read_text())
    assert counts["The default"]["triton"] <= 6
