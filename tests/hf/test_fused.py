"""Language models train without their logits where they can, and take the same step regardless."""

from unittest import mock

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from hf import tiny

from penex import InputError, linear_penex_loss
from penex.hf import Trainer

MODELS = {
    "tied": ("gpt2", None, {}),
    "untied": ("llama", None, {}),
    "soft-capped": ("soft-capped", None, {}),
    "router": ("experts", None, {}),
    "times a scale": ("llama", hf.CohereForCausalLM, {"logit_scale": 0.3, "eos_token_id": 2}),
    "over a scale": ("llama", hf.GraniteForCausalLM, {"logits_scaling": 3.0}),
    "bias": ("llama", hf.PhiForCausalLM, {}),
    "masked": ("masked", None, {}),
}


def model(name="untied"):
    task, kind, changes = MODELS[name]
    return tiny.model(task, kind, **changes)


def step(net, folder, fused, kind=Trainer, **arguments):
    """The logs and weights after one step, and whether it went through the fused head."""
    data = tiny.examples("llama")
    run = tiny.trainer(net, data, folder, kind, options={"fused": fused}, **arguments)
    with mock.patch("penex.hf.carried.linear_penex_loss", wraps=linear_penex_loss) as head:
        run.train()
    logs = {name: run.state.log_history[0][name] for name in ("loss", "penex_shared")}
    return (logs, net.state_dict()), head.called


def assert_same_step(build, folder, fuses, atol=2e-6, **arguments):
    dense, dense_fused = step(build(), folder, False, **arguments)
    ours, ours_fused = step(build(), folder, True, **arguments)
    torch.testing.assert_close(ours, dense, atol=atol, rtol=1e-5)
    assert (dense_fused, ours_fused) == (False, fuses)


@pytest.mark.parametrize("name", MODELS)
def test_fused_step_is_the_dense_one(name, tmp_path):
    assert_same_step(lambda: model(name), tmp_path, fuses=True)


@pytest.mark.parametrize(
    "arguments",
    [
        {"label_smoothing_factor": 0.2},
        {"activation_checkpointing": True},
        {"bf16": True, "atol": 0.02},
    ],
    ids=str,
)
def test_training_arguments(arguments, tmp_path):
    assert_same_step(model, tmp_path, fuses=True, **arguments)


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
@pytest.mark.parametrize(("adapted", "fuses"), [("q_proj", True), ("lm_head", False)])
def test_lora(adapted, fuses, tmp_path):
    def build():
        config = peft.LoraConfig(r=2, target_modules=[adapted], init_lora_weights=False)
        return peft.get_peft_model(model(), config)

    assert_same_step(build, tmp_path, fuses)


def ending_with(change):
    """A model that passes its logits through `change`, then shifts them in the older manner."""

    def loss(logits, labels, **_):
        logits = change(logits)[..., :-1, :].contiguous()
        return F.cross_entropy(logits.view(-1, logits.size(-1)), labels[:, 1:].flatten())

    net = model()
    net.loss_function = loss
    return net


def change_in_place(logits):
    doubled = logits * 2
    logits.view(-1, tiny.WORDS).mul_(3)
    return doubled + logits


def look_without_gradients(logits):
    with torch.no_grad():
        logits.argmax(-1)
    return logits


@pytest.mark.parametrize(
    ("change", "fuses"),
    [
        (lambda z: 3 * (z * 5).tanh() / 2, True),
        (lambda z: z.tanh().tanh(), False),
        (lambda z: z * -2, False),
        (lambda z: z + torch.arange(tiny.WORDS) / 9, False),
        (lambda z: z.flatten().view(8, tiny.LENGTH, -1), False),
        (lambda z: torch.cat([z, z * 2], -1), False),
        (change_in_place, False),
        (look_without_gradients, False),
    ],
)
def test_whatever_a_model_does_to_its_logits_is_kept(change, fuses, tmp_path):
    assert_same_step(lambda: ending_with(change), tmp_path, fuses)


def test_a_custom_autograd_function_is_refused_rather_than_bypassed(tmp_path):
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, tensor: tensor.mul(2))

    step(ending_with(Double.apply), tmp_path, fused=False)
    with pytest.raises(InputError, match="pass `fused=False`"):
        step(ending_with(Double.apply), tmp_path, fused=True)


def test_those_who_ask_for_logits_get_them(tmp_path):
    class Curious(Trainer):
        def compute_loss(self, model, inputs, **_):
            loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
            return loss + outputs.logits.square().mean()

    assert_same_step(model, tmp_path, fuses=False, kind=Curious)
    options = {"compute_metrics": lambda result: {"words": result.predictions.shape[-1]}}
    run = tiny.trainer(model(), tiny.examples("llama"), tmp_path, options=options)
    run.train()
    assert run.evaluate()["eval_words"] == tiny.WORDS
