"""The normaliser stays shared in batches of one or two examples, and the logs say so."""

import pytest
import torch
from hf import tiny

from penex.hf.carried import CarriedLoss
from penex.hf.replacement import Call


def shared(run):
    return [entry["penex_shared"] for entry in run.state.log_history if "loss" in entry]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_small_batches_get_their_gradient_in_a_batch_of_the_last_eight(size, tmp_path):
    net, data = tiny.model("sequence"), tiny.examples("sequence", 12)
    logits, target = tiny.predictions("sequence", net, data)
    loss = 0
    for start in range(0, 12, size):
        earlier = [
            row for first in range(0, start, size)[::-1] for row in range(first, first + size)
        ]
        rows = [*range(start, start + size), *earlier][:8]
        joined = torch.cat([logits[rows[:size]], logits[rows[size:]].detach()])
        loss = loss + tiny.formula(joined, target[rows]) * len(rows) / 12
    run = tiny.trainer(
        net,
        data,
        tmp_path,
        per_device_train_batch_size=size,
        gradient_accumulation_steps=12 // size,
    )
    tiny.assert_step_descends(run, loss)


class Lookup(torch.nn.Module):
    """Logits that are free for each example, so that only the loss can tie their offsets."""

    def __init__(self, offsets):
        super().__init__()
        self.logits = torch.nn.Parameter(offsets[:, None].repeat(1, 3))

    def forward(self, row, labels):
        return {"loss": torch.nn.functional.cross_entropy(self.logits[row], labels)}


def train_lookup(spread, folder, size, **options):
    net = Lookup(torch.linspace(-spread, spread, 16))
    run = tiny.trainer(
        net,
        [{"row": row, "labels": row % 3} for row in range(16)],
        folder,
        options=options,
        train_sampling_strategy="random",
        per_device_train_batch_size=size,
        gradient_accumulation_steps=4 // size,
        max_steps=60,
        learning_rate=2.0,
        logging_steps=20,
    )
    run.train()
    return run, net.logits.detach().logsumexp(1)


@pytest.mark.parametrize("size", [1, 2])
def test_offsets_are_pulled_together(size, tmp_path):
    run, offsets = train_lookup(1, tmp_path, size)
    _, unshared = train_lookup(1, tmp_path, size, normalizer="row")
    assert offsets.std() < unshared.std() / 4
    assert shared(run)[-1] == 1


def test_offsets_like_a_pretrained_models_are_left_alone(tmp_path):
    run, offsets = train_lookup(40, tmp_path, 1)
    torch.testing.assert_close(offsets, train_lookup(40, tmp_path, 1, normalizer="row")[1])
    assert shared(run) == [0, 0, 0]


@pytest.mark.parametrize(("scale", "expected"), [(1, 1), (100, 0)])
def test_logs_say_whether_a_language_model_shares(scale, expected, tmp_path):
    net = tiny.model("llama", vocab_size=70_000)
    net.lm_head.weight.data += scale * torch.linspace(0, 0.1, 16)  # moves each row's offset alone
    run = tiny.trainer(net, tiny.examples("llama"), tmp_path)
    run.train()
    assert shared(run) == [expected]


@pytest.mark.parametrize("stop", [2, 4], ids=["within an epoch", "between epochs"])
def test_resuming_gives_the_same_run(stop, tmp_path):
    torch.testing.assert_close(*tiny.whole_and_resumed(tmp_path, stop), atol=0, rtol=0)


def test_a_fresh_run_carries_nothing_from_the_last(tmp_path):
    run = tiny.trainer(
        None,
        tiny.examples("sequence"),
        tmp_path,
        options={"model_init": lambda: tiny.model("sequence")},
        per_device_train_batch_size=1,
        max_steps=3,
    )
    assert run.train().training_loss == run.train().training_loss


@pytest.mark.parametrize(("rows", "expected"), [(9216, True), (9217, False)])
def test_a_dense_batch_is_known_though_only_a_sample_is_judged(rows, expected):
    loss = CarriedLoss({"normalizer": "auto", "strength": 1.0})
    loss(Call(torch.zeros(rows, 128), torch.arange(rows) % 128, None, -100, "mean", 0.0), 0)
    assert loss.shared == [expected]
