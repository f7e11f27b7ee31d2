"""Text encoders, against Sentence Transformers."""

import json
import shutil

import numpy as np
import pytest
import samples
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import penex
from penex.learners.frontends import Pretrained

TEXTS = np.array(["apple", "Saw axe drill file fig", "plum " * 50], object)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return samples.text_backbone(tmp_path_factory.mktemp("encoder"))


def build(encoder, pooling="mean", later=(), include_prompt=True, **options):
    first = modules.Transformer(encoder, max_seq_length=12)
    pool = modules.Pooling(32, pooling, include_prompt=include_prompt)
    return SentenceTransformer(modules=[first, pool, *later], device="cpu", **options)


def features(frontend):
    return frontend.features(TEXTS, np.arange(len(TEXTS)), "cpu")


def check(folder, expected):
    frontend = Pretrained(str(folder))
    np.testing.assert_allclose(features(frontend), expected, atol=1e-5)
    frontend.save(copy := folder.with_name("copy"))
    shutil.rmtree(folder)
    for again in Pretrained("gone", copy=copy), Pretrained(str(copy)):
        np.testing.assert_allclose(features(again), expected, atol=1e-5)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_with_a_prompt(encoder, include_prompt, tmp_path):
    prompts = {"prompts": {"query": "pear fig "}, "default_prompt_name": "query"}
    oracle = build(encoder, modules.Pooling.POOLING_MODES, (), include_prompt, **prompts)
    oracle.save(str(tmp_path / "model"), create_model_card=False)
    check(tmp_path / "model", oracle.encode(list(TEXTS)))


def test_dense_layers_and_the_prompt_for_classification(encoder, tmp_path):
    linear = modules.Dense(8, 4, bias=False, activation_function=torch.nn.Identity())
    later = modules.Dense(32, 8), linear, modules.Normalize()
    oracle = build(encoder, "cls", later, prompts={"query": "saw ", "Classification": "fig "})
    oracle.save(str(tmp_path / "model"), create_model_card=False)
    check(tmp_path / "model", oracle.encode(list(TEXTS), prompt_name="Classification"))


def test_e5_gets_its_prompt_and_older_files_their_pooling(encoder, tmp_path):
    build(encoder).save(str(folder := tmp_path / "e5-small-v2"), create_model_card=False)
    flags = {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}
    config = flags | {"pooling_mode_mean_tokens": False, "word_embedding_dimension": 32}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(config))
    oracle = SentenceTransformer(str(folder), device="cpu")
    check(folder, oracle.encode(list(TEXTS), prompt="query: "))


def test_a_module_that_would_be_skipped_is_refused(encoder, tmp_path):
    build(encoder, later=[modules.LayerNorm(32)]).save(str(tmp_path), create_model_card=False)
    with pytest.raises(penex.InputError, match="its LayerNorm module is not supported"):
        penex.fit(samples.texts(), model=str(tmp_path))
