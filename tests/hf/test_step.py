"""One step of the Trainer descends the formula, for every kind of head."""

import peft
import pytest
import torch
import transformers as hf
from hf import tiny

WITHOUT_ROUTER = [name for name in tiny.TASKS if name != "experts"]


@pytest.mark.parametrize("name", WITHOUT_ROUTER)
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
def test_step_descends_the_formula(name, lora, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    if lora:
        config = peft.LoraConfig(
            r=2, target_modules="all-linear", init_lora_weights=False, fan_in_fan_out=name == "gpt2"
        )
        net = peft.get_peft_model(net, config)
    loss = tiny.formula(*tiny.predictions(name, net, data), alpha=-0.3, strength=2)
    run = tiny.trainer(net, data, tmp_path, options={"alpha": -0.3, "strength": 2})
    tiny.assert_step_descends(run, loss)
    assert run.state.log_history[0]["loss"] == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("name", WITHOUT_ROUTER)
def test_accumulation_weighs_every_target_equally(name, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    run = tiny.accumulating(net, data, tmp_path, size=3, steps=4)  # the data fill three
    tiny.assert_step_descends(run, tiny.formula(*tiny.predictions(name, net, data), shared=False))


def test_accumulation_over_masked_prompts_and_an_example_without_targets(tmp_path):
    net, data = tiny.model("gpt2"), tiny.examples("gpt2")
    for example, prompt in zip(data, [tiny.LENGTH, 1, 3], strict=False):
        example["labels"][:prompt] = -100
    run = tiny.accumulating(net, data, tmp_path, size=1, steps=8)
    tiny.assert_step_descends(run, tiny.formula(*tiny.predictions("gpt2", net, data), shared=False))


def test_labels_that_the_collator_shifted_are_not_shifted_again(tmp_path):
    net, data = tiny.model("llama"), tiny.examples("llama")
    loss = tiny.formula(*tiny.predictions("llama", net, data), shared=False)
    for example in data:
        example["shift_labels"] = torch.cat([example["labels"][1:], torch.tensor([-100])])
    run = tiny.accumulating(net, data, tmp_path, size=2, steps=4, remove_unused_columns=False)
    tiny.assert_step_descends(run, loss)


def test_router_loss_is_kept_and_averaged_over_micro_batches(tmp_path):
    net, data = tiny.model("experts"), tiny.examples("experts")
    halves = [hf.default_data_collator(half) for half in (data[:4], data[4:])]
    router = sum(net(**half).aux_loss for half in halves) / 2
    loss = tiny.formula(*tiny.predictions("experts", net, data), shared=False) + 0.5 * router
    run = tiny.accumulating(net, data, tmp_path, size=4, steps=2)
    tiny.assert_step_descends(run, loss)


@pytest.mark.parametrize("name", ["sequence", "gpt2", "t5"])
def test_label_smoothing(name, tmp_path):
    net, data = tiny.model(name), tiny.examples(name)
    run = tiny.trainer(net, data, tmp_path, label_smoothing_factor=0.2)
    tiny.assert_step_descends(run, tiny.formula(*tiny.predictions(name, net, data), smoothing=0.2))


@pytest.mark.parametrize(
    "arguments",
    [{"activation_checkpointing": True}, {"torch_compile_backend": "aot_eager"}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The .grad attribute")  # which Dynamo means to hide
def test_recomputed_and_compiled_models(arguments, tmp_path):
    net, data = tiny.model("sequence"), tiny.examples("sequence")
    loss = tiny.formula(*tiny.predictions("sequence", net, data))
    tiny.assert_step_descends(tiny.trainer(net, data, tmp_path, **arguments), loss)


def test_mixed_precision(tmp_path):
    net, data = tiny.model("sequence"), tiny.examples("sequence")
    loss = tiny.formula(*tiny.predictions("sequence", net, data))
    run = tiny.trainer(
        net, data, tmp_path, bf16=True, per_device_train_batch_size=2, gradient_accumulation_steps=4
    )
    assert run.train().training_loss == pytest.approx(loss.item(), rel=0.1)


def test_cross_entropy_is_not_computed_too(tmp_path):
    run = tiny.trainer(tiny.model("gpt2"), tiny.examples("gpt2"), tmp_path)
    with torch.profiler.profile(acc_events=True) as profile:
        run.train()
    operations = {event.name for event in profile.events()}
    assert "aten::linear" in operations
    assert not operations & {"aten::cross_entropy_loss", "aten::log_softmax"}
