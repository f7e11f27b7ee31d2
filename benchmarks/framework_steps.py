"""A training step with PENEX beside the same step with cross-entropy, through each framework.

python benchmarks/framework_steps.py [--rounds 8] [NAME ...]

Downloads two small pretrained models. Times are medians, from one optimiser step to the next.
"""

import argparse
import contextlib
import ctypes
import functools
import gc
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
from loss_speed import peak_megabytes
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, TensorDataset

import penex
import penex.hf

STEPS = 4  # in one run; the first is not timed
RATE = 1e-6
CRITERIA = {"cross-entropy": nn.CrossEntropyLoss, "penex": penex.PENEXLoss}
TRAINERS = {"cross-entropy": transformers.Trainer, "penex": penex.hf.Trainer}
adamw = functools.partial(torch.optim.AdamW, lr=RATE, fused=True)  # as the Trainer's default


@functools.cache
def classifier():
    """MiniLM with 77 classes, on 16 texts of 32 tokens a step."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", num_labels=77
    )
    return model, torch.randint(1000, 30000, (STEPS * 16, 32)), torch.randint(77, (STEPS * 16,))


@functools.cache
def language_model():
    """distilgpt2, on 2 texts of 128 tokens a step."""
    tokens = torch.randint(50000, (STEPS * 2, 128))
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
    "pytorch": (in_pytorch, classifier),
    "lightning": (in_lightning, classifier),
    "skorch": (in_skorch, classifier),
    "trainer": (in_trainer, classifier),
    "trainer-lm": (in_trainer, language_model),
}


def measure(framework, loss, model, x, y):
    """The seconds that each step took, and the run's rise in memory (Linux)."""
    model.zero_grad()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or this run would reuse the last one's memory unseen
    stamps = []
    with (
        register_optimizer_step_post_hook(lambda *_: stamps.append(time.perf_counter())),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        megabytes = peak_megabytes(lambda: framework(loss, model, x, y))
    return [end - start for start, end in pairwise(stamps)], megabytes


def report(name, rounds):
    framework, problem = CASES[name]
    seconds, memory = ({loss: [] for loss in CRITERIA} for _ in range(2))
    for turn in range(rounds):
        for loss in sorted(CRITERIA, reverse=turn % 2):  # neither always goes first
            steps, megabytes = measure(framework, loss, *problem())
            seconds[loss] += steps
            memory[loss].append(megabytes)
    print(f"{name}: {problem.__doc__}")
    for loss, steps in seconds.items():
        low, median, high = (1e3 * each for each in statistics.quantiles(steps))
        ratio = median / 1e3 / statistics.median(seconds["cross-entropy"])
        peak = statistics.median(memory[loss])
        print(f"  {loss:14}{median:7.0f} ms ({low:.0f} to {high:.0f}) {ratio:6.3f}x {peak:6.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=8, help=f"runs of {STEPS} steps a loss")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads; quartiles in brackets")
    for name in arguments.names or CASES:
        report(name, arguments.rounds)
