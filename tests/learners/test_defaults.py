"""The pretrained network that images get, and what happens where it cannot be had."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import samples

import penex
from penex.data import load
from penex.learners import defaults
from penex.learners.ensemble import Ensemble
from penex.learners.families import choose_learner, choose_learners
from penex.learners.heads import Probe, Standardised
from penex.options import Fitting


@pytest.fixture
def folder(tmp_path):
    return samples.image_folder(tmp_path / "images", each=12)


def test_images_get_a_pretrained_network_which_is_saved_once(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "IMAGE_ENCODER", samples.image_backbone(tmp_path / "network"))
    model = penex.fit(folder, **samples.QUICK)
    assert [each["name"] for each in model.about["learners"]] == ["head", "probe"]

    first = model.ensemble.members[0]
    frontend, slopes = first.learner.frontend, np.ones((16, 2), np.float32) * [1, -1]
    second = replace(
        first,
        learner=Probe(frontend=frontend, penalties=(1,)),
        encoder=Standardised(np.zeros(16), 1.0),
        weights={"slopes": slopes, "intercepts": np.zeros(2)},
    )
    model.ensemble = Ensemble([first, second])
    model.save(out := tmp_path / "model")
    assert [path.name for path in out.glob("backbone*")] == ["backbone"]
    assert (
        json.loads((out / "backbone" / "penex.json").read_bytes())["revision"] == frontend.revision
    )

    loaded = penex.load(out)
    assert len({id(member.learner.frontend) for member in loaded.ensemble.members}) == 1
    assert np.allclose(loaded.predict(folder)["p_red"], model.predict(folder)["p_red"])


@pytest.mark.parametrize("cause", ["cannot be reached", "needs transformers"])
def test_without_it_the_small_network_is_trained_and_the_cost_is_named(cause, folder, monkeypatch):
    if cause == "needs transformers":
        monkeypatch.delattr("penex.learners.backbones", raising=False)
        for name in [name for name in sys.modules if name.startswith("penex.learners.backbones")]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "transformers", None)
    dataset = load(folder)
    assert choose_learner(dataset).name == "conv"
    assert cause in dataset.notes[-1]
    assert "trained from scratch instead" in dataset.notes[-1]
    with pytest.raises((penex.InputError, ImportError), match=cause):
        choose_learner(dataset, fine_tune=True)


def test_none_asks_for_the_small_network(folder):
    dataset = load(folder)
    assert choose_learner(dataset, "none").name == "conv"
    assert not dataset.notes
    with pytest.raises(penex.InputError, match="need a pretrained network"):
        choose_learner(load(samples.texts()), "none")


@pytest.mark.parametrize(("train", "has_means"), [(20, False), (380, True)])
def test_only_training_rows_count_towards_the_classes_means(train, has_means, tmp_path):
    texts = samples.texts(400).assign(split=np.where(np.arange(400) < train, "train", "test"))
    _, others = choose_learners(load(texts), Fitting(model=samples.text_backbone(tmp_path)))
    assert ("means" in [each.name for each in others]) == has_means
