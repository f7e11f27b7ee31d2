"""Accuracy and log loss on clean test labels, after training on clean and on noisy ones."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import features, first_of_each_class, record, scores, tuned_logistic_regression

import penex
from penex.data import load
from penex.learners.families import choose_learner

TUNED_ON = "CIFAR-10", "CIFAR-100", "Banking77", "AG News", "TREC"


class Part(NamedTuple):
    inputs: Any
    labels: Any
    noisy: Any = None  # from people or rules, where the data set has such labels

    def take(self, rows):
        return Part(*(None if each is None else each[rows] for each in self))


def data_sets(data, images):
    """Each one's name, its training part and its test part."""
    random = np.random.default_rng(0)

    def halves(whole, train):
        rows = random.permutation(len(whole.labels))
        return whole.take(rows[:train]), whole.take(rows[train:])

    def texts(file, train, test):
        frame = pd.read_csv(data / file).drop_duplicates("text").sample(frac=1, random_state=0)
        labels, names = pd.factorize(frame.get("clean_label", frame["label"]), sort=True)
        noisy = names.get_indexer(frame["label"]) if "clean_label" in frame else None
        whole = Part(frame["text"].to_numpy(object), labels, noisy)
        is_test = frame["split"] == "test" if "split" in frame else np.arange(len(frame)) >= train
        parts = np.flatnonzero(~is_test)[:train], np.flatnonzero(is_test)[:test]
        return whole.take(parts[0]), whole.take(parts[1])

    cifar, crowd = np.load(images / "cifar10.npz"), np.load(data / "noisy/cifar10n.npz")["random"]
    train = Part(cifar["x_train"], cifar["y_train"], crowd).take(slice(500))
    yield "CIFAR-10", train, Part(cifar["x_test"], cifar["y_test"]).take(slice(1000))
    cifar = np.load(images / "cifar100.npz")
    whole = Part(cifar["x_train"], cifar["y_train"])
    whole = whole.take(first_of_each_class(whole.labels, range(50), 10))
    is_train = np.arange(500) % 10 < 6
    yield "CIFAR-100", whole.take(is_train), whole.take(~is_train)
    yield "Banking77", *texts("text/banking77.csv", 1000, 1000)
    yield "AG News", *texts("noisy/ag_news.csv", 1000, 1000)
    tissue = np.load(images / "pathmnist-1k.npz")
    yield "PathMNIST", *halves(Part(tissue["x_train"], tissue["y_train"]).take(slice(400)), 200)
    yield "BBC News", *texts("text/bbc_news.csv", 200, 300)
    yield "TREC", *texts("noisy/trec.csv", 1000, 500)
    yield "Hausa", *texts("noisy/hausa.csv", 1000, 582)


def noisy_labels(train):
    """The data set's own, or else a fifth moved to another class at random."""
    if train.noisy is not None:
        return train.noisy
    random, classes = np.random.default_rng(0), train.labels.max() + 1
    moves = random.integers(1, classes, len(train.labels))
    return (train.labels + moves * (random.random(len(moves)) < 0.2)) % classes


def run(data, images):
    for name, train, test in data_sets(data, images):
        for kind, labels in ("clean", train.labels), ("noisy", noisy_labels(train)):
            facts = {
                "data": name,
                "labels": kind,
                "tuned_on": name in TUNED_ON,
                "wrong": round(float(np.mean(labels != train.labels)), 3),
                "rows": [len(labels), len(test.labels)],
            }
            record("quality", facts, partial(measure, train.inputs, labels, test))


def measure(inputs, labels, test):
    return fitted(inputs, labels, test) | {"rival": rival(inputs, labels, test)}


def fitted(inputs, labels, test, **options):
    model = penex.fit(inputs, target=labels, **options)
    shares = {each["name"]: each["share"] for each in model.about["learners"]}
    probabilities = _of_every_class(model.predict_proba(test.inputs), model.classes_, test)
    return {"penex": scores(test.labels, probabilities), "shares": shares}


def rival(inputs, labels, test):
    train = load(inputs, target=labels)
    frontend = choose_learner(train).frontend
    model = tuned_logistic_regression(features(frontend, train.inputs), labels)
    new = features(frontend, load(test.inputs, target=test.labels).inputs)
    return scores(test.labels, _of_every_class(model.predict_proba(new), model.classes_, test))


def _of_every_class(probabilities, classes, test):
    """Noisy labels may lack a class. It gets a thousandth, for both contenders."""
    whole = np.full((len(probabilities), max(test.labels.max(), max(classes)) + 1), 1e-3)
    whole[:, np.asarray(classes, int)] = probabilities
    return whole / whole.sum(1, keepdims=True)
