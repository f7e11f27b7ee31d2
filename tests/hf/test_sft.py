"""A mix with TRL's `SFTTrainer` trains with PENEX, whichever base comes first."""

from unittest import mock

import datasets
import peft
import pytest
import torch
import transformers as hf
import trl
from hf import tiny

from penex import InputError, linear_penex_loss, penex_loss
from penex.hf import Trainer


class PENEXFirst(Trainer, trl.SFTTrainer):
    pass


class TRLFirst(trl.SFTTrainer, Trainer):
    pass


either_order = pytest.mark.parametrize("kind", [PENEXFirst, TRLFirst])


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("CI", "1")


def trainer(kind, net, data, folder, *, options=None, **arguments):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = hf.BertTokenizer({word: index for index, word in enumerate(words)})
    texts = [{"input_ids": row["input_ids"][row["labels"] >= 0].tolist()} for row in data]
    texts = datasets.Dataset.from_list(texts)
    config = trl.SFTConfig(str(folder), **tiny.ONE_STEP | {"bf16": False} | arguments)
    options = {"processing_class": tokenizer, "eval_dataset": texts} | (options or {})
    return kind(net, config, train_dataset=texts, **options)


@either_order
@pytest.mark.parametrize("name", ["llama", "soft-capped"])
def test_step_is_that_of_penex_through_the_fused_head(kind, name, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    loss = penex_loss(*tiny.predictions(name, net, data))
    with mock.patch("penex.hf.carried.linear_penex_loss", wraps=linear_penex_loss) as head:
        tiny.assert_step_descends(trainer(kind, net, data, tmp_path), loss)
    assert head.called


@either_order
@pytest.mark.parametrize("name", ["llama", "experts"])
def test_accumulation_and_router_loss(kind, name, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    halves = data[:4], data[4:]
    sums = [penex_loss(*tiny.predictions(name, net, half), reduction="sum") for half in halves]
    loss = sum(sums) / len(tiny.predictions(name, net, data)[1])
    if name == "experts":
        router = sum(net(**hf.default_data_collator(half)).aux_loss for half in halves) / 2
        loss = loss + 0.5 * router
    sizes = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    tiny.assert_step_descends(trainer(kind, net, data, tmp_path, **sizes), loss)


def test_mixed_precision_and_packing(tmp_path):
    def logged(kind):
        packing = {"packing": True, "packing_strategy": "wrapped", "max_length": 8}
        net, data = tiny.model("llama"), tiny.examples("llama")
        run = trainer(kind, net, data, tmp_path, bf16=True, **packing)
        run.train()
        return run.state.log_history[0]["entropy"]

    assert logged(PENEXFirst) == pytest.approx(logged(trl.SFTTrainer), rel=0.01)


def test_options_and_lora(tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    options = {"peft_config": config, "alpha": 0.3, "normalizer": "row"}
    data = tiny.examples("llama")
    run = trainer(PENEXFirst, tiny.model("llama"), data, tmp_path, options=options)
    loss = penex_loss(*tiny.predictions("llama", run.model, data), alpha=0.3, normalizer="row")
    tiny.assert_step_descends(run, loss)


@either_order
def test_trl_logs_its_own_metrics(kind, tmp_path):
    def logs(kind):
        net, data = tiny.model("llama"), tiny.examples("llama", 40)
        run = trainer(kind, net, data, tmp_path, per_device_train_batch_size=40)
        eval_loss = run.evaluate()["eval_loss"]
        run.train()
        names = "entropy", "mean_token_accuracy", "num_tokens"
        return torch.tensor([eval_loss, *(run.state.log_history[0][name] for name in names)])

    theirs = logs(trl.SFTTrainer)
    assert theirs.all()
    torch.testing.assert_close(logs(kind), theirs)


@either_order
def test_another_loss_type_is_refused(kind, tmp_path):
    with pytest.raises(InputError, match="loss_type"):
        trainer(kind, tiny.model("llama"), tiny.examples("llama"), tmp_path, loss_type="dft")
