"""Identities that hold for any batch."""

from functools import partial

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from loss.harness import (
    NORMALIZERS,
    REDUCTIONS,
    assert_close,
    assert_conforms,
    eager,
    general,
    problem,
    traced,
)

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
# Code that an old torch compiles turns subnormal numbers off for the whole process.
floats = partial(st.floats, allow_subnormal=False)
alphas = floats(-0.9, 4)
adaptive = st.sampled_from(["auto", "batch", "row"])


@st.composite
def batches(draw):
    logits, target = problem(
        (draw(st.integers(2, 9)), draw(st.integers(2, 7))),
        soft=draw(st.booleans()),
        ignored=draw(st.sampled_from([0, 0.4])),
        seed=draw(st.integers(0, 1000)),
    )
    return logits * draw(st.sampled_from([0.1, 1, 10])), target


@quick
@given(batches(), alphas, st.sampled_from(NORMALIZERS), st.sampled_from(REDUCTIONS))
def test_every_path_matches_the_oracle(batch, alpha, normalizer, reduction):
    options = {"alpha": alpha, "normalizer": normalizer, "reduction": reduction}
    for path in (eager, general, traced):
        assert_conforms(path, *batch, tolerance=1e-9, **options)


@quick
@given(batches(), alphas, adaptive, floats(-1e3, 1e3))
def test_a_common_offset_changes_nothing(batch, alpha, normalizer, offset):
    logits, target = batch
    options = {"alpha": alpha, "normalizer": normalizer}
    value, gradient = eager(logits, target, **options)
    moved_value, moved_gradient = eager(logits + offset, target, **options)
    assert_close(moved_value, value, 1e-8)
    assert_close(moved_gradient, gradient, 1e-8)


@quick
@given(batches(), alphas, adaptive)
def test_order_of_rows_and_classes_changes_nothing(batch, alpha, normalizer):
    logits, target = batch
    last = logits.shape[1] - 1
    mirrored = target if target.ndim == 2 else np.where(target < 0, target, last - target)
    options = {"alpha": alpha, "normalizer": normalizer}
    value, _ = eager(np.flip(logits).copy(), np.flip(mirrored), **options)
    assert_close(value, eager(logits, target, **options)[0], 1e-10)


@quick
@given(batches(), floats(0, 4), st.sampled_from(NORMALIZERS))
def test_never_negative_unless_alpha_is(batch, alpha, normalizer):
    assert eager(*batch, alpha=alpha, normalizer=normalizer)[0] > -1e-14


@quick
@given(batches(), alphas, st.integers(0, 9))
def test_a_fixed_normalizer_is_exact_under_accumulation(batch, alpha, cut):
    logits, target = batch
    options = {"alpha": alpha, "normalizer": 2.0, "reduction": "sum"}
    parts = [eager(logits[rows], target[rows], **options) for rows in np.s_[:cut, cut:]]
    value, gradient = eager(logits, target, **options)
    assert_close(parts[0][0] + parts[1][0], value, 1e-10)
    assert_close(np.vstack([parts[0][1], parts[1][1]]), gradient, 1e-10)
