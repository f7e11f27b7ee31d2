"""What every implementation must do. Subclass `Conformance` with a fixture named `loss`.

`loss` has the signature of `oracle.evaluate`. Only options that torch and JAX share appear here.
"""

import numpy as np
import pytest
from loss import oracle
from loss.harness import (
    ALPHAS,
    NORMALIZERS,
    REGIMES,
    assert_close,
    assert_conforms,
    batch_in,
    problem,
)

soft_or_not = pytest.mark.parametrize("soft", [False, True], ids=["indices", "soft"])
every_normalizer = pytest.mark.parametrize("normalizer", NORMALIZERS)


class Conformance:
    @soft_or_not
    @pytest.mark.parametrize(
        ("alpha", "normalizer"),
        [
            *((alpha, "auto") for alpha in ALPHAS),
            (0.1, "batch"),
            (3.0, "row"),
            (-0.5, -9.0),
            (0.1, 1.5),
        ],
    )
    def test_formula(self, loss, alpha, normalizer, soft):
        for reduction in ("mean", "none"):
            options = {"alpha": alpha, "normalizer": normalizer, "reduction": reduction}
            assert_conforms(loss, *problem(soft=soft), **options)

    @pytest.mark.parametrize("alpha", [1e-60, -1e-6])
    def test_alpha_near_zero_loses_no_precision(self, loss, alpha):
        assert_conforms(loss, *problem(dtype=np.float32), alpha=alpha)

    @soft_or_not
    @pytest.mark.parametrize(("alpha", "normalizer"), [(0.1, "batch"), (3.0, "row"), (-0.5, -9.0)])
    def test_far_tail_is_linear(self, loss, alpha, normalizer, soft):
        logits, target = problem(soft=soft)
        if alpha > 0:
            logits[::2] *= 40
        assert_conforms(loss, logits, target, alpha=alpha, normalizer=normalizer)

    def test_gradient_stops_growing_in_the_far_tail(self, loss):
        _, gradient = loss(np.array([[-900.0, 0.0]]), np.array([0]), alpha=0.1, normalizer="row")
        assert_close(gradient, np.exp(oracle.tail_start(0.1, 2)) * np.c_[-1, 1])

    @soft_or_not
    @pytest.mark.parametrize("alpha", [-0.6, 0.0, 0.4])
    @pytest.mark.parametrize("regime", REGIMES)
    def test_every_regime_of_the_safeguards(self, loss, regime, alpha, soft):
        for strength in (0.0, 1.0, 1.5):
            assert_conforms(loss, *batch_in(regime, soft), alpha=alpha, strength=strength)

    @pytest.mark.parametrize(("rows", "is_penalised"), [(1280, True), (1281, False)])
    def test_padding_does_not_make_a_batch_dense(self, loss, rows, is_penalised):
        logits, target = problem((1500, 4))
        target[rows:] = -100
        penalty = loss(logits, target)[0] - loss(logits, target, strength=0.0)[0]
        assert (penalty > 1e-6) == is_penalised
        assert_conforms(loss, logits, target)

    @pytest.mark.parametrize("regime", REGIMES)
    def test_the_default_lies_between_cross_entropy_and_the_published_loss(self, loss, regime):
        logits, target = batch_in(regime)
        plain, published = (loss(logits, target, normalizer=n)[1] for n in ("row", "batch"))
        added, whole = np.asarray(loss(logits, target)[1] - plain), np.asarray(published - plain)
        fade, (least, most) = (added * whole).sum() / (whole * whole).sum(), REGIMES[regime]
        assert least - 1e-9 <= fade <= most + 1e-9
        assert_close(added, fade * whole)

    @pytest.mark.parametrize("alpha", [-0.9, -0.5, 0.0, 0.5])
    @pytest.mark.parametrize("classes", [10, 5000])
    def test_the_first_gradient_has_cross_entropys_size(self, loss, classes, alpha):
        logits, target = np.zeros((8, classes)), np.arange(8) // 2
        ratio = np.linalg.norm(loss(logits, target, alpha=alpha)[1])
        ratio /= np.linalg.norm(loss(logits, target, normalizer="row")[1])
        assert 0.79 < ratio < 1.01

    @pytest.mark.parametrize("alpha", [-0.9, -0.4])
    def test_a_row_that_starts_badly_wrong_is_still_learned(self, loss, alpha):
        logits, target = problem()
        logits[0, target[0]] = -60
        assert 12 * loss(logits, target, alpha=alpha)[1][0, target[0]] < -0.07

    @soft_or_not
    @pytest.mark.parametrize("offset", [-100, -43, 43, 100, 1e4])
    def test_common_offset(self, loss, offset, soft):
        logits, target = problem(soft=soft, dtype=np.float32)
        assert_conforms(loss, logits + offset, target, tolerance=2e-7 * abs(offset))

    @pytest.mark.parametrize("normalizer", ["auto", "batch"])
    def test_offsets_that_disagree(self, loss, normalizer):
        logits, target = problem()
        logits += np.linspace(-2000, 2000, len(logits))[:, None]
        assert_conforms(loss, logits, target, tolerance=1e-11, normalizer=normalizer)

    def test_perfect_predictions_cost_nothing(self, loss):
        value, gradient = loss(200 * np.eye(3) - 7, np.arange(3))
        assert abs(value) < 1e-13
        assert abs(gradient).max() < 1e-13

    @soft_or_not
    @pytest.mark.parametrize(
        ("shape", "dim"),
        [((5,), 0), ((5, 3), 0), ((2, 4, 4, 4), 1), ((2, 4, 4), -1)],
    )
    def test_class_axis(self, loss, shape, dim, soft):
        assert_conforms(loss, *problem(shape, dim=dim, soft=soft), dim=dim, reduction="none")

    @pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
    def test_integer_types(self, loss, dtype):
        logits, _ = problem((3, 300))
        target = np.array([0, 127, 156 if dtype == np.uint8 else 5], dtype)  # 156 wraps to -100
        assert_conforms(loss, logits, target)

    @soft_or_not
    @pytest.mark.parametrize("alpha", [-0.5, 0.0, 3.0])
    def test_masked_classes(self, loss, alpha, soft):
        target = np.array([[1.0, 0, 0]], np.float32) if soft else np.array([0])
        for mask in (-np.inf, -1e4, np.finfo(np.float32).min):
            logits = np.array([[0, mask, 1]], np.float32)
            assert_conforms(loss, logits, target, alpha=alpha)
            assert loss(logits, target, alpha=alpha)[1][0, 1] == 0

    def test_a_masked_target_costs_a_huge_finite_amount(self, loss):
        value, gradient = loss(np.array([[0, -np.inf, 1]], np.float32), np.array([1]))
        assert 1e20 < value < np.inf
        assert np.isfinite(np.asarray(gradient)).all()

    @every_normalizer
    def test_garbage_in_padding(self, loss, normalizer):
        logits, target = problem(dtype=np.float32)
        target[3] = -100
        for garbage in (np.nan, np.inf, -np.inf, 1e4, -3e38):
            for columns in (slice(None), 0, 2):
                padded = logits.copy()
                padded[3, columns] = garbage
                assert_conforms(loss, padded, target, normalizer=normalizer)

    @every_normalizer
    @pytest.mark.parametrize("rows", [0, 4])
    def test_nothing_to_learn_from(self, loss, rows, normalizer):
        logits, target = problem((rows, 3), ignored=1)
        value, gradient = loss(logits, target, normalizer=normalizer)
        assert value == 0
        np.testing.assert_array_equal(gradient, np.zeros((rows, 3)), strict=True)

    @soft_or_not
    @pytest.mark.parametrize("fault", [np.nan, np.inf])
    def test_divergence_shows_in_the_value(self, loss, fault, soft):
        logits, target = problem(soft=soft)
        logits[3, 2] = fault
        assert not np.isfinite(float(loss(logits, target)[0]))

    def test_rows_that_share_nothing_cannot_harm_each_other(self, loss):
        logits, target = problem()
        expected = oracle.evaluate(logits, target, normalizer="row", reduction="none")
        logits[0] = np.nan
        actual = loss(logits, target, normalizer="row", reduction="none")
        for ours, truth in zip(actual, expected, strict=True):
            assert_close(ours[1:], truth[1:])

    def test_a_rows_value_sends_gradient_to_that_row_alone(self, loss):
        logits, target = problem()
        _, gradient = loss(logits, target, np.eye(12)[4], normalizer="batch", reduction="none")
        _, of_sum = loss(logits, target, normalizer="batch", reduction="sum")
        assert_close(gradient, np.asarray(of_sum) * np.eye(12)[4, :, None])

    @pytest.mark.parametrize("alpha", ALPHAS)
    def test_soft_targets_are_the_minimiser(self, loss, alpha):
        target = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
        assert abs(loss(np.log(target), target, alpha=alpha)[1]).max() < 1e-14
