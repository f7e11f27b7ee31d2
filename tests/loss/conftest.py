import functools
import warnings

import numpy as np
import pytest
import torch

pytest.register_assert_rewrite("loss.conformance", "loss.harness")

# `make gpu` selects tests by the word "cuda".
ENGINES = ["cuda-plain", "cuda-triton"] if torch.cuda.is_available() else ["interpreted-triton"]


@pytest.fixture(params=["eager", "general", "traced", *ENGINES])
def path(request):
    """Each of the ways in which torch's loss is evaluated."""
    from loss import harness

    if request.param in ENGINES:
        return functools.partial(harness.general, device=start_engine(request))
    return getattr(harness, request.param)


@pytest.fixture(params=ENGINES)
def device(request):
    """A GPU with the kernels off and on, or else the CPU with the kernels in the interpreter."""
    return start_engine(request)


@pytest.fixture(params=ENGINES[-1:])
def kernel_device(request):
    """Where the kernels run, switched on."""
    return start_engine(request)


def start_engine(request):
    if request.param.endswith("triton"):
        pytest.importorskip("triton")
        request.getfixturevalue("monkeypatch").setenv("PENEX_TRITON", "1")
    if request.param.startswith("cuda"):
        return "cuda"
    request.getfixturevalue("arithmetic_of_a_gpu")
    return "cpu"


@pytest.fixture
def arithmetic_of_a_gpu(monkeypatch):
    """Left alone, the interpreter truncates to bfloat16 and warns of every NaN."""
    import triton.language as tl
    from triton.runtime import interpreter

    def convert(values, source, target, rounding):
        if target == tl.bfloat16:
            return torch.tensor(values).bfloat16().view(torch.uint16).numpy()
        return torch.tensor(values).view(torch.bfloat16).float().numpy()

    monkeypatch.setattr(interpreter, "_convert_float", convert)
    # Its overflow checks are slow, and report nothing outside Triton's debug mode.
    unchecked = interpreter.InterpreterOptions(sanitize_overflow=False)
    monkeypatch.setattr(interpreter.interpreter_builder, "options", unchecked)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")
        yield
