"""What the fused head spends, counted in bytes and in products rather than in seconds."""

import weakref

import pytest
import torch
from loss.heads import ALL, fused, layer, leaves
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from penex import linear_evaluate

FROZEN = (True, False, False)


class Meter(TorchDispatchMode):
    """Counts multiplications in products, and the peak of bytes beyond the `known` tensors."""

    def __init__(self, known):
        super().__init__()
        self.sizes = {tensor.untyped_storage().data_ptr(): 0 for tensor in known}
        self.peak = self.multiplications = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket is torch.ops.aten.addmm:
            self.multiplications += result.numel() * args[-1].shape[0]
        elif func.overloadpacket is torch.ops.mkldnn._linear_pointwise:
            self.multiplications += result.numel() * args[0].shape[1]
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                storage = tensor.untyped_storage()
                if storage.data_ptr() not in self.sizes:
                    self.sizes[storage.data_ptr()] = storage.nbytes()
                    weakref.finalize(storage, self.sizes.pop, storage.data_ptr(), None)
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def cost(problem, dtype=torch.float32, needs=ALL, **options):
    """Megabytes beyond inputs and gradients, and the work in units of one full product."""
    *arrays, target = problem
    parts = leaves(arrays, dtype, needs)
    with Meter(parts) as meter:
        fused(*parts, target, **options).sum().backward()
    gradients = sum(part.grad.nbytes for part in parts if part.requires_grad)
    return (meter.peak - gradients) / 2**20, meter.multiplications / len(target) / parts[1].numel()


@pytest.mark.parametrize(
    ("problem", "options", "products"),
    [
        ({}, {}, 3),
        ({"offset": -100}, {}, 3),
        ({"offset": -100, "spread": 20}, {}, 3),
        ({}, {"normalizer": 0.0}, 3),
        ({}, {"softcap": 30}, 3),
        ({}, {"reduction": "none"}, 4),
        ({}, {"dtype": torch.bfloat16}, 4),
        ({}, {"label_smoothing": 0.1}, 3),
        ({}, {"alpha": -0.5}, 4),
        ({}, {"alpha": -0.5, "label_smoothing": 0.1}, 5),
        ({"spread": 20}, {"needs": FROZEN, "reduction": "none"}, 2),
        ({"ignored": 0.9}, {"normalizer": "row"}, 0.3),
    ],
    ids=str,
)
def test_number_of_products(problem, options, products):
    _, work = cost(layer(1100, 1200, 16, **{"ignored": 0} | problem), **options)
    assert work == pytest.approx(products, abs=0.05)


@pytest.mark.parametrize(
    ("shape", "spread", "options", "megabytes"),
    [
        ((600, 50257, 4), 0, {}, 8),
        ((600, 50257, 4), 20, {}, 64),
        ((60000, 500, 4), 20, {}, 12),
        ((40, 502570, 2), 20, {}, 8),
        ((400, 5000, 4), 0, {"label_smoothing": 0.1, "softcap": 30}, 64),
        ((20, 30000, 256), 0, {"needs": FROZEN}, 8),  # the weight alone has 29
        ((20, 30000, 256), 0, {"dtype": torch.bfloat16}, 20),
    ],
    ids=str,
)
def test_memory(shape, spread, options, megabytes):
    assert 0 < cost(layer(*shape, spread=spread), **options)[0] < megabytes


def test_evaluation_takes_one_product_and_no_logits():
    *arrays, target = layer(600, 50257, 4, ignored=0)
    input, weight, bias = parts = leaves(arrays, torch.float32)
    with Meter(parts) as meter:
        linear_evaluate(input, weight, torch.tensor(target), linear_bias=bias)
    assert meter.multiplications == 600 * weight.numel()
    assert meter.peak < 12 * 2**20
