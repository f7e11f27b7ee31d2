"""Tiny random Transformers models, data for them, and a plain statement of what they predict."""

from typing import NamedTuple

import torch
import transformers as hf

from penex import penex_loss
from penex.hf import Trainer

WORDS, LENGTH, CLASSES = 24, 6, 3
ROW_ALPHA = 0.3  # without sharing, alpha 0 would be cross-entropy
_SIZES = {"vocab_size": WORDS, "num_labels": CLASSES, "pad_token_id": 0}
_LAYERS = {
    **_SIZES,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.1,
}
_BERT = {**_LAYERS, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
_LLAMA = {**_LAYERS, "num_key_value_heads": 2, "head_dim": 8}
_GPT2 = {**_LAYERS, "bos_token_id": 1, "eos_token_id": 2}
_GPT2 |= dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0)
_T5 = {**_SIZES, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
_T5 |= {"dropout_rate": 0, "decoder_start_token_id": 0, "initializer_factor": 0.3}
_MBART = {**_SIZES, "d_model": 16, "dropout": 0}
for _side in ("encoder", "decoder"):
    _MBART |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 16}


class Task(NamedTuple):
    model: type
    config: dict
    labels: str  # "class", "tags", "words" (the input's own) or "text" (for a decoder)
    shifted: bool = False


TASKS = {
    "sequence": Task(hf.BertForSequenceClassification, _BERT, "class"),
    "decoder sequence": Task(hf.LlamaForSequenceClassification, _LLAMA, "class"),
    "token": Task(hf.BertForTokenClassification, _BERT, "tags"),
    "image": Task(
        hf.ViTForImageClassification, {**_BERT, "image_size": 4, "patch_size": 2}, "class"
    ),
    "masked": Task(hf.BertForMaskedLM, _BERT, "words"),
    "gpt2": Task(hf.GPT2LMHeadModel, _GPT2, "words", shifted=True),
    "llama": Task(hf.LlamaForCausalLM, _LLAMA, "words", shifted=True),
    "soft-capped": Task(
        hf.Gemma2ForCausalLM, {**_LLAMA, "final_logit_softcapping": 0.5}, "words", shifted=True
    ),
    "experts": Task(
        hf.MixtralForCausalLM,
        {**_LLAMA, "output_router_logits": True, "router_aux_loss_coef": 0.5},
        "words",
        shifted=True,
    ),
    "causal by name only": Task(hf.MBartForCausalLM, _MBART, "words"),
    "t5": Task(hf.T5ForConditionalGeneration, _T5, "text"),
    "mbart": Task(hf.MBartForConditionalGeneration, _MBART, "text"),
}


def model(name, head=None, **changes):
    torch.manual_seed(0)
    kind = head or TASKS[name].model
    return kind(kind.config_class(**TASKS[name].config | changes))


def examples(name, count=8):
    """Examples that are padded to different degrees."""
    random = torch.Generator().manual_seed(1)
    mask = torch.arange(LENGTH) < 2 + torch.arange(count)[:, None] ** 2 % (LENGTH - 1)
    words, text = torch.randint(3, WORDS, (2, count, LENGTH), generator=random)
    labels = {
        "class": words[:, 0] % CLASSES,
        "tags": (words % CLASSES).where(mask, -100),
        "words": words.where(mask, -100),
        "text": text.where(mask.flip(0), -100),
    }[TASKS[name].labels]
    inputs = {"input_ids": words * mask, "attention_mask": mask.long()}
    if name == "image":
        inputs = {"pixel_values": torch.randn(count, 3, 4, 4, generator=random)}
    return [{k: v[i] for k, v in {**inputs, "labels": labels}.items()} for i in range(count)]


def predictions(name, net, data):
    """The logits and targets of the rows that count, from a model that never sees the labels."""
    batch = hf.default_data_collator(data)
    labels = batch.pop("labels")
    if TASKS[name].labels == "text":
        batch["decoder_input_ids"] = net.prepare_decoder_input_ids_from_labels(labels)
    logits = net(**batch).logits
    if TASKS[name].shifted:
        logits, labels = logits[:, :-1], labels[:, 1:]
    return logits[labels != -100].double(), labels[labels != -100]


# One step of plain gradient descent at rate 1, on the data in order.
ONE_STEP = {
    "max_steps": 1,
    "optim": "sgd",
    "learning_rate": 1.0,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "train_sampling_strategy": "sequential",
    "logging_steps": 1,
    "save_strategy": "no",
    "use_cpu": True,
    "disable_tqdm": True,
}


def trainer(net, data, folder, kind=Trainer, *, options=None, **arguments):
    args = hf.Seq2SeqTrainingArguments(str(folder), **ONE_STEP | arguments)
    return kind(net, args, train_dataset=data, eval_dataset=data, **options or {})


def accumulating(net, data, folder, size, steps, kind=Trainer, alpha=ROW_ALPHA, **arguments):
    """A trainer whose rows are independent, so that its step must equal one whole batch's."""
    arguments |= {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps}
    return trainer(
        net, data, folder, kind, options={"normalizer": "row", "alpha": alpha}, **arguments
    )


def whole_and_resumed(folder, stop, kind=Trainer):
    """The final weights of a run of single examples, and of the same run resumed at step `stop`."""

    def weights(checkpoint):
        run = trainer(
            model("sequence", hidden_dropout_prob=0.1),
            examples("sequence"),
            folder,
            kind,
            train_sampling_strategy="random",
            per_device_train_batch_size=1,
            gradient_accumulation_steps=2,
            max_steps=5,
            learning_rate=0.1,
            save_strategy="steps",
            save_steps=stop,
        )
        run.train(checkpoint)
        return run.model.state_dict()

    return weights(None), weights(str(folder / f"checkpoint-{stop}"))


def formula(logits, target, *, shared=True, smoothing=0.0, **options):
    """The dense loss, which its own tests hold to an independent oracle."""
    if not shared:
        options |= {"normalizer": "row", "alpha": ROW_ALPHA}
    return penex_loss(logits, target, label_smoothing=smoothing, **options)


def assert_step_descends(run, loss):
    """`run.train()` must subtract the gradient of `loss` from the weights."""
    weights = [weight for weight in run.model.parameters() if weight.requires_grad]
    slopes = torch.autograd.grad(loss, weights, materialize_grads=True)
    assert max(slope.abs().max() for slope in slopes) > 1e-3
    expected = [weight.detach() - slope for weight, slope in zip(weights, slopes, strict=True)]
    run.train()
    torch.testing.assert_close(weights, expected, atol=2e-6, rtol=1e-5)
