"""The data of the safety benchmark, by default as `(x, y, x_test, y_test)`."""

import gzip
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

FOLDERS: list[Path] = []  # searched for each file, at any depth


def find(name):
    for folder in FOLDERS:
        for path in folder.rglob(name):
            return path
    raise SystemExit(f"None of the --data folders holds {name}.")


@cache
def clothes():
    """Fashion-MNIST, halved to 14 x 14 pixels between 0 and 1."""

    def read(name, header):
        content = gzip.decompress(find(f"{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    parts = []
    for part in ("train", "t10k"):
        images = read(f"{part}-images-idx3", 16).view(-1, 1, 28, 28) / 255
        parts += [F.avg_pool2d(images, 2), read(f"{part}-labels-idx1", 8).long()]
    return parts


@cache
def cifar10():
    """The first 10,000 training and 5,000 test images, with pixels between -1 and 1."""
    file, parts = np.load(find("cifar10.npz")), []
    for part, rows in [("train", 10_000), ("test", 5000)]:
        pixels = torch.tensor(file[f"x_{part}"][:rows]).permute(0, 3, 1, 2)
        parts += [pixels / 127.5 - 1, torch.tensor(file[f"y_{part}"][:rows]).long()]
    return parts


@cache
def intents(words):
    """Banking77 as TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pd.read_csv(find("banking77.csv"))
    train = torch.tensor((table["split"] == "train").to_numpy())
    vectorizer = TfidfVectorizer(max_features=words, sublinear_tf=True, dtype=np.float32)
    vectorizer.fit(table["text"][train.numpy()])
    x = torch.tensor(vectorizer.transform(table["text"]).toarray())
    y = torch.tensor(pd.factorize(table["label"], sort=True)[0])
    return x[train], y[train], x[~train], y[~train]


def table(name, rows):
    """`rows` random training rows, standardised, and the rest for testing."""
    frame = pd.read_csv(find(f"{name}.csv"))
    order = torch.randperm(len(frame))
    y = torch.tensor(pd.factorize(frame.pop("label"), sort=True)[0])[order]
    x = torch.tensor(frame.to_numpy("float32"))[order].asinh()
    x = (x - x[:rows].mean(0)) / x[:rows].std(0).clamp(min=1e-3)
    return x[:rows], y[:rows], x[rows:], y[rows:]


@cache
def sentences(part):
    """Penn Treebank, as lists of words."""
    return [line.split() for line in find(f"ptb.{part}.txt").read_text().splitlines()]


@cache
def vocabulary():
    """Numbers from 1 for the commonest words, which leaves 0 for the others."""
    counts = Counter(word for sentence in sentences("train") for word in sentence)
    return {word: number for number, (word, _) in enumerate(counts.most_common(1999), 1)}


def articles(count):
    """Random texts from BBC News."""
    texts = pd.read_csv(find("bbc_news.csv"))["text"].drop_duplicates()
    return texts.iloc[torch.randperm(len(texts))[:count].numpy()].tolist()


def sample(x, y, rows):
    chosen = torch.randperm(len(x))[:rows]
    return x[chosen], y[chosen]


def per_class(x, y, counts):
    """Random rows, as many of each class as `counts` says."""
    x, y = sample(x, y, len(x))
    rows = torch.cat([(y == label).nonzero()[:count, 0] for label, count in enumerate(counts)])
    return x[rows], y[rows]


def mislabel(y, share):
    """That share of the labels changed to another class."""
    classes = int(y.max()) + 1
    others = (y + torch.randint_like(y, 1, classes)) % classes
    return others.where(torch.rand(y.shape) < share, y)
