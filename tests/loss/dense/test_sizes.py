"""Both sides of every size at which the evaluation changes, and every memory layout."""

import numpy as np
import pytest
import torch
from loss import oracle
from loss.harness import (
    assert_close,
    assert_conforms,
    bind,
    differentiate,
    eager,
    general,
    problem,
    tensors,
    uneven,
)

from penex import is_shared, penex_loss
from penex.loss.dense.eager import _NUMPY_ROWS
from penex.loss.dense.small import _MAX_ELEMENTS
from penex.loss.dense.soft import _BLOCK_ELEMENTS
from penex.loss.kernels.dense import _HUGE_BYTES, SAFE_EXPONENT


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ((_MAX_ELEMENTS // 64, 64), "SmallLossBackward"),
        ((1, _MAX_ELEMENTS), "SmallLossBackward"),
        ((_MAX_ELEMENTS // 64 + 1, 64), "EagerLossBackward"),
        ((1, 3, 5), "EagerLossBackward"),
    ],
)
def test_small_batches_have_their_own_path(shape, node):
    logits, target = problem(shape, dtype=np.float32)
    assert bind(target)(torch.tensor(logits, requires_grad=True)).grad_fn.name() == node
    assert_conforms(eager, logits, target)


@pytest.mark.parametrize("rows", [_NUMPY_ROWS, _NUMPY_ROWS + 1])
@pytest.mark.parametrize("kind", [{}, {"ignored": 0.3}, {"soft": True}], ids=str)
@pytest.mark.parametrize("offset", [0, -100])
def test_rows_in_numpy_or_torch(rows, kind, offset):
    logits, target = problem((rows, 3), dtype=np.float32, **kind)
    for options in (
        {},
        {"alpha": 0.0, "reduction": "none"},
        {"alpha": -0.5, "normalizer": "row", "sample_weight": uneven(rows)},
        {"alpha": 1.0, "normalizer": 1.5 + offset / 2, "weight": uneven(3), "reduction": "sum"},
    ):
        assert_conforms(general, logits + offset, target, 3e-6 - 2e-7 * offset, **options)


def test_the_penalty_on_rows_in_torch():
    logits, target = problem((_NUMPY_ROWS + 1, 128))  # with few classes, the batch would be dense
    assert is_shared(*tensors(logits, target))
    assert_conforms(general, logits, target)


@pytest.mark.parametrize(
    "shape", [(2 * _BLOCK_ELEMENTS // 1000, 1001), (2, _BLOCK_ELEMENTS), (2, 21, 7, 1003)]
)
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("alpha", [0.01, 0.1], ids=["in blocks", "factored"])
def test_large_soft_targets(shape, soft, alpha):
    logits, target = problem(shape, soft=soft, ignored=0.2, dtype=np.float32)
    assert_conforms(
        eager, logits, target, alpha=alpha, label_smoothing=0.1, weight=uneven(shape[1])
    )


@pytest.mark.parametrize("order", ["C", "F"])
def test_huge_buffer(order):
    logits, target = problem((_HUGE_BYTES // 8 // 2000 + 1, 2000), ignored=0.9)
    assert_conforms(eager, np.asarray(logits, order=order), target)


@pytest.mark.parametrize("alpha", [-0.9, 0.1])
@pytest.mark.parametrize("level", [-3, -1.05, -0.9, 0.9, 1.05, 3])
@pytest.mark.parametrize("where", ["everywhere", "target", "rival"])
def test_with_and_without_a_shift(path, where, level, alpha):
    logits, target = problem(dtype=np.float32)
    logits *= 1 + alpha
    entry = {"everywhere": ..., "target": (0, target[0]), "rival": (0, target[0] - 1)}[where]
    logits[entry] += level * SAFE_EXPONENT * (1 + alpha)
    assert_conforms(path, logits, target, tolerance=3e-5, alpha=alpha)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((5, 6), torch.t),
        ((12, 10), lambda z: z[::2, 1::2]),
        ((1, 5), lambda z: z.expand(6, 5)),
        ((6, 1), lambda z: z.expand(6, 5)),
        ((2, 3, 4, 5), lambda z: z.permute(0, 3, 1, 2)),
    ],
    ids=["transposed", "strided", "expanded rows", "expanded classes", "channels last"],
)
def test_memory_layouts(path, shape, arrange, soft):
    logits = arrange(torch.from_numpy(problem(shape)[0]))
    before = logits.clone()
    _, target = problem(logits.shape, soft=soft)
    expected = oracle.evaluate(logits, target)
    for ours, truth in zip(path(logits, target), expected, strict=True):
        assert_close(ours, truth)
    assert torch.equal(logits, before)


def test_strided_and_expanded_targets():
    logits, _ = problem()
    for target in ((torch.arange(24) % 5)[::2], torch.tensor(3).expand(12)):
        _, gradient = differentiate(lambda z, target=target: penex_loss(z, target), logits)
        assert_close(gradient, oracle.evaluate(logits, target.numpy())[1])
