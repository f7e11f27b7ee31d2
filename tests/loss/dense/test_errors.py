"""Bad arguments are refused with a message that names the cause."""

import math

import numpy as np
import pytest
import torch
from loss.harness import problem

from penex import PENEXLoss, penex_loss

LOGITS, TARGET = torch.zeros(2, 3), torch.tensor([0, 2])


# On a GPU the device asserts instead, which leaves it unusable.
@pytest.mark.parametrize("path", ["eager", "general", "traced"], indirect=True)
@pytest.mark.parametrize("bad", [3, -1, 255, -(2**40)])
@pytest.mark.parametrize("options", [{}, {"weight": np.ones(3)}, {"label_smoothing": 0.1}], ids=str)
def test_bad_targets_are_never_wrapped_or_clamped(path, options, bad):
    with pytest.raises(IndexError, match=f"target {bad} is out of bounds: classes run from 0 to 2"):
        path(problem((2, 3))[0], np.array([bad, 1]), **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("alpha", value) for value in (-1, math.inf, math.nan)),
        *(("normalizer", value) for value in ("shared", None, math.inf, math.nan)),
        *(("label_smoothing", value) for value in (-0.1, 1.5, math.nan)),
        ("reduction", "batchmean"),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .* not '?{value}"):
        penex_loss(LOGITS, TARGET, **{name: value})
    with pytest.raises(ValueError, match=f"{name} must be"):
        PENEXLoss(**{name: value})


@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
@pytest.mark.parametrize(("name", "size"), [("weight", 3), ("sample_weight", 2)])
def test_bad_weights(name, size, bad):
    weights = torch.ones(size)
    weights[1] = bad
    with pytest.raises(ValueError, match=f"^{name} must be finite and at least 0, not {bad:g}"):
        penex_loss(LOGITS, TARGET, **{name: weights})


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (TARGET[:1], {}, r"need integer targets of shape \(2,\).*not torch.int64 of shape \(1,\)"),
        (TARGET[:, None], {}, r"not torch.int64 of shape \(2, 1\)"),
        (TARGET.float(), {}, r"probabilities of shape \(2, 3\), not torch.float32 of shape \(2,\)"),
        (LOGITS.long(), {}, r"not torch.int64 of shape \(2, 3\)"),
        (LOGITS - 1, {}, "the sum of a row of probabilities must be finite and at least 0, not -3"),
        (LOGITS, {"ignore_index": 0}, "ignore_index needs class indices"),
        (TARGET, {"dim": 2}, "no class axis dim=2"),
        (TARGET, {"weight": torch.ones(2)}, r"^weight needs shape \(3,\), not \(2,\)"),
        (TARGET, {"sample_weight": torch.ones(2, 1)}, r"sample_weight needs shape \(2,\)"),
    ],
)
def test_arguments_that_do_not_fit(target, options, message):
    with pytest.raises(ValueError, match=message):
        penex_loss(LOGITS, target, **options)


def test_swapped_arguments():
    with pytest.raises(TypeError, match=r"floating-point, not torch\.int64; they come first"):
        penex_loss(TARGET, LOGITS)
