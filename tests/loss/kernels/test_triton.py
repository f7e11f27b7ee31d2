"""The dense kernels, beyond the suites that reach them through the `path` fixture."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import (
    assert_close,
    bind,
    differentiate,
    general,
    problem,
    relative_error,
    tensors,
)
from torch.autograd import gradcheck, gradgradcheck

from penex import penex_loss

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def backward_name(device, soft=False, **options):
    logits, target = tensors(*problem((2, 3, 4), soft=soft), device=device)
    return penex_loss(logits.requires_grad_(), target, **options).grad_fn.name()


def test_the_switch(kernel_device, monkeypatch):
    assert backward_name(kernel_device) == "DefaultTritonLossBackward"
    assert backward_name(kernel_device, alpha=-0.6) == "TritonLossBackward"
    monkeypatch.setenv("PENEX_TRITON", "0")
    assert backward_name(kernel_device) == "EagerLossBackward"
    monkeypatch.delenv("PENEX_TRITON")
    assert backward_name(kernel_device) == "EagerLossBackward"
    monkeypatch.setenv("PENEX_TRITON", "yes")
    with pytest.raises(ValueError, match="PENEX_TRITON must be 0 or 1, not 'yes'"):
        backward_name(kernel_device)


def test_what_no_kernel_covers_takes_the_plain_path(kernel_device, monkeypatch):
    assert backward_name(kernel_device, soft=True) == "EagerLossBackward"
    assert backward_name(kernel_device, label_smoothing=0.1) == "EagerLossBackward"
    assert backward_name("meta") == "EagerLossBackward"
    monkeypatch.setattr("penex.loss.kernels.triton._INTERPRETED", False)
    assert backward_name("cpu") == "EagerLossBackward"


def test_missing_triton_is_named(kernel_device, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ModuleNotFoundError, match="PENEX_TRITON=1 needs Triton"):
        backward_name(kernel_device)


def test_the_plain_path_does_not_import_triton():
    code = (
        "import sys, torch, penex\n"
        "penex.penex_loss(torch.zeros(2, 3, 4), torch.zeros(2, 4).long())\n"
        "assert 'triton' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((37, 507), 1), ((6, 8193), 1), ((1031, 3), 1), ((2, 35, 11, 13), 1), ((3, 7, 257), -1)],
)
def test_no_less_accurate_than_the_plain_path(kernel_device, monkeypatch, shape, dim, dtype):
    logits, target = problem(shape, dim=dim, ignored=0.2)
    logits = torch.tensor(logits - 100, dtype=dtype)
    truths = oracle.evaluate(logits.double(), target, 1024.0, dim=dim)
    ours = general(logits, target, 1024.0, dim=dim, device=kernel_device)
    monkeypatch.setenv("PENEX_TRITON", "0")
    plain = general(logits, target, 1024.0, dim=dim, device=kernel_device)
    for result, rival, truth in zip(ours, plain, truths, strict=True):
        assert result.dtype == rival.dtype
        assert relative_error(result, truth) < 1.05 * relative_error(rival, truth) + 5e-6


def test_the_maximum_may_come_after_whole_blocks_of_masked_classes(kernel_device):
    logits, _ = problem((3, 13_000))
    logits[0, :9000], logits[1, -1], logits[2, 0] = -np.inf, 900, 900
    target = np.full(3, 12_000)
    actual = general(logits, target, device=kernel_device)
    for ours, truth in zip(actual, oracle.evaluate(logits, target), strict=True):
        assert_close(ours, truth)


def test_sliced_sequences_are_not_copied(kernel_device):
    from penex.loss.kernels.triton.dense import by_groups

    logits, target = problem((3, 6, 5), dim=2)
    whole = torch.tensor(logits, device=kernel_device)
    assert by_groups(whole[:, :-1], 2).data_ptr() == whole.data_ptr()
    loss = bind(target[:, 1:], kernel_device, dim=2)
    _, gradient = differentiate(lambda z: loss(z[:, :-1]), whole)
    assert_close(gradient[:, :-1].cpu(), oracle.evaluate(logits[:, :-1], target[:, 1:], dim=2)[1])


@pytest.mark.parametrize("far_axis", range(3))
def test_offsets_beyond_32_bits(kernel_device, far_axis):
    """Each stride fits in 32 bits. A CPU commits only the few pages that are touched."""
    logits, target = problem((3, 3, 3), dim=2)
    strides = [9, 3, 1]
    strides[far_axis] = 2**30 + 16
    spread = torch.empty_strided((3, 3, 3), strides, dtype=torch.float16, device=kernel_device)
    spread.copy_(torch.tensor(logits))
    value, gradient = differentiate(bind(target, kernel_device, dim=2), spread)
    true_value, true_gradient = oracle.evaluate(logits.astype(np.float16), target, dim=2)
    assert_close(value, true_value, 3e-6)
    assert_close(gradient.cpu(), true_gradient, 1e-3)


def test_second_derivatives_and_repeated_backward_passes(kernel_device):
    logits, target = problem((4, 3), ignored=0.3)
    loss, logits = bind(target, kernel_device), torch.tensor(logits, requires_grad=True)
    assert gradcheck(loss, logits, rtol=1e-6, atol=1e-7, fast_mode=True)
    assert gradgradcheck(loss, logits, rtol=1e-6, atol=1e-7, fast_mode=True)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_host_reads_no_value(kernel_device, monkeypatch, reduction):
    logits, target = tensors(*problem((2, 3, 4), ignored=0.3), device=kernel_device)
    with monkeypatch.context() as patch:
        for read in ("item", "tolist", "numpy", "__bool__", "__float__", "__int__"):
            patch.setattr(torch.Tensor, read, lambda *_, read=read: pytest.fail(read))
        patch.setattr("penex.loss.dense.functional.are_plain", lambda *_: False)  # looks on a CPU
        penex_loss(logits.requires_grad_(), target, reduction=reduction).sum().backward()


@needs_cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_the_host_never_waits(device):
    logits, target = tensors(*problem(ignored=0.3), device=device)
    torch.cuda.set_sync_debug_mode("error")
    try:
        penex_loss(logits.requires_grad_(), target).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_cuda
def test_more_than_two_billion_logits(kernel_device):
    """Copies of a few rows have those rows' loss and gradient."""
    if torch.cuda.mem_get_info()[0] < 15e9:
        pytest.skip("needs 15 GB")
    logits, target = problem((8, 2**17))
    logits, copies = torch.tensor(logits, dtype=torch.bfloat16), 2**11 + 1
    loss = bind(np.tile(target, copies), kernel_device)
    value, gradient = differentiate(loss, logits.to(kernel_device).repeat(copies, 1), copies)
    true_value, true_gradient = oracle.evaluate(logits.double(), target)
    assert_close(value, true_value, 1e-5)
    assert_close(gradient[-8:].double().cpu(), true_gradient, 2**-8)
