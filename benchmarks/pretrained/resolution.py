"""Which network, at which resolution: cross-validated on 500 of CIFAR-100's training images."""

import time
from functools import partial

import numpy as np
from common import features, first_of_each_class, record, scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from penex.data.images import ImageArray
from penex.learners.frontends import Pretrained

SIDES = {"facebook/dinov2-base": (84, 98, 112, 154), "facebook/dinov2-small": (98, 154, 224)}


def run(data, images):
    cifar = np.load(images / "cifar100.npz")
    rows = first_of_each_class(cifar["y_train"], range(50), 10)
    pixels, labels = ImageArray(cifar["x_train"][rows]), cifar["y_train"][rows]
    for model, sides in SIDES.items():
        for side in sides:
            measure = partial(_measure, Pretrained(model, side=side), pixels, labels)
            record("resolution", {"model": model, "side": side}, measure)


def _measure(frontend, pixels, labels):
    x = features(frontend, pixels)
    noise = ImageArray(np.random.default_rng().integers(256, size=(16, 32, 32, 3), dtype=np.uint8))
    started = time.process_time()
    features(frontend, noise)  # never in the cache
    cost = {"cpu_ms": round((time.process_time() - started) / len(noise) * 1000)}
    model = make_pipeline(StandardScaler(), LogisticRegression(alpha=10, max_iter=1000))
    return cost | scores(labels, cross_val_predict(model, x, labels, cv=5, method="predict_proba"))
