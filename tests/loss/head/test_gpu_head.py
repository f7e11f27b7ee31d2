"""The fused head as a GPU runs it, with the kernels off and on.

Without a GPU, the CPU stands in: Triton is interpreted, and products keep their half precision.
"""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from loss.harness import NORMALIZERS, assert_close, relative_error, tensors, uneven
from loss.heads import assert_matches, expected, layer, leaves

from penex import linear_penex_loss, penex_loss
from penex.loss.kernels.products import can_widen
from penex.loss.kernels.tiled import Head

CLASSES = 200  # three whole tiles and a part of one


@pytest.fixture(autouse=True)
def narrow_tiles(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr("penex.loss.kernels.triton.head._TILE_BYTES", 0)
    monkeypatch.setattr("penex.loss.kernels.triton.head._LEAST_CLASSES", 64)
    monkeypatch.setattr("penex.loss.kernels.tiled._CPU_ELEMENTS", 2000)
    monkeypatch.setattr("penex.loss.kernels.tiled._DEVICE_ELEMENTS", 2000)


@pytest.fixture
def widening_products(monkeypatch):
    """Lends the CPU the product of half precision into float32, which only CUDA has."""

    def addmm(addend, left, right, out_dtype, *, beta=1, alpha=1, out):
        assert (left.dtype, addend.dtype) == (right.dtype, out_dtype)
        return torch.addmm(addend, left.float(), right.float(), beta=beta, alpha=alpha, out=out)

    monkeypatch.setattr(
        "penex.loss.head.layer.can_widen", lambda *on: on[1].type == "cpu" or can_widen(*on)
    )
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("addmm.dtype_out", addmm, "CPU")
        yield


def on(device):
    """`heads.fused`, with the work done on `device`."""

    def loss(input, weight, bias, target, *, class_weight=None, **options):
        target, bias = torch.as_tensor(target, device=device), move(bias)
        if class_weight is not None:
            (options["weight"],) = tensors(class_weight, device=device)
        return linear_penex_loss(
            move(input), move(weight), target, linear_bias=bias, **options
        ).cpu()

    def move(tensor):
        return None if tensor is None else tensor.to(device)

    return loss


@pytest.mark.parametrize("normalizer", NORMALIZERS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_formula(device, normalizer, reduction):
    options = {"normalizer": normalizer, "reduction": reduction, "alpha": 0.3}
    class_weight = uneven(CLASSES) * (np.arange(CLASSES) % 5 > 0)
    assert_matches(layer(13, CLASSES), loss=on(device), class_weight=class_weight, **options)


@pytest.mark.parametrize("options", [{"softcap": 3}, {"label_smoothing": 0.1}], ids=str)
def test_what_no_kernel_covers(device, options):
    assert_matches(layer(13, CLASSES), loss=on(device), **options)


@pytest.mark.parametrize(
    "shape",
    [(1, 2, 2), (5, 64, 9), (9, 65, 9), (9, 256, 9), (10, 256, 9), (19, 400, 9), (70, 129, 2)],
    ids=str,
)
def test_logits_that_wait_in_the_gradient_are_not_overwritten(device, shape):
    input, weight, _, target = layer(*shape, ignored=0)
    assert_matches((input, weight, None, target), loss=on(device))


@pytest.mark.parametrize(("rows", "products"), [(4, 3), (16, 3), (32, 3.5), (120, 3.875)], ids=str)
def test_number_of_products(kernel_device, monkeypatch, rows, products):
    from penex.loss.kernels.triton import head

    fill, filled = head._fill, []
    monkeypatch.setattr(head, "_fill", lambda *arguments: filled.append(fill(*arguments)))
    *arrays, target = layer(rows, 8 * 64, 16, ignored=0)
    on(kernel_device)(*leaves(arrays), target).backward()
    assert 2 + len(filled) / 8 == products


def test_a_large_model_keeps_every_tile_in_little_further_memory(monkeypatch):
    from penex.loss.kernels.triton.head import _lay_out

    monkeypatch.undo()
    with torch.device("meta"):
        input, weight = (torch.empty(size, 4096).bfloat16() for size in (4096, 128_256))
        head = Head(input, weight, None, torch.arange(4096), 1.1, None, torch.bfloat16)
    store = _lay_out(head, needs_weight=True)
    memories = {tile.untyped_storage() for _, tile in store.tiles}
    assert store.lost == 0
    assert sum(memory.nbytes() for memory in memories) == weight.nbytes + (128 << 20)


def test_the_memory_that_held_the_logits_becomes_the_gradient(kernel_device):
    *arrays, target = layer(13, CLASSES, 16)
    input, weight, _ = (part.detach().to(kernel_device) for part in leaves(arrays))
    value = linear_penex_loss(
        input, weight.requires_grad_(), *tensors(target, device=kernel_device)
    )
    address = value.grad_fn.swept.of_weight.data_ptr()
    value.backward()
    assert weight.grad.data_ptr() == address


@pytest.mark.parametrize("needs", list(itertools.product([False, True], repeat=3)), ids=str)
def test_every_combination_of_requires_grad(device, needs):
    assert_matches(layer(13, CLASSES), needs=needs, loss=on(device))


@pytest.mark.parametrize("spread", [0, 20])
def test_pretrained_offsets_in_float32(device, spread):
    problem = layer(13, CLASSES, offset=-100, spread=spread)
    assert_matches(problem, torch.float32, tolerance=1e-4, loss=on(device))


def test_whole_tiles_of_masked_classes(device):
    input, weight, bias, target = layer(13, CLASSES)
    bias[:130], target = -np.inf, np.where(target < 0, target, 130 + target % 70)
    assert_matches((input, weight, bias, target), loss=on(device))


def test_garbage_in_padding_and_a_second_backward_pass(device):
    *arrays, target = layer(13, CLASSES, 16)
    truths = expected(*arrays, target, 2)[1:]
    arrays[0][target < 0] = np.nan
    parts = leaves(arrays)
    value = on(device)(*parts, target)
    value.backward(retain_graph=True)
    value.backward()
    for part, truth in zip(parts, truths, strict=True):
        assert_close(part.grad, truth)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_divergence_shows_in_the_value(device, fault):
    *arrays, target = layer(13, CLASSES, ignored=0)
    arrays[0][3, 2] = fault
    assert not on(device)(*leaves(arrays), target).isfinite()


@pytest.mark.usefixtures("widening_products")
@pytest.mark.parametrize("autocast", [False, True], ids=["half weight", "autocast"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("shape", "offset"), [((252, 507, 123), 0), ((31, 333, 40), -100)], ids=str
)
def test_no_less_accurate_than_unfused(device, monkeypatch, shape, offset, dtype, autocast):
    *arrays, target = layer(*shape, offset=offset)
    arrays = [part.detach().double().numpy() for part in leaves(arrays, dtype)]
    truths = expected(*arrays, target, 64)

    def errors(loss):
        parts = leaves(arrays, torch.float32 if autocast else dtype)
        with torch.autocast(device, dtype, enabled=autocast):
            value = loss(*parts, target)
        (64 * value).backward()  # scaled, as under a GradScaler
        return np.array([*map(relative_error, [value, *(part.grad for part in parts)], truths)])

    def unfused(*parts_and_target):
        *parts, target = (torch.as_tensor(part).to(device) for part in parts_and_target)
        return penex_loss(F.linear(*parts), target).cpu()

    ours = errors(on(device))
    monkeypatch.setenv("PENEX_TRITON", "0")
    plain = errors(on(device))
    limit = 1.1 * errors(unfused) + 1e-5
    np.testing.assert_array_less(ours, limit)
    np.testing.assert_array_less(plain, limit)


@pytest.mark.usefixtures("widening_products")
@pytest.mark.parametrize(
    "options", [{}, {"normalizer": "row"}, {"normalizer": "batch"}, {"softcap": 30}], ids=str
)
@pytest.mark.parametrize("needs", [(True, True, True), (True, False, False)], ids=["all", "frozen"])
def test_confident_rows_are_no_less_accurate_than_unfused(device, monkeypatch, needs, options):
    monkeypatch.setenv("PENEX_TRITON", "0")
    _, weight, bias, target = layer(64, CLASSES, 64, ignored=0.1)
    weight[:, 0] = 0
    weight /= np.linalg.norm(weight, axis=1, keepdims=True)
    arrays = 11 * weight[target.clip(0)], weight, 0.01 * bias  # the target has about 99%
    arrays = [part.detach().double().numpy() for part in leaves(arrays, torch.bfloat16)]
    truths = expected(*arrays, target, **options)[1:]

    def errors(loss):
        parts = leaves(arrays, torch.float32, needs)
        with torch.autocast(device, torch.bfloat16):
            value = loss(*parts, target, **options)
        value.backward()
        pairs = zip(parts, truths, strict=True)
        return np.array([relative_error(p.grad, truth) for p, truth in pairs if p.requires_grad])

    def unfused(*parts_and_target, softcap=None, **options):
        *parts, target = (torch.as_tensor(part).to(device) for part in parts_and_target)
        logits = F.linear(*parts).float()
        logits = logits if softcap is None else softcap * (logits / softcap).tanh()
        return penex_loss(logits, target, **options).cpu()

    np.testing.assert_array_less(errors(on(device)), errors(unfused).clip(max=2**-8))
