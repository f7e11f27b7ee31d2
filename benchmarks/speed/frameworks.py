"""A training step with PENEX beside the same step with cross-entropy, through each framework.

It downloads two small pretrained models. Times run from one optimiser step to the next.
"""

import contextlib
import functools
import io
import logging
import statistics
import tempfile
import time
import warnings
from itertools import pairwise

import lightning
import skorch
import torch
import transformers
from timing import peak_megabytes, result
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, TensorDataset

import penex
import penex.hf

STEPS = 4  # in one run; the first is not timed
ROUNDS = 4
RATE = 1e-6
CRITERIA = {"penex": penex.PENEXLoss, "cross-entropy": nn.CrossEntropyLoss}
TRAINERS = {"penex": penex.hf.Trainer, "cross-entropy": transformers.Trainer}
adamw = functools.partial(torch.optim.AdamW, lr=RATE, fused=True)  # as the Trainer's default


@functools.cache
def classifier():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", num_labels=77
    )
    return model, torch.randint(1000, 30000, (STEPS * 16, 32)), torch.randint(77, (STEPS * 16,))


@functools.cache
def language_model(texts):
    tokens = torch.randint(50000, (STEPS * texts, 128))
    return (
        transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"),
        tokens,
        tokens,
    )


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model.train()

    def forward(self, tokens):
        return self.model(tokens).logits


class Lit(lightning.LightningModule):
    def __init__(self, net, criterion):
        super().__init__()
        self.net, self.criterion = net, criterion

    def training_step(self, batch):
        return self.criterion(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return adamw(self.parameters())


def batches(x, y):
    return DataLoader(TensorDataset(x, y), len(x) // STEPS)


def in_pytorch(loss, model, x, y):
    net, criterion, optimizer = Logits(model), CRITERIA[loss](), adamw(model.parameters())
    for tokens, target in batches(x, y):
        optimizer.zero_grad()
        criterion(net(tokens), target).backward()
        optimizer.step()


def in_lightning(loss, model, x, y):
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(Lit(Logits(model), CRITERIA[loss]()), batches(x, y))


def in_skorch(loss, model, x, y):
    options = {"lr": RATE, "max_epochs": 1, "batch_size": len(x) // STEPS, "train_split": None}
    net = skorch.NeuralNetClassifier(
        Logits(model), criterion=CRITERIA[loss], optimizer=adamw, **options
    )
    net.fit(x, y)


def in_trainer(loss, model, x, y):
    data = [{"input_ids": tokens, "labels": labels} for tokens, labels in zip(x, y, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        args = transformers.TrainingArguments(
            folder,
            max_steps=STEPS,
            per_device_train_batch_size=len(x) // STEPS,
            learning_rate=RATE,
            save_strategy="no",
            use_cpu=True,
            disable_tqdm=True,
        )
        TRAINERS[loss](model, args, train_dataset=data).train()


CASES = {
    "PyTorch, MiniLM, 16 x 32 tokens": (in_pytorch, classifier),
    "Lightning, the same": (in_lightning, classifier),
    "skorch, the same": (in_skorch, classifier),
    "Trainer, the same": (in_trainer, classifier),
    "Trainer, distilgpt2, 1 x 128 tokens": (in_trainer, functools.partial(language_model, 1)),
    "Trainer, distilgpt2, 10 x 128 tokens": (in_trainer, functools.partial(language_model, 10)),
}


def measure(framework, loss, model, x, y):
    """The seconds that each step took, and the run's rise in memory."""
    model.zero_grad()
    stamps = []
    with (
        register_optimizer_step_post_hook(lambda *_: stamps.append(time.perf_counter())),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        megabytes = peak_megabytes(lambda: framework(loss, model, x, y))
    return [end - start for start, end in pairwise(stamps)], megabytes


def cases():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for title, (framework, problem) in CASES.items():
        seconds, memory = ({loss: [] for loss in CRITERIA} for _ in range(2))
        for turn in range(2 if "10 x" in title else ROUNDS):
            for loss in sorted(CRITERIA, reverse=turn % 2):  # neither always goes first
                steps, megabytes = measure(framework, loss, *problem())
                seconds[loss] += steps
                memory[loss].append(megabytes)
        yield (
            title,
            {
                loss: result(statistics.median(seconds[loss]), min(memory[loss]))
                for loss in CRITERIA
            },
        )
