import logging

import lightgbm
import numpy as np
import pandas as pd
import pytest
import samples
from scipy.special import softmax

import penex
from penex.data.splits import make_fit_splits
from penex.learners import booster
from penex.learners.ensemble import fit_ensemble
from penex.learners.linear import Linear
from penex.learners.references import AdaBoost
from penex.learners.trees import Trees
from penex.training.examples import Targets


def fit(learner, frame, labels, soft=None, members=1):
    splits = make_fit_splits(labels, np.arange(len(labels)), members=members)
    learner, targets = learner.sized(len(splits[0].train)), Targets(labels.max() + 1, soft=soft)
    return fit_ensemble(learner, learner.trials(), splits, frame, targets)


def mixed(classes, rows=600):
    """A frame, the true probabilities and labels drawn from them."""
    random = np.random.default_rng(0)
    size, town = random.normal(size=rows), random.integers(4, size=rows)
    truth = softmax(np.outer(size + 2 * (town % 2) - 1, np.arange(classes)), 1)
    frame = pd.DataFrame({"town": pd.Categorical(town.astype(str)), "size": size})
    frame.loc[::50, "size"] = np.nan
    labels = (np.log(truth) + random.gumbel(size=truth.shape)).argmax(1)
    return frame, truth.astype(np.float32), labels


@pytest.mark.parametrize("classes", [2, 3])
def test_lightgbm_itself_reads_the_saved_trees(classes):
    frame, _, labels = mixed(classes)
    (member,) = fit(Trees(), frame, labels).ensemble.members
    text = member.weights["text"].tobytes().decode()
    features = member.learner.encode(member.encoder, frame)
    sums = lightgbm.Booster(model_str=text).predict(features.values, raw_score=True, num_threads=1)
    sums = sums if classes > 2 else np.outer(sums, [0, 1])
    np.testing.assert_allclose(member.predictor(features, None), sums + member.weights["prior"].T)
    assert "cat_threshold=" in text
    assert "feature_infos=none " in text  # and not the least and the greatest size


@pytest.mark.parametrize("learner", [Trees(), Linear()], ids=lambda each: each.name)
@pytest.mark.parametrize("classes", [2, 3])
def test_soft_targets_are_learned_in_place_of_the_labels(learner, classes):
    frame, truth, labels = mixed(classes)
    fitted = fit(learner, frame, np.random.default_rng(1).permutation(labels), soft=truth)
    assert np.abs(fitted.ensemble.probabilities(frame) - truth).mean() < 0.03


@pytest.mark.parametrize("learner", [Trees(), Linear()], ids=lambda each: each.name)
def test_two_thousand_shops_that_decide_the_label(learner):
    random = np.random.default_rng(0)
    shop = random.integers(2000, size=30_000)
    labels = random.integers(2, size=2000)[shop] ^ (random.random(len(shop)) < 0.05)
    frame = pd.DataFrame({"shop": pd.Categorical(shop.astype(str)), "x": random.random(len(shop))})
    fitted = fit(learner, frame, labels)
    assert (fitted.logits.argmax(1) == labels)[fitted.logits.any(1)].mean() > 0.93


@pytest.mark.parametrize("learner", [Trees(), Linear()], ids=lambda each: each.name)
def test_constant_columns_give_the_shares_of_the_classes(learner):
    frame = pd.DataFrame({"x": np.ones(200), "name": pd.Categorical(map(str, range(200)))})
    fitted = fit(learner, frame, (np.arange(200) % 4 == 0).astype(int))
    np.testing.assert_allclose(fitted.ensemble.probabilities(frame[:1]), [[0.75, 0.25]], atol=0.02)


def test_fit_goes_on_without_lightgbm_and_says_so(monkeypatch, caplog):
    def missing(path):
        raise OSError("libomp.dylib: no such file")

    booster.library.cache_clear()
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
        patch.setattr(booster, "CDLL", missing)
        about = penex.fit(samples.table(), epochs=1, trials=1).about
    assert [each["name"] for each in about["learners"]] == ["mlp", "linear"]
    assert "did not load (libomp.dylib: no such file)" in caplog.text


@pytest.mark.parametrize("chances", [[0.8, 0.2], [0.6, 0.3, 0.1]])
def test_adaboost_minimises_the_exponential_loss_at_the_true_probabilities(chances):
    wanted, odds = np.c_[chances], np.log(np.c_[chances] / (1 - np.c_[chances]))
    scores = odds / 2 if len(chances) == 2 else odds
    gradients, hessians = AdaBoost()._derivatives(scores, wanted)
    np.testing.assert_allclose(gradients, 0, atol=1e-12)
    np.testing.assert_allclose(hessians, np.sqrt(wanted * (1 - wanted)) / 2)
    np.testing.assert_allclose(np.exp(AdaBoost()._logits(scores)), wanted)
