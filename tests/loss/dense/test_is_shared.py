"""`is_shared` reports what `normalizer="auto"` does."""

import pytest
import torch
from loss import oracle
from loss.harness import batch_in, tensors

from penex import is_shared, penex_loss


@pytest.mark.parametrize("alpha", [-0.5, 0.1, 3.0])
@pytest.mark.parametrize(("spread", "expected"), [(0.99, True), (1.01, False)])
def test_switches_at_the_limit(spread, expected, alpha):
    logits = torch.tensor([0.0, 1, 2]) + spread * oracle.MAX_SPREAD * torch.tensor([[-1], [1]])
    target = torch.tensor([0, 1])
    assert is_shared(logits, target, alpha=alpha).item() is expected
    assert is_shared(logits, torch.eye(3)[target], alpha=alpha).item() is expected
    assert is_shared(logits.T, target, alpha=alpha, dim=0).item() is expected


def test_ignored_rows_do_not_count():
    logits = torch.tensor([[0.0, 1], [1, 0], [torch.nan, 50]])
    assert is_shared(logits, torch.tensor([0, 1, 9]), ignore_index=9)


@pytest.mark.parametrize("target", [[], [0], [0, -100], [-100, -100]], ids=str)
def test_sharing_takes_two_rows(target):
    assert not is_shared(torch.zeros(len(target), 3), torch.tensor(target, dtype=torch.int64))


def test_a_stronger_penalty_gives_way_sooner():
    logits, target = tensors(*batch_in("scattered offsets"))
    for strength in 1, 2:
        is_penalised = penex_loss(logits, target, strength=strength) > 1e-9 + penex_loss(
            logits, target, strength=0
        )
        assert is_shared(logits, target, strength=strength) == is_penalised == (strength == 1)
