"""The authors' rule for rho, and all that could corrupt its state."""

import numpy as np
import pytest
import torch
from loss.harness import assert_close, differentiate, problem, tensors
from torch.utils.checkpoint import checkpoint

from penex.paper import RunningPENEX, objective

ALPHA = 0.1
FIRST, SECOND, THIRD = ((f - 2 * seed, y) for seed in range(3) for f, y in [problem(seed=seed)])


def rho_after(*batches):
    estimates = [
        ALPHA * np.exp(-ALPHA * f[np.arange(len(f)), y]).mean() / np.exp(f).sum(1).mean()
        for f, y in batches
    ]
    rho = estimates[0]
    for estimate in estimates[1:]:
        rho = 0.9 * rho + 0.1 * estimate
    return rho


def published(batch, rho):
    return differentiate(lambda f: objective(f, *tensors(batch[1]), ALPHA, rho), batch[0])


def assert_uses(loss, batch, rho):
    actual = differentiate(lambda f: loss(f, *tensors(batch[1])), batch[0])
    for ours, truth in zip(actual, published(batch, rho), strict=True):
        assert_close(ours, truth, 1e-6)


@pytest.fixture
def trained():
    running = RunningPENEX(ALPHA)
    running(*tensors(*FIRST))
    return running


def test_rho_starts_at_the_first_estimate_and_moves_before_use():
    running, batches = RunningPENEX(ALPHA), [FIRST, SECOND, THIRD]
    for seen, batch in enumerate(batches, 1):
        assert_uses(running, batch, rho_after(*batches[:seen]))
        assert_close(running.rho, rho_after(*batches[:seen]), 1e-6)


@pytest.mark.parametrize(("offset", "limit"), [(-30, 100), (30, 1e-10)])
def test_estimate_is_limited(offset, limit):
    running = RunningPENEX()
    running(*tensors(FIRST[0] + offset, FIRST[1]))
    assert running.rho.item() == pytest.approx(limit, rel=1e-6, abs=0)


def test_no_update_in_eval_mode(trained):
    assert_uses(trained.eval(), SECOND, rho_after(FIRST))
    assert_close(trained.rho, rho_after(FIRST), 1e-6)


def test_validation_before_training_leaves_no_trace():
    running = RunningPENEX(ALPHA).eval()
    assert_uses(running, SECOND, rho_after(SECOND))
    assert running.rho == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_update_without_gradients(trained, mode):
    with mode():
        trained(*tensors(*SECOND))
    assert_uses(trained, THIRD, rho_after(FIRST, THIRD))


@pytest.mark.parametrize("rows", [0, 4])
def test_nothing_to_learn_from(trained, rows):
    for running in (trained, RunningPENEX()):
        before = running.rho.clone()
        f = torch.full((rows, 3), torch.nan, requires_grad=True)
        value = running(f, torch.full((rows,), -100))
        value.backward()
        assert value == 0
        assert not f.grad.any()
        assert running.rho == before


def test_ignored_rows_do_not_count():
    f, target = tensors(np.vstack([FIRST[0], [np.nan] * 5]), np.uint8([*FIRST[1], 255]))
    value = RunningPENEX(ALPHA, ignore_index=255)(f, target)
    assert_close(value, published(FIRST, rho_after(FIRST))[0])


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e4])
def test_a_diverged_batch_leaves_rho_alone(trained, fault):
    f, target = tensors(*SECOND)
    f[0, 0] = fault
    assert not trained(f, target).isfinite()
    assert_close(trained.rho, rho_after(FIRST), 1e-6)


def test_state_loads_strictly_into_a_fresh_module(trained):
    fresh = RunningPENEX(ALPHA)
    fresh.load_state_dict(trained.state_dict(), strict=True)
    assert_uses(fresh, SECOND, rho_after(FIRST, SECOND))


def test_rho_survives_casts(trained):
    assert_uses(trained.half().bfloat16().double(), SECOND, rho_after(FIRST, SECOND))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, "torch.HalfTensor"], ids=str)
def test_rho_survives_a_parents_change_of_type(trained, dtype):
    torch.nn.Sequential(trained).type(dtype)
    assert_uses(trained, SECOND, rho_after(FIRST, SECOND))


def test_state_saved_by_the_first_release_loads():
    running = RunningPENEX(ALPHA).type(torch.float16)
    running.load_state_dict({"rho_bits": torch.tensor(0x3E800000, dtype=torch.int32)})
    assert running.rho == 0.25


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_updates_once(trained, reentrant):
    def loss(f, target):  # the square makes the gradient depend on the recomputed value
        return checkpoint(lambda f: trained(f, target) ** 2, f, use_reentrant=reentrant).sqrt()

    assert_uses(loss, SECOND, rho_after(FIRST, SECOND))
    assert_close(trained.rho, rho_after(FIRST, SECOND), 1e-6)


@pytest.mark.parametrize("reentrant", [None, False, True], ids=["plain", "checkpoint", "reentrant"])
def test_two_calls_and_one_backward(trained, reentrant):
    def call(*batch):
        if reentrant is None:
            return trained(*batch)
        return checkpoint(trained, *batch, use_reentrant=reentrant)

    batches = [SECOND, THIRD]
    inputs = [(torch.tensor(f, requires_grad=True), torch.tensor(y)) for f, y in batches]
    sum(call(*batch) for batch in inputs).backward()
    if reentrant:  # rho moves in the backward pass
        batches, inputs = batches[::-1], inputs[::-1]
    for seen, (batch, (f, _)) in enumerate(zip(batches, inputs, strict=True), 1):
        assert_close(f.grad, published(batch, rho_after(FIRST, *batches[:seen]))[1], 1e-6)
    assert_close(trained.rho, rho_after(FIRST, *batches), 1e-6)


@pytest.mark.filterwarnings("ignore:.*Function'> should not be instantiated")  # by torch itself
def test_compiles_to_one_graph(trained):
    compiled = torch.compile(trained, fullgraph=True, backend="aot_eager")
    assert_uses(compiled, SECOND, rho_after(FIRST, SECOND))
    assert_uses(compiled, THIRD, rho_after(FIRST, SECOND, THIRD))


@pytest.mark.parametrize(("name", "value"), [("alpha", -0.5), ("momentum", 0), ("momentum", 1.5)])
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=f"{name} .*not {value}"):
        RunningPENEX(**{name: value})
