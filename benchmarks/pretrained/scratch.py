"""What it costs to do without the pretrained network, with few photographs."""

from functools import partial

import numpy as np
from common import record
from quality import Part, fitted

from penex.learners.defaults import IMAGE_ENCODER, NO_MODEL

TRAIN, TEST = 200, 1000


def run(data, images):
    cifar = np.load(images / "cifar10.npz")
    train = cifar["x_train"][:TRAIN], cifar["y_train"][:TRAIN]
    test = Part(cifar["x_test"], cifar["y_test"]).take(slice(TEST))
    for model in IMAGE_ENCODER, NO_MODEL:
        case = {"model": model, "rows": [TRAIN, TEST]}
        record("scratch", case, partial(fitted, *train, test, model=model))
