"""Is PENEX safe to swap in? Plain training loops in which nothing changes but the loss.

    python benchmarks/safety.py rates|gain|language|vision --data DIR

DIR holds satimage.csv and letter.csv (target "label"), cifar10.npz, and bbc_news.csv (column
"text"). Each run is appended to results/NAME.jsonl, and runs found there are not repeated.
"""

import argparse
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from speed.authors import AuthorsRule
from torch import nn

import penex

RATES = {"sgd": [0.005, 0.015, 0.05, 0.15, 0.5], "adam": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2]}
# An ImageNet class for each of CIFAR-10's, so that a classifier keeps its own head.
IMAGENET_CLASSES = [404, 817, 13, 281, 353, 207, 30, 339, 510, 867]


def train_and_score(model, predict, data, loss, optimizer, epochs, batch, decay=True):
    (x, y), (x_test, y_test) = data
    criterion = {"ce": F.cross_entropy, "penex": penex.PENEXLoss(), "authors": AuthorsRule()}[loss]
    steps, shared = epochs * math.ceil(len(x) / batch), 0
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps if decay else math.inf)
    model.train()
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch):
            logits, target = predict(x[rows]), y[rows].flatten()
            value = criterion(logits, target)
            if not value.isfinite():
                return {"accuracy": 0.0, "log_loss": None, "shared": None}
            shared += penex.is_shared(logits, target).item() / steps
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            schedule.step()
    model.eval()
    total = correct = 0
    with torch.no_grad():
        for inputs, target in zip(x_test.split(batch), y_test.split(batch), strict=True):
            logits = predict(inputs) * (1 + criterion.alpha if loss == "authors" else 1)
            total += F.cross_entropy(logits, target.flatten(), reduction="sum").item()
            correct += (logits.argmax(1) == target.flatten()).sum().item()
    log_loss = total / y_test.numel() if math.isfinite(total) else None
    return {"accuracy": correct / y_test.numel(), "log_loss": log_loss, "shared": shared}


def with_noise(labels):
    """A tenth of the labels redrawn over all classes, as in the paper."""
    redrawn = torch.randint(int(labels.max()) + 1, labels.shape)
    return redrawn.where(torch.rand(len(labels)) < 0.1, labels)


def cifar(folder, train_size, test_size):
    file = np.load(folder / "cifar10.npz")
    rows = torch.randperm(50_000)[:train_size].numpy()
    parts = [("train", rows), ("test", slice(test_size))]
    return [
        (
            torch.tensor(file[f"x_{part}"][rows]).permute(0, 3, 1, 2) / 127.5 - 1,
            torch.tensor(file[f"y_{part}"][rows]),
        )
        for part, rows in parts
    ]


def papers_network():
    layers = []
    for before, after in itertools.pairwise([3, 32, 64, 128]):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    head = [nn.Flatten(), nn.Dropout(0.5), nn.Linear(2048, 256), nn.ReLU(), nn.Linear(256, 10)]
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def rates(folder, data, optimizer, rate, loss):
    if data == "cifar10":
        (x, y), test = cifar(folder, 2000, 3000)
        model, epochs = papers_network(), 15
    else:
        table = pd.read_csv(folder / f"{data}.csv")
        order = torch.randperm(len(table))
        y = torch.tensor(pd.factorize(table.pop("label"))[0])[order]
        x = torch.tensor(table.to_numpy("float32"))[order]
        x = (x - x[:2000].mean(0)) / x[:2000].std(0)
        (x, y), test = (x[:2000], y[:2000]), (x[2000:], y[2000:])
        hidden = [nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
        model, epochs = nn.Sequential(*hidden, nn.Linear(128, int(y.max()) + 1)), 40
    if optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), rate, momentum=0.9, fused=True)
    else:
        optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    return train_and_score(model, model, [(x, with_noise(y)), test], loss, optimizer, epochs, 64)


def gain(folder, batch, loss):
    (x, y), test = cifar(folder, 4000, 10_000)
    model = papers_network()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3 * math.sqrt(batch / 64), fused=True)
    data = [(x, with_noise(y)), test]
    return train_and_score(model, model, data, loss, optimizer, 40, batch, decay=False)


def language(folder, name, loss):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    articles = pd.read_csv(folder / "bbc_news.csv")["text"].drop_duplicates()
    chosen = articles.iloc[torch.randperm(len(articles))[:128].numpy()].tolist()
    encoded = AutoTokenizer.from_pretrained(name)(chosen, truncation=True, max_length=65)
    tokens = torch.tensor(encoded["input_ids"])
    data = [(part[:, :-1], part[:, 1:]) for part in tokens.split(80)]
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
    return train_and_score(
        model, lambda x: model(x).logits.flatten(0, 1), data, loss, optimizer, 1, 2, decay=False
    )


def vision(folder, name, loss):
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(name)

    def predict(images):
        images = F.interpolate(images, 96, mode="bilinear")
        return model((images / 2 + 0.05) / 0.226).logits

    data = [(x, torch.tensor(IMAGENET_CLASSES)[y]) for x, y in cifar(folder, 2000, 1000)]
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4, fused=True)
    return train_and_score(model, predict, data, loss, optimizer, 1, 16)


def grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


PAIR, TRIO = ["ce", "penex"], ["ce", "penex", "authors"]
LANGUAGE_MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"]
RUNS = {
    rates: [
        run
        for data, seeds in [("satimage", 3), ("letter", 3), ("cifar10", 1)]
        for name, values in RATES.items()
        for run in grid(seed=range(seeds), data=[data], optimizer=[name], rate=values, loss=PAIR)
    ],
    gain: grid(seed=[0], batch=[64, 8], loss=TRIO) + grid(seed=[1], batch=[64, 8], loss=TRIO[1:]),
    language: grid(seed=[0], name=LANGUAGE_MODELS, loss=TRIO),
    vision: grid(seed=range(3), name=["microsoft/resnet-18"], loss=PAIR),
}


def main():
    studies = {study.__name__: study for study in RUNS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, help="leave out to print the recorded results")
    arguments = parser.parse_args()
    study, log = studies[arguments.study], Path(__file__).parent / "results" / arguments.study
    log = log.with_suffix(".jsonl")
    log.touch()
    done = [json.loads(line) for line in log.read_text().splitlines()]
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for run in RUNS[study] if arguments.data else []:
        if not any(run.items() <= record.items() for record in done):
            torch.manual_seed(run["seed"])
            done.append(run | study(arguments.data, **{k: run[k] for k in run if k != "seed"}))
            with log.open("a") as file:
                print(json.dumps(done[-1]), file=file)

    table = pd.DataFrame(done).assign(nan_runs=lambda table: table["log_loss"].isna())
    means = {"accuracy": "mean", "log_loss": "mean", "nan_runs": "sum", "shared": "mean"}
    settings = [key for key in RUNS[study][0] if key != "seed"]
    print(table.groupby(settings).agg(means).unstack().round(3).to_string())


if __name__ == "__main__":
    main()
