"""What PENEX cannot train is refused before any weight changes."""

import subprocess
import sys

import pytest
import torch
import transformers as hf
from hf import tiny

from penex import InputError

PIXELS = {"pixel_values": torch.ones(3, 32, 32), "labels": torch.zeros(32, 32, dtype=torch.long)}
WORDS = {"input_ids": torch.arange(4)}
HEADS = {
    "regression": (None, {"num_labels": 1}, {"labels": 0.5}),
    "multi-label": (None, {}, {"labels": [0.0, 1.0, 1.0]}),
    "spans": (
        hf.BertForQuestionAnswering,
        {"num_labels": 2},
        {"start_positions": 1, "end_positions": 2},
    ),
    "two heads": (hf.BertForPreTraining, {}, {"labels": [1, 2, 3, 4], "next_sentence_label": 0}),
}


@pytest.mark.parametrize("name", HEADS)
def test_other_heads(name, tmp_path):
    head, changes, labels = HEADS[name]
    run = tiny.trainer(tiny.model("sequence", head, **changes), [WORDS | labels] * 2, tmp_path)
    with pytest.raises(InputError, match=r"use transformers\.Trainer"):
        run.train()
    assert run.state.global_step == 0


def test_segmentation(tmp_path):
    config = hf.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, num_labels=3
    )
    run = tiny.trainer(hf.SegformerForSemanticSegmentation(config), [PIXELS] * 2, tmp_path)
    with pytest.raises(InputError, match=r"targets \(2, 32, 32\)"):
        run.train()


@pytest.mark.parametrize(
    "options", [{"alpha": -1}, {"normalizer": "x"}, {"compute_loss_func": max}]
)
def test_bad_options(options, tmp_path):
    with pytest.raises(ValueError, match=next(iter(options))):
        tiny.trainer(tiny.model("sequence"), [], tmp_path, options=options)


@pytest.mark.parametrize("missing", ["accelerate", "transformers"])
def test_missing_extra_says_what_to_install(missing):
    script = f"import sys; sys.modules['{missing}'] = None; import penex.hf"
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert 'pip install ".[hf]"' in error.splitlines()[-1]
    assert error.count("Traceback") == 1
