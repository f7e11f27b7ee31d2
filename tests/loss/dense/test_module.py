"""`PENEXLoss` as a module."""

import pickle

import numpy as np
import torch
from loss import oracle
from loss.harness import assert_close, problem, tensors, uneven

from penex import PENEXLoss


def test_every_option_reaches_the_loss_and_survives_pickling():
    options = {
        "alpha": -0.3,
        "normalizer": 1.5,
        "ignore_index": 2,
        "reduction": "none",
        "label_smoothing": 0.1,
        "dim": -1,
    }
    logits, target = problem((3, 4, 5), dim=-1)
    weights = {"weight": uneven(5), "sample_weight": uneven((3, 4))}
    criterion = pickle.loads(pickle.dumps(PENEXLoss(*tensors(weights["weight"]), **options)))
    value = criterion(*tensors(logits, target, weights["sample_weight"]))
    assert_close(value, oracle.evaluate(logits, target, **weights, **options)[0])


def test_defaults_and_no_state():
    criterion = PENEXLoss()
    for seed in range(2):
        logits, target = problem(ignored=0.3, seed=seed)
        assert_close(criterion(*tensors(logits, target)), oracle.evaluate(logits, target)[0])
    assert not criterion.state_dict()
    assert repr(criterion) == "PENEXLoss(alpha=0.0, strength=1.0, normalizer='auto')"


def test_loads_cross_entropys_state_and_survives_half():
    logits, target = problem(dtype=np.float16)
    weight = np.arange(1.0, 6.0)
    criterion = PENEXLoss(torch.ones(5))
    criterion.load_state_dict(torch.nn.CrossEntropyLoss(*tensors(weight)).state_dict())
    value = criterion.half()(*tensors(logits, target))
    assert_close(value, oracle.evaluate(logits, target, weight=weight)[0], 1e-6)


def test_numpy_scalars_as_options_keep_float32():
    logits, target = problem(dtype=np.float32)
    options = {"alpha": np.float64(0.5), "normalizer": np.int64(2)}
    value = PENEXLoss(**options)(*tensors(logits, target))
    assert value.dtype == torch.float32
    assert_close(value, oracle.evaluate(logits, target, **options)[0], 1e-6)
