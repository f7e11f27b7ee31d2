"""What the JAX loss does in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*arguments, **environment):
    command = [sys.executable, "-W", "error", *arguments]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.run(
        command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True
    )


def test_sharding_without_torch():
    result = python("-m", "loss.sharded", XLA_FLAGS="--xla_force_host_platform_device_count=4")
    assert result.returncode == 0, result.stderr


def test_flax_example():
    result = python(ROOT / "examples" / "flax_example.py")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) > 0.97


def test_missing_jax_says_what_to_install():
    result = python("-c", "import sys; sys.modules['jax'] = None; import penex.jax")
    assert result.stderr.count("Traceback") == 1
    assert 'penex.jax needs jax: run pip install ".[jax]"' in result.stderr.splitlines()[-1]
